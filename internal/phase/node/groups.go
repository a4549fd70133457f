package node

import (
	"maps"
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/phase"
)

// A Group is the nodes that count against one max_unavailable setting.
type Group struct {
	Title  string
	Role   config.Role
	Nodes  phase.Nodes
	AtOnce int
}

// Groups lists the groups in the order in which they roll: the etcd and control-plane nodes, the workers that have
// the cluster's pace, and each pool that has a pace of its own.
func Groups(in phase.Input) []Group {
	var controlPlane, workers phase.Nodes
	paced := map[string]phase.Nodes{}
	for _, n := range in.Desired.Nodes {
		switch pool := in.Config.Pools[n.Pool]; {
		case n.Is(config.Etcd) || n.Is(config.ControlPlane):
			controlPlane = append(controlPlane, n)
		case pool != nil && pool.UpgradeStrategy.MaxUnavailableWorker != "":
			paced[n.Pool] = append(paced[n.Pool], n)
		default:
			workers = append(workers, n)
		}
	}
	of := func(title string, role config.Role, nodes phase.Nodes, strategy config.UpgradeStrategy) Group {
		return Group{title, role, nodes, strategy.AtOnce(role, len(nodes))}
	}
	all := []Group{
		of("Roll control-plane nodes", config.ControlPlane, controlPlane, in.Config.UpgradeStrategy),
		of("Roll worker nodes", config.Worker, workers, in.Config.UpgradeStrategy),
	}
	for _, name := range slices.Sorted(maps.Keys(paced)) {
		nodes := paced[name]
		all = append(all, of("Roll the "+name+" nodes", config.Worker, nodes, in.Config.StrategyFor(nodes[0])))
	}
	return all
}
