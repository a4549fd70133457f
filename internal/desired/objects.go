package desired

import (
	"net/netip"
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/helm"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/staticpod"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
	"github.com/slipway-k8s/slipway/templates/addons"
)

// WithKeptAddOns returns the cluster with no add-on replaced in this run.
func (d *Cluster) WithKeptAddOns(seen actual.Cluster) (*Cluster, error) {
	kept := *d
	kept.Constraints.KeptAddOns = slices.Concat(d.Constraints.KeptAddOns, d.Constraints.ReplacedAddOns)
	kept.Constraints.ReplacedAddOns = nil
	return &kept, kept.buildObjects(seen)
}

// buildObjects renders the built-in add-ons. A user's object replaces the built-in object of the same name.
func (d *Cluster) buildObjects(seen actual.Cluster) error {
	builtIn, err := addons.Render(d.addOnValues(seen))
	d.UserObjects, d.Overrides = slices.Clone(seen.Sources.Objects), map[string]bool{}
	for i, ours := range builtIn {
		theirs := slices.IndexFunc(d.UserObjects, func(o templates.Object) bool { return o.Key() == ours.Key() })
		if theirs >= 0 {
			builtIn[i], d.Overrides[ours.Key()] = d.UserObjects[theirs], true
			d.UserObjects = slices.Delete(d.UserObjects, theirs, theirs+1)
		}
	}
	// If the user's manifests were not read, only the state knows which built-in objects they replace.
	d.AddOns = slices.DeleteFunc(builtIn, func(ours templates.Object) bool {
		overrides := func(o state.Object) bool { return o.Own && o.Key() == ours.Key() }
		return !seen.Sources.Own && slices.ContainsFunc(d.State.Objects, overrides)
	})
	return err
}

func (d *Cluster) addOnValues(seen actual.Cluster) addons.Values {
	c, s := d.Config, d.State
	values := addons.Values{
		Config: c, Images: c.Images(d.Version), KubeletClient: pki.KubeletClient, Taints: unavoidableTaints(d.Nodes),
		Stamp: s.AddOnStamp, Calico: seen.Sources.Calico, Kept: d.Constraints.KeptAddOns, Adopted: s.Adopted(),
	}
	values.CanalMTU, values.TunnelOnDefaultRoute = canalMTU(c, s), s.Adoption.TunnelOnDefaultRoute
	values.WasCanal, values.PublishesIngresses = s.WasCanal, s.PublishesIngresses
	values.MetalLB, values.GatewayAPI = seen.Sources.MetalLB, seen.Sources.GatewayAPI
	if c.LoadBalancer.APIAddress != "" {
		values.APIAddress = d.apiAddressProxy()
	}
	values.SELinux = slices.ContainsFunc(s.Nodes, func(n state.Node) bool { return n.SELinux })
	if len(c.Nodes) == len(c.EdgeNodes()) {
		values.Calico = nil // no node could run its controllers
	}
	values.API.Address, values.API.Port = s.Hosted.Endpoint.Address, s.Hosted.Endpoint.APIPort
	if c.CloudProvider.External() {
		// The cloud controller manager that lifts this taint may need DNS itself.
		taint := config.Taint{Key: "node.cloudprovider.kubernetes.io/uninitialized", Effect: "NoSchedule"}
		values.Taints = append(values.Taints, taint)
	}
	var workers, cores int
	for _, n := range s.Nodes {
		if !n.Leaving && !n.IsEdge() && slices.Contains(n.Roles, config.Worker) {
			workers++
			cores += n.Cores
		}
	}
	values.DNSReplicas = c.DNS.Scale.Replicas(workers, cores)
	metrics := s.PKI.Leaves[pki.MetricsServer]
	values.Metrics.Certificate, values.Metrics.Key = []byte(metrics.Certificate), []byte(metrics.Key)
	values.Metrics.CAs = []byte(s.PKI.Authorities[pki.FrontProxyCA].Trust())
	for _, n := range s.Nodes {
		if n.IsEdge() && !n.Leaving {
			values.EdgeNodes = append(values.EdgeNodes, addons.EdgeNode{Name: n.Name, Address: services.EdgeAddress(n.EdgePods)})
		}
	}
	values.StaticPodNamespaces = staticpod.Namespaces(d.StaticPods)
	values.SitePods = d.GuardedPods(func(string) bool { return false })
	proxy := s.PKI.Leaves[pki.EdgeMetrics]
	values.EdgeMetrics.User, values.EdgeMetrics.Pair = pki.EdgeMetricsUser, []byte(proxy.Certificate+string(proxy.Key))
	return values
}

