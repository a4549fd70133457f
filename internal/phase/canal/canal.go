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
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

// cniConfig sorts before Flannel's, so containerd uses it for as long as it exists.
const cniConfig = "/etc/cni/net.d/10-canal.conflist"

// begins reports whether this run is the first of the move.
func begins(in phase.Input) bool { return in.State.WasCanal && !in.Actual.State.WasCanal }

// Check refuses a move that cannot finish, or that would drop something that Canal does.
func Check(_ *plan.Builder, in phase.Input) error {
	api, first := in.Actual.API, begins(in)
	if !first && (api == nil || api.Canal == nil) {
		return nil
	}
	network := in.Config.Network
	asCanal := network
	asCanal.Plugin = config.Canal
	var errs []error
	refuse := func(when bool, cause, fix string) {
		if when {
			errs = append(errs, fmt.Errorf("the cluster cannot move from Canal to Flannel: %s\n%s", cause, fix))
		}
	}
	refuse(api == nil, "the API does not answer", "repair the cluster first")
	refuse(first && len(in.Unreachable) > 0, "some hosts cannot be reached",
		"bring them back, or first remove them from cluster.yml")
	refuse(!*network.Policy, "network.policy is false, so NetworkPolicy would stop being enforced",
		"remove that key until the move is done")
	refuse(asCanal.Iface() != "" && asCanal.Iface() != network.Iface(), "only Canal is told which interface to use",
		"set network.options.flannel_iface to "+asCanal.Iface())
	refuse(usesNFTables(in), "with kube-proxy's proxy-mode nftables, Calico's rules are not in iptables",
		"use the mode iptables from a run before the move until the move is done")
	err := errors.Join(append(errs, inUseError(needingCalico(in)))...)
	if err != nil && first {
		return errors.Join(err, errors.New("the move has not begun: to keep Canal, set network.plugin to canal"))
	}
	return err
}

// usesNFTables is true if kube-proxy is, or will be, in that mode. Calico follows kube-proxy.
func usesNFTables(in phase.Input) bool {
	runs := func(name string) bool {
		return in.Host(name).Containers[services.KubeProxy].HasFlag("--proxy-mode=nftables")
	}
	return in.Config.Services.KubeProxy.ExtraArgs["proxy-mode"] == "nftables" ||
		slices.ContainsFunc(in.Online.Names(), runs)
}

// needingCalico names what the cluster and the user's manifests need of Calico.
func needingCalico(in phase.Input) []string {
	var inUse []string
	if api := in.Actual.API; api != nil && api.Canal != nil {
		inUse = slices.Clone(api.Canal.InUse)
	}
	var users []templates.Ref
	for _, o := range in.Desired.UserObjects {
		users = append(users, o.Ref)
	}
	for _, o := range in.State.Objects {
		// A run that has not read the manifests knows them from the state.
		if o.Own && !in.Actual.Sources.Own {
			users = append(users, o.Ref)
		}
	}
	for _, o := range users {
		if o.IsCanals() || templates.IsCalicoGroup(o.Group()) {
			inUse = append(inUse, o.String()+", in the manifests of cluster.yml")
		}
	}
	return inUse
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
// It announces what becomes of Canal in a snapshot from before the move.
func CheckRestore(b *plan.Builder, in phase.Input, snapshot *state.State) error {
	if begins(in) {
		return errors.New("the cluster ran Canal, and network.plugin is flannel\n" +
			"restore with network.plugin set to canal, and move to Flannel afterwards")
	}
	if in.State.WasCanal && snapshot.Network.Plugin == config.Canal {
		b.PlanLater("delete", "Canal's objects and Calico's definitions", "the snapshot is from before the move to Flannel")
		b.Warn("the snapshot is from before the move to Flannel: any of Calico's own policies in it are not " +
			"enforced, and `slipway up` fails until they are deleted")
	}
	return nil
}

// Confine keeps Canal on the hosts that have it, and Flannel off them. It comes before any controller or kubelet
// starts, so Canal starts on no other host: neither on a new one, nor from a snapshot that is older than the move.
func Confine(b *plan.Builder, in phase.Input) error {
	if !in.State.WasCanal {
		return nil
	}
	var names []string
	var seenOnAHost bool
	for _, n := range in.State.Nodes {
		h := in.Host(n.Name)
		seenOnAHost = seenOnAHost || h.Exists(cniConfig)
		unread := (h == nil || h.Facts == nil) && !in.State.Restored
		if !n.IsEdge() && (unread || h.Exists(cniConfig)) {
			names = append(names, n.Name)
		}
	}
	api := in.Actual.API
	mayRunAnywhere := api == nil && (seenOnAHost || in.State.Restored)
	if mayRunAnywhere || api != nil && api.Canal != nil && !api.Canal.Confined {
		b.Add("Prepare to move from Canal to Flannel", LabelNodes{Nodes: names})
	}
	b.NeedsReplan = b.NeedsReplan || mayRunAnywhere
	return nil
}

// Move moves each node that is left. It comes after Flannel is applied.
func Move(b *plan.Builder, in phase.Input) error {
	api := in.Actual.API
	if api == nil || !in.State.WasCanal {
		return nil
	}
	var moves []plan.Step
	for _, n := range in.Online.Edge(false) {
		h, live := in.Host(n.Name), api.Node(n.Name)
		labelled := live != nil && live.Labels[templates.CanalLabel] != ""
		if labelled || h.Exists(cniConfig) || h.Facts == nil && begins(in) {
			moves = append(moves, MoveNode{Host: n.Name, Timeout: in.Config.AddonTimeout.Value()})
		}
	}
	switch {
	case len(in.Unreachable) == 0:
		b.AddInOrder("Move from Canal to Flannel", moves...)
	case moves != nil || api.Canal != nil:
		b.Warn("the move from Canal to Flannel waits for the hosts that cannot be reached: " +
			"run again when they are back, or remove them from cluster.yml")
	}
	return nil
}

// DeleteObjects deletes Canal. It comes after nodes are removed, since their pods need Calico in order to end.
func DeleteObjects(b *plan.Builder, in phase.Input) error {
	if api := in.Actual.API; api != nil && api.Canal != nil && len(in.Unreachable) == 0 {
		b.Add("Delete Canal", Delete{Objects: api.Canal.Objects})
	}
	return nil
}
