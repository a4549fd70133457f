package tunnel

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
)

// Check refuses what the tunnel could not route, and what an edge node's bridge could not follow.
func Check(_ *plan.Builder, in phase.Input) error {
	var errs []error
	refuse := func(n state.Node, err error) { errs = append(errs, plan.Refuse(n.Name, err)) }
	all, _ := netip.ParsePrefix(in.Config.Network.EdgeCIDR) // it is valid if there is an edge node
	owners, hasEdge := map[netip.Addr]state.Node{}, len(in.Config.EdgeNodes()) > 0
	for _, n := range in.State.Nodes {
		if n.IsEdge() && !n.Leaving && !all.Contains(n.EdgePods.Addr()) {
			refuse(n, fmt.Errorf("the node's pod range %s is not in network.edge_cidr\n"+
				"put the old edge_cidr back, or choose a larger range that contains it", n.EdgePods))
		}
		if was, known := in.Actual.State.Node(n.Name); known && in.State.Established && was.IsEdge() != n.IsEdge() {
			refuse(n, errors.New("edge cannot change on a running node\n"+
				"remove the node from cluster.yml and run `slipway up`; then add the node with its new settings"))
		}
		if err := checkWayIn(in, n); err != nil {
			refuse(n, err)
		}
		if len(n.IPs) == 0 || n.Leaving {
			continue
		}
		if hasEdge && !n.IsEdge() && all.Contains(n.IPs[0]) {
			refuse(n, fmt.Errorf("the node's address %s is in network.edge_cidr\n"+
				"choose a range that your network does not use", n.IPs[0]))
		}
		if other, taken := owners[n.IPs[0]]; taken && in.Config.TunnelsAllNodes() {
			refuse(n, fmt.Errorf("the node has the address %s, as %s has, "+
				"and the tunnel tells nodes apart by their addresses\n"+
				"give the host a second address that no other node has, and name it in internal_address",
				n.IPs[0], other.Name))
		}
		owners[n.IPs[0]] = n
	}
	return errors.Join(append(errs, checkSkew(in))...)
}

// checkSkew keeps an upgrade from leaving an offline kubelet further behind than Kubernetes allows.
func checkSkew(in phase.Input) error {
	for _, n := range in.Deferred {
		live := in.Actual.API.Node(n.Name)
		if live == nil || !in.Desired.Upgrading() {
			continue
		}
		runs, err := config.ParseVersion(live.Status.NodeInfo.KubeletVersion)
		if err == nil && in.Desired.Version.Minor > runs.Minor+3 {
			return plan.Refuse(n.Name, fmt.Errorf("the node is offline at %s, and a kubelet may be only three minors "+
				"behind the API server\n"+
				"bring the node online and run `slipway up`, or remove the node from cluster.yml", runs))
		}
	}
	return nil
}

// Behind names the offline edge nodes that have been given none of these phases of a CA rotation.
func Behind(in phase.Input, phases ...state.Phase) []string {
	var names []string
	for _, n := range in.Deferred {
		// A node that has never been reached has no keys.
		if known, _ := in.State.Node(n.Name); known.IPs != nil && !slices.Contains(phases, known.CAPhase) {
			names = append(names, n.Name)
		}
	}
	return names
}
