package plan

import (
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

// addOns plans all that goes through the API, and the last wait.
func (p *planner) addOns() {
	ready := step.AwaitReady{NoDNS: p.Config.DNS.Provider == config.None}
	for _, n := range p.Nodes {
		ready.Nodes = append(ready.Nodes, n.Name)
	}
	api, objects := p.world.API, p.objects()
	if p.Config.Network.Plugin == config.None {
		// No node can be Ready before the user's own network is there.
		p.add("Add-ons, labels and taints", 0, append(objects, p.marks()...)...)
		return
	}
	// New DNS pods would all go to the first node that is Ready, and fail with it.
	var dns []step.Step
	if i := slices.IndexFunc(objects, isDNS); i >= 0 && (api == nil || api.DNS == nil) && len(p.Nodes) > 1 {
		dns = []step.Step{objects[i]}
		objects = slices.Delete(objects, i, i+1)
	}
	p.add("Add-ons, labels and taints", 0, append(objects, p.marks()...)...)
	if dns != nil {
		p.add("Wait for the nodes", 0, step.AwaitReady{Nodes: ready.Nodes, NoDNS: true})
		p.add("Start cluster DNS", 0, dns...)
	}
	if api != nil {
		if waiting := api.Waiting(ready.Nodes, !ready.NoDNS); len(waiting) > 0 {
			ready.Reason = waiting[0]
		}
	}
	if ready.Reason != "" || len(p.Stages) > 0 {
		p.add("Wait for the cluster", 0, ready)
	}
}

func isDNS(s step.Step) bool {
	apply, ok := s.(step.Apply)
	return ok && apply.Object.Kind == "Deployment" && apply.Object.Name == templates.DNSDeployment
}

func (p *planner) objects() []step.Step {
	var steps []step.Step
	for _, o := range p.Objects {
		switch api := p.world.API; {
		case api == nil:
			steps = append(steps, step.Apply{Object: o})
		case api.Objects[o.String()] == kube.Missing:
			steps = append(steps, step.Apply{Object: o, Reason: "it is missing"})
		case api.Objects[o.String()] == kube.Differs:
			steps = append(steps, step.Apply{Object: o, Reason: "it differs"})
		}
	}
	return steps
}

func (p *planner) marks() []step.Step {
	var steps []step.Step
	for _, n := range p.Nodes {
		s := step.Mark{Host: n.Name, Marks: kube.Marks{Labels: services.Labels(n), Taints: services.Taints(n)}}
		if api := p.world.API; api != nil && api.Nodes[n.Name] != nil {
			_, changes := s.Marks.Onto(api.Nodes[n.Name])
			if len(changes) == 0 {
				continue
			}
			s.Reason = strings.Join(changes, ", ")
		}
		steps = append(steps, s)
	}
	return steps
}
