package plan

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/rke"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

// revert gives the hosts back to RKE's containers. The control plane goes first, since only RKE's accepts RKE's kubelets.
func (p *planner) revert() (Plan, error) {
	if err := p.checkRevertible(); err != nil {
		return Plan{}, err
	}
	if old := p.world.State; old.Adoption.Standing != state.Reverting {
		p.saved = old
		p.record("the adoption is being rolled back", func(s *state.State) { s.Adoption.Standing = state.Reverting })
	}
	p.add("Drop dead etcd members", 1, p.members.dead...)
	nodes := p.inTurn()
	slices.Reverse(nodes)
	// What is down comes first, since nothing else may stop while it is.
	first := func(down func(host string) bool) {
		nodes = append(slices.DeleteFunc(slices.Clone(nodes), func(n config.Node) bool { return !down(n.Name) }), slices.DeleteFunc(nodes, func(n config.Node) bool { return down(n.Name) })...)
	}
	for _, name := range []string{services.APIServer, services.Etcd} {
		first(func(host string) bool { return p.giveBack(host, name) != nil && !p.world.Hosts[host].Healthy(name) })
	}
	for _, n := range nodes {
		p.addInOrder("Give back "+n.Name, p.giveBack(n.Name, beforeTheNode()...)...)
	}
	first(func(host string) bool { return !p.endsPods(host) || p.world.API != nil && p.cordoned(host) })
	for _, n := range nodes {
		var steps []step.Step
		moves := p.giveBack(n.Name, services.Kubelet)
		if moves != nil && p.endsPods(n.Name) {
			steps = append(steps, p.evacuate(n.Name))
		} else if moves != nil {
			steps = append(steps, step.Cordon{Host: n.Name})
		}
		if steps = slices.Concat(steps, p.giveBack(n.Name, services.KubeProxy), moves); moves != nil || p.cordoned(n.Name) {
			steps = append(steps, step.Readmit{Host: n.Name})
		}
		p.addInOrder("Give back the node "+n.Name, steps...)
	}
	ours := []templates.Ref{p.Applied.Ref}
	for _, o := range p.Objects {
		if o.Kind == "ClusterRoleBinding" && strings.HasPrefix(o.Name, "slipway:") {
			ours = append(ours, o.Ref)
		}
	}
	p.add("Delete Slipway's objects", 0, step.Delete{Objects: ours})
	return p.Plan, p.err
}

// endsPods is false of a node on which a drain would wait in vain.
func (p *planner) endsPods(host string) bool {
	h := p.world.Hosts[host]
	return h.Healthy(services.Kubelet) && (!h.has(services.Kubelet) || h.Healthy(services.Containerd))
}

func (p *planner) giveBack(host string, names ...string) (steps []step.Step) {
	h := p.world.Hosts[host]
	for _, name := range names {
		if _, parked := h.theirs(name); parked || h.has(name) {
			steps = append(steps, step.GiveBack{Handover: p.handover(host, name)})
		}
	}
	return steps
}

func (p *planner) checkRevertible() error {
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(p.world.Hosts)) {
		if n, _ := p.State.Node(name); n.Leaving {
			errs = append(errs, refuse(name, "it is part of the cluster, and is not in the file\nput it back"))
		} else if mismatch := p.rolesMismatch(name); mismatch != "" {
			errs = append(errs, refuse(name, "%s, so it cannot be given back\n"+
				"if it was added or changed since the adoption, undo that with `slipway up` first", mismatch))
		}
	}
	return errors.Join(errs...)
}

// rolesMismatch says how RKE's containers on a host are not those of its roles. It is empty if they are.
func (p *planner) rolesMismatch(host string) string {
	for _, name := range services.Names() {
		_, wanted := p.Component(host, name)
		switch theirs, _ := p.world.Hosts[host].theirs(name); {
		case name == services.Containerd || name == services.Snapshots:
		case wanted && !theirs:
			return "it has no " + rke.Counterpart(name) + " of RKE's"
		case theirs && !wanted:
			return "it has RKE's " + rke.Counterpart(name) + ", which is not among its roles"
		}
	}
	return ""
}

// Withdrawal follows a rollback. It takes the helpers away, and the locks with them.
func Withdrawal(c *config.Config, w World) Plan {
	var withdrawals, helpers []step.Step
	for _, name := range slices.Sorted(maps.Keys(w.Hosts)) {
		withdrawals, helpers = append(withdrawals, step.Withdraw{Host: name, Folders: services.FoldersOf(c)}), append(helpers, step.RemoveHelper{Host: name})
	}
	var p Plan
	p.add("Clean the hosts", 0, withdrawals...)
	p.add("Remove the helpers", 0, helpers...)
	p.add("Forget the cluster", 0, step.ForgetState{})
	return p
}
