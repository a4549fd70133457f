// Package actual is what a run has observed: data, and questions about that data. It holds no client.
package actual

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/helm"
	"github.com/slipway-k8s/slipway/internal/hosting"
	"github.com/slipway-k8s/slipway/internal/images"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/sources"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

// A Cluster is all that was observed.
type Cluster struct {
	Hosts       map[string]*Host // by node name; hosts that could not be reached are left out
	HostCluster hosting.Status   // zero unless the control plane is hosted
	Etcd        etcd.Members     // nil if no member answered
	// EtcdClusters lists the hosts of each etcd cluster that has a leader. There should be one cluster.
	EtcdClusters [][]string
	API          *API         // nil if no API server answered
	State        *state.State // the newest copy, or nil
	// Unsaved says why the workstation's state file must be written, even if the state does not change.
	Unsaved    string
	Kubeconfig string // the workstation's
	// EndpointProven is set if api_endpoint was seen to lead to this cluster. It is checked only after a restore.
	EndpointProven bool
	Sources        sources.Sources
	Archive        *images.Archive // nil if the run has no image archive
	// ChartObjects are the objects that the charts would make. They are rendered only to find their images.
	ChartObjects []templates.Object
	Adoption     Adoption
}

// API is what the API server showed.
type API struct {
	kube.Readiness
	Objects   map[string]kube.Seen // by the object's Key
	Releases  map[helm.Release]*helm.Installed
	Consumers Consumers      // read only at a rotation's pause
	Workloads kube.Workloads // read only if the run may drain nodes, or its plan is reviewed and restarts kubelets
	// DeprecatedAPIs are read only before an upgrade to another minor.
	DeprecatedAPIs []kube.DeprecatedAPI
	Canal          *Canal // nil unless the cluster is moving from Canal to Flannel
	// StaticPods are as their kubelets report them, by node. Only the nodes that have or get such pods are asked.
	StaticPods map[string][]corev1.Pod
	// Policies are read only if an edge node has static pods.
	Policies []networkingv1.NetworkPolicy
}

// Canal is what the API has of Canal.
type Canal struct {
	// Confined is set if Canal runs only on the nodes that have [templates.CanalLabel].
	Confined bool
	// Objects are Canal's objects and Calico's definitions. The DaemonSet is last.
	Objects []templates.Ref
	// InUse names the objects and settings of Calico that Flannel and kube-router would not act on.
	InUse []string
}

// Consumers are the pods and Secrets that may depend on an old key.
type Consumers struct {
	Pods         []kube.Consumer
	TokenSecrets map[string]string // each token's header, by the Secret's name
}

// Node returns a Node object. It is nil if the API did not answer, or does not have the node.
func (a *API) Node(name string) *corev1.Node {
	if a == nil {
		return nil
	}
	return a.Nodes[name]
}

// Object says how an object compares with the API's. If the API did not answer, the object counts as missing.
func (a *API) Object(r templates.Ref) kube.Seen {
	if a == nil {
		return kube.Seen{}
	}
	return a.Objects[r.Key()]
}

// DNSAvailable reports whether cluster DNS has an available pod.
func (a *API) DNSAvailable() bool {
	return a != nil && a.DNS != nil && a.DNS.Status.AvailableReplicas > 0
}

// Empty reports whether no host and no namespace holds a cluster of Slipway's.
func (c Cluster) Empty() bool {
	for _, h := range c.Hosts {
		if h.ClusterID() != "" {
			return false
		}
	}
	return c.HostCluster.ClusterID == ""
}

// Established reports whether the state is of a cluster whose etcd holds data.
func (c Cluster) Established() bool { return c.State != nil && c.State.Established }

// Facts returns what each node's components depend on.
func (c Cluster) Facts(file *config.Config) map[string]services.Facts {
	facts := map[string]services.Facts{}
	for _, n := range file.Nodes {
		facts[n.Name] = c.factsOf(file, n.Name)
	}
	return facts
}

// factsOf takes the addresses from the state if the host could not be read.
func (c Cluster) factsOf(file *config.Config, name string) services.Facts {
	known, _ := c.State.Node(name)
	facts := services.Facts{
		Addresses: known.IPs, Cores: known.Cores, EdgePods: known.EdgePods, SELinux: known.SELinux,
		ResolvConf: services.HostResolvConf,
	}
	h := c.Hosts[name]
	if h == nil {
		return facts
	}
	facts.Cores, facts.Proxy, facts.Kernel = h.Info.Cores, h.Info.Proxy, h.Info.Kernel
	facts.CgroupDriver, facts.CgroupV1 = h.Info.CgroupDriver, h.Info.CgroupV1
	if h.Facts == nil {
		return facts
	}
	facts.Addresses = firstOfEachFamily(append([]netip.Addr{h.Facts.Address}, h.Facts.Addresses...))
	facts.ResolvConf, _ = h.PodResolvConf()
	facts.SELinux, facts.ForeignFiles = h.Facts.SELinux.CanConfine, h.Facts.Foreign
	facts.ConfigClosed = h.ClosedToEtcd(file, services.FoldersOf(file).Config)
	return facts
}

func firstOfEachFamily(addresses []netip.Addr) []netip.Addr {
	var first []netip.Addr
	for _, ip := range addresses {
		sameFamily := func(other netip.Addr) bool { return other.Is4() == ip.Is4() }
		if ip.IsValid() && !slices.ContainsFunc(first, sameFamily) {
			first = append(first, ip)
		}
	}
	return first
}
