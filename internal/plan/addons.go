package plan

import (
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

// addOns plans what goes through the API, and any containers that are to start meanwhile.
func (p *planner) addOns(meanwhile ...step.Step) {
	p.record("add-ons are about to be applied", p.claims)
	p.add("Definitions and namespaces", 0, p.objects(filter(p.Objects, goesFirst)...)...)
	api, objects := p.world.API, p.objects(filter(p.Objects, func(r templates.Ref) bool { return !goesFirst(r) })...)
	// New DNS pods would all go to the first node that is Ready, and fail with it.
	var dns []step.Step
	if i := slices.IndexFunc(objects, isDNS); i >= 0 && (api == nil || api.DNS == nil) && len(p.present) > 1 && p.Config.Network.Plugin != config.None {
		dns = []step.Step{objects[i]}
		objects = slices.Delete(objects, i, i+1)
	}
	title := "Add-ons, labels and taints"
	if meanwhile != nil {
		p.add("Start nodes and add-ons", 0, slices.Concat(objects, meanwhile)...)
		title, objects = "Labels and taints", nil
	}
	for _, n := range p.present {
		// An adoption leaves the nodes as it found them, though RKE may have failed to apply a taint.
		if s := p.mark(n); s != nil && (!p.world.TakesRKE || p.State.Adoption.Standing != state.Converted || s.Describe().Reason == kube.OnlyRecords) {
			objects = append(objects, s)
		}
	}
	p.add(title, 0, objects...)
	if dns != nil {
		p.add("Wait for the nodes", 0, step.AwaitReady{Nodes: p.presentNames(), NoDNS: true})
		p.add("Start cluster DNS", 0, dns...)
	}
}

func (p *planner) presentNames() []string {
	names := make([]string, len(p.present))
	for i, n := range p.present {
		names[i] = n.Name
	}
	return names
}

// await waits for the cluster, unless it is ready and nothing has been done to it.
func (p *planner) await(title string) {
	// No node can be Ready before the user's own network is there.
	if p.Config.Network.Plugin == config.None {
		return
	}
	ready := step.AwaitReady{Nodes: p.presentNames(), NoDNS: !p.HasDNS(p.world.API)}
	if api := p.world.API; api != nil {
		if waiting := api.Waiting(ready.Nodes, !ready.NoDNS); len(waiting) > 0 {
			ready.Reason = waiting[0]
		}
	}
	if ready.Reason != "" || p.ChangesCluster() {
		p.add(title, 0, ready)
	}
}

func (p *planner) storeConfig() {
	const mostInAConfigMap = 1_000_000
	if len(p.Applied.JSON) > mostInAConfigMap {
		p.Warnings = append(p.Warnings, "the file is too large to be kept in the cluster, so `slipway config fetch` will not find it")
		return
	}
	p.add("Keep the file in the cluster", 0, p.objects(p.Applied)...)
}

func isDNS(s step.Step) bool {
	apply, ok := s.(step.Apply)
	return ok && apply.Object.Kind == "Deployment" && apply.Object.Name == templates.DNSDeployment
}

func (p *planner) objects(objects ...templates.Object) []step.Step {
	var steps []step.Step
	for _, o := range objects {
		switch api := p.world.API; {
		case api == nil:
			steps = append(steps, step.Apply{Object: o})
		case api.Objects[o.Key()].Drift == kube.Missing:
			steps = append(steps, step.Apply{Object: o, Reason: "it is missing"})
		case api.Objects[o.Key()].Drift == kube.Differs:
			steps = append(steps, step.Apply{Object: o, Reason: "it differs"})
		}
	}
	return steps
}

// mark is nil for a node whose labels, taints and cordon are right.
func (p *planner) mark(n config.Node) step.Step {
	s := step.Mark{Host: n.Name, Marks: kube.Marks{Labels: services.Labels(n), Taints: services.Taints(n)}}
	if api := p.world.API; api != nil && api.Nodes[n.Name] != nil {
		_, changes := s.Marks.Onto(api.Nodes[n.Name])
		if len(changes) == 0 {
			return nil
		}
		s.Reason = strings.Join(changes, ", ")
	}
	return s
}
