package plan

import (
	"regexp"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/services"
)

// unregistered is true of a node that has a kubelet, and is not in the API.
func (p *planner) unregistered(host string) bool {
	api := p.world.API
	return api != nil && api.Nodes[host] == nil && p.world.Hosts[host].has(services.Kubelet)
}

// registerNodes gives a deleted node its pod range back. With a new one, its bridge and its running pods would be cut off.
func (p *planner) registerNodes() {
	var steps []step.Step
	for _, n := range p.present {
		h := p.world.Hosts[n.Name]
		if n.Edge || h.Facts == nil || !p.unregistered(n.Name) {
			continue
		}
		var ranges []string
		for _, m := range regexp.MustCompile(`"subnet":"([^"]+)"`).FindAllStringSubmatch(h.Facts.Contents[services.CNIConfig], -1) {
			ranges = append(ranges, m[1])
		}
		// The node's first range must be in the cluster's first IP family.
		if len(ranges) == 2 && p.Config.PodCIDRs()[0].Addr().Is6() {
			slices.Reverse(ranges)
		}
		if ranges != nil && !p.rangeTaken(ranges[0]) {
			steps = append(steps, step.Register{Host: n.Name, PodCIDRs: ranges})
		}
	}
	p.add("Register deleted nodes", 0, steps...)
}

func (p *planner) rangeTaken(pods string) bool {
	for _, node := range p.world.API.Nodes {
		if slices.Contains(node.Spec.PodCIDRs, pods) {
			return true
		}
	}
	return false
}

// awaitNewKubelets keeps a run from believing a Ready that an earlier machine, or a snapshot, has left in the API.
func (p *planner) awaitNewKubelets() {
	var steps []step.Step
	for _, ch := range p.changes {
		api := p.world.API
		mayHaveStatus := p.unseen() || api != nil && api.Nodes[ch.host] != nil
		if ch.name() == services.Kubelet && ch.deploys() && !ch.rolls() && mayHaveStatus {
			steps = append(steps, step.AwaitKubelet{Host: ch.host})
		}
	}
	p.add("Wait for the new kubelets", 0, steps...)
}

// awaitLeader follows a change to the controller managers' flags.
func (p *planner) awaitLeader() {
	isFlag := func(part string) bool { return strings.HasPrefix(part, "--") }
	for _, ch := range p.changes {
		if ch.name() == services.ControllerManager && slices.ContainsFunc(ch.differences, isFlag) {
			p.add("Wait for the controllers", 0, step.AwaitLeader{Host: ch.host})
			return
		}
	}
}
