package plan

import (
	"fmt"
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/rke"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

// inTurn lists the etcd and control-plane nodes, and then the others.
func (p *planner) inTurn() []config.Node {
	plain := func(n config.Node) bool { return !n.Is(config.Etcd) && !n.Is(config.ControlPlane) }
	first := slices.DeleteFunc(slices.Clone(p.present), plain)
	return append(first, slices.DeleteFunc(slices.Clone(p.present), func(n config.Node) bool { return !plain(n) })...)
}

// beforeTheNode are the components that change hands while the node's pods stay where they are.
func beforeTheNode() []string {
	return []string{services.Etcd, services.Snapshots, services.APIServer, services.ControllerManager, services.Scheduler, services.APIProxy}
}

func (p *planner) handover(host, name string) step.Handover {
	c, _ := p.Component(host, name)
	c.Spec.Name = name
	h := step.Handover{Host: host, Component: c, Folders: services.FoldersOf(p.Config)}
	switch name {
	case services.Etcd:
		h.Serving = slices.ContainsFunc(p.world.Etcd, func(m etcd.Member) bool { return m.Host == host && m.Healthy })
	case services.APIServer:
		if p.world.Hosts[host].Healthy(name) {
			h.Heirs = p.apiServersBut(host)
		}
	}
	return h
}

// convert takes the hosts from RKE, one at a time. What is left to do then is an ordinary run's.
func (p *planner) convert() (Plan, error) {
	if p.members.joins != nil {
		return Plan{}, fmt.Errorf("%s is no member of etcd, or has lost its data\ndrop it from the file until the cluster is adopted", p.members.joins[0].Describe().Host)
	}
	var keeps, rooms []step.Step
	var begun bool
	for _, n := range p.present {
		h := p.world.Hosts[n.Name]
		var touched bool
		for _, c := range p.Components[n.Name] {
			ch := p.changeOf(n.Name, c)
			// RKE's container may be reading those files.
			if name := c.Spec.Name; !h.has(name) && name != services.Containerd {
				ch = change{host: n.Name, component: c, step: step.Deploy{}}
			}
			_, parked := h.theirs(c.Spec.Name)
			p.changes, touched = append(p.changes, ch), touched || parked || h.has(c.Spec.Name) && c.Spec.Name != services.Containerd
		}
		if begun = begun || touched; !h.HasRKE() && !touched {
			return Plan{}, refuse(n.Name, "RKE has not set it up\ndrop it from the file until the cluster is adopted")
		}
		keeps = append(keeps, step.KeepFiles{Host: n.Name, Paths: p.paths(n.Name), Untouched: !touched})
		rooms = append(rooms, step.CheckImageRoom{Host: n.Name, Folders: services.FoldersOf(p.Config)})
	}
	p.options.SkipPortCheck = true
	p.checksAndPulls()
	if !begun && p.world.API != nil {
		p.add("Check the disks", 0, rooms...)
	}
	p.saveState()
	if p.Config.Services.Etcd.External() {
		p.Warnings = append(p.Warnings, "etcd is external, so no snapshot is taken before the adoption")
	} else if !begun {
		p.add("Take a snapshot", 0, step.Snapshot{Prefix: "before-adoption", Hosts: p.etcdHosts(), State: p.sealed(p.State), Reason: "before the adoption"})
	}
	p.add("Keep RKE's files", 0, keeps...)
	p.writeFiles()
	if p.world.API != nil {
		p.add("Let the API servers call kubelets", 0, p.objects(filter(p.Objects, func(r templates.Ref) bool { return r.Kind == "ClusterRoleBinding" })...)...)
	}
	p.add("Drop dead etcd members", 1, p.members.dead...)
	p.start("containerd", services.Containerd)
	p.importImages(false)
	for _, n := range p.inTurn() {
		p.addInOrder("Convert "+n.Name, p.convertHost(n)...)
	}
	p.nextPhase("every host is converted", func(s *state.State) { s.Adoption.Standing = state.Converted })
	return p.Plan, p.err
}

func (p *planner) convertHost(n config.Node) (steps []step.Step) {
	h := p.world.Hosts[n.Name]
	take := func(name string) {
		i := slices.IndexFunc(p.changes, func(ch change) bool { return ch.host == n.Name && ch.name() == name })
		theirs, parked := h.theirs(name)
		switch {
		case i >= 0 && h.has(name):
			// An earlier run got this far. What merely differs can wait for the run's next plan.
			if ch := p.changes[i]; ch.step != nil && !ch.serving {
				steps = append(steps, ch.step)
			}
		case i >= 0 || theirs && (!parked || h.Containers[rke.Parked(name)].Running):
			steps = append(steps, step.TakeOver{Handover: p.handover(n.Name, name)})
		}
	}
	for _, name := range beforeTheNode() {
		take(name)
	}
	moves := !h.has(services.Kubelet)
	if moves {
		steps = append(steps, step.CopyImages{Host: n.Name, Socket: n.DockerSocket, Folders: services.FoldersOf(p.Config)}, p.evacuate(n.Name))
	}
	take(services.KubeProxy)
	if take(services.Kubelet); moves || p.cordoned(n.Name) {
		steps = append(steps, step.Readmit{Host: n.Name, Containerd: true})
	}
	return steps
}

func (p *planner) evacuate(host string) step.Step {
	return step.Evacuate{Host: host, Input: p.Config.UpgradeStrategy.DrainInput}
}

// cordoned is true if an earlier run has left a node so, or may have.
func (p *planner) cordoned(host string) bool {
	api := p.world.API
	return api == nil || kube.CordonedByUs(api.Nodes[host]) && api.Nodes[host].Spec.Unschedulable
}
