// Package canal moves a running cluster from Canal to Flannel and kube-router, one node at a time.
//
// Both networks use Flannel's tunnel and the nodes' pod ranges, so nodes of either kind reach each other.
// A running pod keeps the interface, address and route that Calico gave it. Only new pods join Flannel's bridge.
// A label says which nodes run Canal, and Canal's CNI configuration says which hosts still have its rules.
package canal

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/templates"
)

// cniConfig sorts before Flannel's, so containerd uses it for as long as it exists.
const cniConfig = "/etc/cni/net.d/10-canal.conflist"

const stay = "to keep Canal, set network.plugin to canal"

// begins reports whether this run is the first of the move.
func begins(in phase.Input) bool { return in.State.WasCanal && !in.Actual.State.WasCanal }

// Check refuses a move that cannot finish, or that would drop something that Canal does.
func Check(_ *plan.Builder, in phase.Input) error {
	if !begins(in) {
		return checkUnused(in)
	}
	network := in.Config.Network
	asCanal := network
	asCanal.Plugin = config.Canal
	var errs []error
	refuse := func(when bool, cause, fix string) {
		if when {
			errs = append(errs, fmt.Errorf("the cluster cannot move from Canal to Flannel: %s\n%s; %s", cause, fix, stay))
		}
	}
	refuse(in.Actual.API == nil, "the API does not answer", "repair the cluster first")
	refuse(len(in.Unreachable) > 0, "some hosts cannot be reached",
		"bring them back, or first remove them from cluster.yml")
	refuse(!*network.Policy, "network.policy is false, so NetworkPolicy would stop being enforced",
		"remove that key until the move is done")
	refuse(asCanal.Iface() != "" && asCanal.Iface() != network.Iface(), "only Canal is told which interface to use",
		"set network.options.flannel_iface to "+asCanal.Iface())
	refuse(in.Config.Services.KubeProxy.ExtraArgs["proxy-mode"] == "nftables",
		"with kube-proxy's proxy-mode nftables, Calico's rules are not in iptables",
		"use the mode iptables until the move is done")
	return errors.Join(append(errs, checkUnused(in))...)
}

// checkUnused refuses to go on while the cluster or the user's manifests need Calico.
func checkUnused(in phase.Input) error {
	if in.Actual.API == nil || in.Actual.API.Canal == nil {
		return nil
	}
	inUse := slices.Clone(in.Actual.API.Canal.InUse)
	for _, o := range in.Desired.UserObjects {
		if o.IsCanals() || templates.IsCalicoGroup(o.Group()) {
			inUse = append(inUse, o.String()+", in the manifests of cluster.yml")
		}
	}
	err := inUseError(inUse)
	if err != nil && begins(in) {
		return fmt.Errorf("%w; %s", err, stay)
	}
	return err
}

func inUseError(inUse []string) error {
	const most = 20
	if len(inUse) == 0 {
		return nil
	}
	if len(inUse) > most {
		inUse = append(inUse[:most:most], fmt.Sprintf("and %d more", len(inUse)-most))
	}
	return fmt.Errorf("the cluster cannot move from Canal to Flannel, since only Calico acts on these:\n  %s\n"+
		"write the policies as Kubernetes' own NetworkPolicies, and delete these", strings.Join(inUse, "\n  "))
}

// CheckRestore refuses to begin the move in a restore, which cannot see what the snapshot needs of Calico.
func CheckRestore(in phase.Input) error {
	if begins(in) {
		return errors.New("the cluster ran Canal, and network.plugin is flannel\n" +
			"restore with network.plugin set to canal, and move to Flannel afterwards")
	}
	return nil
}

// Confine keeps Canal on the nodes that it runs on, and Flannel off them. It comes before Flannel is applied.
func Confine(b *plan.Builder, in phase.Input) error {
	api := in.Actual.API
	if api == nil {
		// A snapshot from before the move brings Canal back.
		unfinished := in.State.Restored || slices.ContainsFunc(in.Online.Names(), func(name string) bool {
			return in.Host(name).Exists(cniConfig)
		})
		b.NeedsReplan = b.NeedsReplan || in.State.WasCanal && unfinished
		return nil
	}
	if api.Canal == nil || api.Canal.Confined {
		return nil
	}
	var names []string
	for _, n := range in.State.Nodes {
		if !n.EdgePods.IsValid() {
			names = append(names, n.Name)
		}
	}
	b.Add("Prepare to move from Canal to Flannel", LabelNodes{Nodes: names})
	return nil
}

// Move moves each node that is left, and then deletes Canal. It comes after Flannel is applied.
func Move(b *plan.Builder, in phase.Input) error {
	api := in.Actual.API
	if api == nil || !in.State.WasCanal {
		return nil
	}
	var moves []plan.Step
	for _, n := range in.Online.Edge(false) {
		if hasCanal(in, n.Name) {
			moves = append(moves, MoveNode{Host: n.Name, Timeout: in.Config.AddonTimeout.Value()})
		}
	}
	if len(in.Unreachable) > 0 {
		if moves != nil || api.Canal != nil {
			b.Warn("the move from Canal to Flannel waits for the hosts that cannot be reached: " +
				"run again when they are back, or remove them from cluster.yml")
		}
		return nil
	}
	b.AddInOrder("Move from Canal to Flannel", moves...)
	if api.Canal != nil {
		b.Add("Delete Canal", Delete{Definitions: api.Canal.Definitions})
	}
	return nil
}

func hasCanal(in phase.Input, name string) bool {
	api := in.Actual.API
	runsEverywhere := api.Canal != nil && !api.Canal.Confined
	labelled := api.Node(name) != nil && api.Node(name).Labels[templates.CanalLabel] != ""
	return runsEverywhere || labelled || in.Host(name).Exists(cniConfig)
}