func (d *Cluster) apiAddressProxy() addons.Proxy {
	var servers []string
	for _, n := range d.Config.NodesWith(config.ControlPlane) {
		servers = append(servers, d.IPOf(n, n.InternalAddress))
	}
	client := d.PKI.Leaves[pki.APIAddress]
	return addons.Proxy{
		Config: services.APIAddressProxy(d.Config.LoadBalancer.APIAddress, servers, addons.ProxyDir),
		CAs:    []byte(d.PKI.Authorities[pki.KubernetesCA].Chains()),
		Client: []byte(client.Certificate + string(client.Key)),
	}
}

// IPOf replaces a name of a node, which pods may not be able to resolve, with the node's IP address if that is known.
func (d *Cluster) IPOf(n config.Node, address string) string {
	known, _ := d.State.Node(n.Name)
	if _, err := netip.ParseAddr(address); err == nil || len(known.IPs) == 0 {
		return address
	}
	return known.IPs[0].String()
}

// unavoidableTaints lists the taints that add-ons must tolerate: those of the workers, or of all nodes if there is
// no worker. It is empty if some node takes ordinary pods.
func unavoidableTaints(nodes []config.Node) []config.Taint {
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(n config.Node) bool { return n.Edge })
	workers := slices.DeleteFunc(slices.Clone(nodes), func(n config.Node) bool { return !n.Is(config.Worker) })
	if len(workers) > 0 {
		nodes = workers
	}
	var all []config.Taint
	for _, n := range nodes {
		taints := slices.DeleteFunc(services.Taints(n), func(t config.Taint) bool {
			return t.Effect == "PreferNoSchedule"
		})
		if len(taints) == 0 {
			return nil
		}
		for _, t := range taints {
			t.Value = ""
			if !slices.Contains(all, t) {
				all = append(all, t)
			}
		}
	}
	return all
}

// Objects lists the built-in add-ons' objects, and then the user's.
func (d *Cluster) Objects() []templates.Object { return slices.Concat(d.AddOns, d.UserObjects) }

// HasDNS reports whether there is a CoreDNS to wait for.
func (d *Cluster) HasDNS(api *actual.API) bool {
	if d.Constraints.Keeps(templates.DNS) {
		return api != nil && api.DNS != nil
	}
	return d.Config.DNS.Provider != config.None
}

// RemovedObjects lists the objects that Slipway has made, and that cluster.yml no longer has.
func (d *Cluster) RemovedObjects(seen actual.Cluster) []state.Object {
	if !seen.Sources.Own {
		return nil
	}
	wanted := map[string]bool{}
	for _, o := range d.Objects() {
		wanted[o.Key()] = true
	}
	return slices.DeleteFunc(slices.Clone(d.State.Objects), func(o state.Object) bool { return wanted[o.Key()] })
}

// RemovedReleases lists the Helm releases that Slipway has installed, and that cluster.yml no longer has.
func (d *Cluster) RemovedReleases(seen actual.Cluster) []helm.Release {
	var removed []helm.Release
	for _, r := range d.State.Releases {
		isListed := func(chart helm.Chart) bool { return chart.Ref() == helm.Release(r) }
		if seen.Sources.Own && !slices.ContainsFunc(seen.Sources.Charts, isListed) {
			removed = append(removed, helm.Release(r))
		}
	}
	return removed
}
