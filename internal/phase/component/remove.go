package component

import (
	"maps"
	"slices"

	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
)

// RemoveLeftovers removes the one-off containers of steps that were interrupted.
func RemoveLeftovers(b *plan.Builder, in phase.Input) error {
	var steps []plan.Step
	for _, host := range slices.Sorted(maps.Keys(in.Actual.Hosts)) {
		all := in.Host(host).Containers
		left := slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(name string) bool { return !all[name].OneOff() })
		if len(left) > 0 {
			steps = append(steps, RemoveContainers{Host: host, Names: left, Reason: "left by a run that was " +
				"interrupted"})
		}
	}
	b.Add("Remove leftover containers", steps...)
	return nil
}

// Removals returns a step for each host that has some of these components, and should not have them.
func Removals(in phase.Input, nodes []state.Node, names ...string) []plan.Step {
	var steps []plan.Step
	for _, n := range nodes {
		h := in.Host(n.Name)
		if n.Leaving && h.NeedsTunnel() {
			continue // it has been cleaned, while the tunnel was still open
		}
		remove := RemoveContainers{Host: n.Name, Reason: "the node's roles have changed"}
		if n.Leaving {
			remove.Reason = "the node is removed"
		}
		for _, name := range names {
			if h != nil && h.Has(name) && !in.Desired.Runs(n.Name, name) {
				remove.Names = append(remove.Names, name)
			}
		}
		if slices.Contains(remove.Names, services.APIServer) {
			remove.OtherAPIServers = in.OtherAPIServers(n.Name)
		}
		if len(remove.Names) > 0 {
			steps = append(steps, remove)
		}
	}
	return steps
}

// MakeWayForAPIServers removes the API proxy from each host that gets an API server, which needs its port.
func MakeWayForAPIServers(b *plan.Builder, in phase.Input) error {
	// A node that is leaving needs its proxy until it has been drained.
	staying := slices.DeleteFunc(slices.Clone(in.State.Nodes), func(n state.Node) bool { return n.Leaving })
	b.Add("Make way for API servers", Removals(in, staying, services.APIProxy)...)
	return nil
}

// RemoveDepartingControlPlanes removes the control plane from the hosts that no longer have that role.
func RemoveDepartingControlPlanes(b *plan.Builder, in phase.Input) error {
	removals := Removals(in, in.State.Nodes, services.StoppedWith(services.StopControlPlane)...)
	b.AddRolling("Stop departing control planes", 1, removals...)
	return nil
}

// RemoveDeparting removes the other components that a host should not have, once etcd can do without the host.
func RemoveDeparting(b *plan.Builder, in phase.Input) error {
	b.Add("Stop departing components", Removals(in, in.State.Nodes, services.StoppedWith(services.StopLast)...)...)
	return nil
}
