package plan

import (
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/helm"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

// desireObjects renders the built-in add-ons. An object of the user's takes the place of ours of the same name.
func (d *Desired) desireObjects(w World) (err error) {
	c, s := d.Config, d.State
	if d.Applied, err = templates.Applied(d.file); err != nil {
		return err
	}
	values := templates.Values{
		Config: c, Images: c.Images(d.Version), KubeletClient: pki.KubeletClient, Taints: unavoidableTaints(d.Nodes), Stamp: s.AddOnStamp, Calico: w.Sources.Calico,
		Kept: d.kept, Adopted: s.Adopted(),
	}
	if len(c.Nodes) == len(c.EdgeNodes()) {
		values.Calico = nil // no node could run its controllers
	}
	values.API.Address, values.API.Port = s.Hosted.Endpoint.Address, s.Hosted.Endpoint.APIPort
	if c.CloudProvider.External() {
		// The cloud controller manager that lifts this taint may need DNS itself.
		values.Taints = append(values.Taints, config.Taint{Key: "node.cloudprovider.kubernetes.io/uninitialized", Effect: "NoSchedule"})
	}
	var workers, cores int
	for _, n := range s.Nodes {
		if !n.Leaving && !n.EdgePods.IsValid() && slices.Contains(n.Roles, config.Worker) {
			workers, cores = workers+1, cores+n.Cores
		}
	}
	values.DNSReplicas = c.DNS.Scale.Replicas(workers, cores)
	metrics := s.PKI.Leaves[pki.MetricsServer]
	values.Metrics.Certificate, values.Metrics.Key = []byte(metrics.Certificate), []byte(metrics.Key)
	values.Metrics.CAs = []byte(s.PKI.Authorities[pki.FrontProxyCA].Trust())
	d.Objects, err = templates.Render(values)
	d.Own, d.overrides = slices.Clone(w.Sources.Objects), map[string]bool{}
	for i, ours := range d.Objects {
		if theirs := slices.IndexFunc(d.Own, func(o templates.Object) bool { return o.Key() == ours.Key() }); theirs >= 0 {
			d.Objects[i], d.overrides[ours.Key()] = d.Own[theirs], true
			d.Own = slices.Delete(d.Own, theirs, theirs+1)
		}
	}
	// With the user's manifests unread, only the state knows which of ours they replace.
	d.Objects = slices.DeleteFunc(d.Objects, func(ours templates.Object) bool {
		return !w.Sources.Own && slices.ContainsFunc(s.Objects, func(o state.Object) bool { return o.Own && o.Key() == ours.Key() })
	})
	return err
}

// unavoidableTaints is empty if some node takes ordinary pods. Otherwise add-ons must bear the taints of the workers, or of any node if there are none.
func unavoidableTaints(nodes []config.Node) []config.Taint {
	nodes = slices.DeleteFunc(slices.Clone(nodes), isEdge)
	if workers := slices.DeleteFunc(slices.Clone(nodes), func(n config.Node) bool { return !n.Is(config.Worker) }); len(workers) > 0 {
		nodes = workers
	}
	var all []config.Taint
	for _, n := range nodes {
		taints := slices.DeleteFunc(services.Taints(n), func(t config.Taint) bool { return t.Effect == "PreferNoSchedule" })
		if len(taints) == 0 {
			return nil
		}
		for _, t := range taints {
			if t.Value = ""; !slices.Contains(all, t) {
				all = append(all, t)
			}
		}
	}
	return all
}

// ownAddOns applies the user's. A chart may need their plain objects, and their custom ones may need a chart.
func (p *planner) ownAddOns() {
	if p.unseen() {
		if len(p.Own)+len(p.world.Sources.Charts) > 0 {
			p.planLater("apply your manifests and charts", "the API does not answer yet")
		}
		return
	}
	p.add("Your definitions and namespaces", 0, p.objects(filter(p.Own, goesFirst)...)...)
	p.addInOrder("Your manifests", p.objects(filter(p.Own, func(r templates.Ref) bool { return kube.Native(r) && !goesFirst(r) })...)...)
	var charts []step.Step
	for _, chart := range p.world.Sources.Charts {
		release := step.Release{Chart: chart, Action: "install", Reason: chart.String(), Timeout: p.Config.AddonTimeout.Value(), NoWait: len(p.present) < max(1, len(p.Nodes))}
		if api := p.world.API; api != nil && api.Releases[chart.Ref()] != nil {
			switch installed := api.Releases[chart.Ref()]; {
			case installed.Sum == "":
				release.Reason += "; someone else installed it, and the file's values replace theirs"
			case !installed.Deployed:
				release.Reason += "; it is " + installed.Status
			case installed.Sum == chart.Sum:
				charts = append(charts, p.awaitRelease(installed)...)
				continue
			default:
				release.Reason += "; the chart or its values changed"
			}
			release.Action = "upgrade"
		}
		charts = append(charts, release)
	}
	p.addInOrder("Your charts", charts...)
	p.addInOrder("Your custom resources", p.objects(filter(p.Own, func(r templates.Ref) bool { return !kube.Native(r) && !goesFirst(r) })...)...)
}

// awaitRelease waits for the workloads of an installed chart that are not ready.
func (p *planner) awaitRelease(installed *helm.Installed) (steps []step.Step) {
	for _, o := range installed.Objects {
		if why := installed.Waiting[o.Ref]; why != "" && p.podsCanBeReady() && p.pending == nil {
			steps = append(steps, step.AwaitRollout{Object: o.Ref, Timeout: p.Config.AddonTimeout.Value(), Reason: why})
		}
	}
	return steps
}

// podsCanBeReady is false while a host is down, since its pods never become ready, and with no pod network, since none does.
func (p *planner) podsCanBeReady() bool {
	return len(p.absent) == 0 && len(p.present) > 0 && p.Config.Network.Plugin != config.None
}

func goesFirst(r templates.Ref) bool {
	return r.Kind == "CustomResourceDefinition" || r.Kind == "Namespace"
}

func filter(objects []templates.Object, keep func(templates.Ref) bool) []templates.Object {
	return slices.DeleteFunc(slices.Clone(objects), func(o templates.Object) bool { return !keep(o.Ref) })
}

// awaitWorkloads waits for each one that this run applies, or that is not ready. So a run fails for as long as one is broken.
func (p *planner) awaitWorkloads() {
	if !p.podsCanBeReady() {
		return
	}
	changed := p.ChangesCluster()
	var steps []step.Step
	for i, o := range slices.Concat(p.Objects, p.Own) {
		var seen kube.Seen
		if api := p.world.API; api != nil {
			seen = api.Objects[o.Key()]
		}
		switch ours := i < len(p.Objects); {
		case !kube.Awaited(o.Ref) || !ours && (p.unseen() || kube.Rolls(o.Ref) && p.pending != nil):
		case seen.Drift != kube.Same || p.world.Sources.Own && (ours && changed || seen.Waiting != ""):
			steps = append(steps, step.AwaitRollout{Object: o.Ref, Timeout: p.Config.AddonTimeout.Value(), Reason: seen.Waiting})
		case seen.Waiting != "":
			p.Warnings = append(p.Warnings, o.String()+" is not ready: "+seen.Waiting)
		}
	}
	p.add("Wait for the add-ons", 0, steps...)
}

// withoutHomeless turns off the add-ons that only an ordinary node can run, while there is none.
func withoutHomeless(c *config.Config) *config.Config {
	if len(c.Nodes) > len(c.EdgeNodes()) {
		return c
	}
	own := *c
	own.DNS.Provider, own.Ingress.Provider, own.Monitoring.Provider = config.None, config.None, config.None
	return &own
}
