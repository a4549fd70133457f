package adopt

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/addon"
	"github.com/slipway-k8s/slipway/internal/phase/member"
	"github.com/slipway-k8s/slipway/internal/phase/node"
	"github.com/slipway-k8s/slipway/internal/phase/persist"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/rke"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

// RollBack gives the hosts back to RKE's containers.
// The control plane goes first, since only RKE's API servers accept RKE's kubelets.
func RollBack(b *plan.Builder, in phase.Input) error {
	if err := checkRollBack(in); err != nil {
		return err
	}
	b.Notes = append(b.Notes, "This undoes the adoption: each node is drained, and RKE's containers run the cluster again.")
	if old := in.Actual.State; old.Adoption.Phase != state.Reverting {
		b.State = old
		persist.Record(b, in, "the adoption is being rolled back", func(s *state.State) {
			s.Adoption.Phase, s.Adoption.Baseline = state.Reverting, baseline(in)
		})
	}
	if err := member.RemoveDead(b, in); err != nil {
		return err
	}
	nodes := controlPlaneFirst(in.Online)
	slices.Reverse(nodes)
	// A component that is down goes first, since nothing else may stop while it is down.
	for _, name := range []string{services.APIServer, services.Etcd} {
		nodes = moveFirst(nodes, func(n config.Node) bool {
			return rollBackSteps(in, n.Name, name) != nil && !in.Host(n.Name).Healthy(name)
		})
	}
	for _, n := range nodes {
		b.AddInOrder("Roll back "+n.Name, rollBackSteps(in, n.Name, beforeTheDrain()...)...)
	}
	if slices.ContainsFunc(nodes, func(n config.Node) bool { return rollBackSteps(in, n.Name, services.Kubelet) != nil }) {
		b.Add("Wait for kube-proxy", node.AwaitProxiesOn(in, nodes))
	}
	nodes = moveFirst(nodes, func(n config.Node) bool {
		return !canDrain(in.Host(n.Name)) || in.Actual.API != nil && mayBeCordoned(in, n.Name)
	})
	for _, n := range nodes {
		b.AddInOrder("Roll back the node "+n.Name, rollBackNode(in, n.Name)...)
	}
	b.Add("Wait for the workloads", awaitWorkloads(in)...)
	ours := []templates.Ref{in.Desired.AppliedFile.Ref}
	for _, o := range in.Desired.AddOns {
		if o.Kind == "ClusterRoleBinding" && strings.HasPrefix(o.Name, "slipway:") {
			ours = append(ours, o.Ref)
		}
	}
	b.Add("Delete Slipway's objects", addon.Delete{Objects: ours})
	return nil
}

func rollBackNode(in phase.Input, host string) []plan.Step {
	var steps []plan.Step
	kubelet := rollBackSteps(in, host, services.Kubelet)
	switch {
	case kubelet != nil && canDrain(in.Host(host)):
		steps = append(steps, drain(in, host))
	case kubelet != nil:
		steps = append(steps, node.Cordon{Host: host})
	}
	steps = slices.Concat(steps, rollBackSteps(in, host, services.KubeProxy), kubelet)
	if kubelet != nil || mayBeCordoned(in, host) {
		steps = append(steps, UncordonWhenReady{Host: host})
	}
	return steps
}

// canDrain is false if the host's kubelet or containerd is down, so that a drain would never end.
func canDrain(h *actual.Host) bool {
	return h.Healthy(services.Kubelet) && (!h.Has(services.Kubelet) || h.Healthy(services.Containerd))
}

func rollBackSteps(in phase.Input, host string, names ...string) []plan.Step {
	var steps []plan.Step
	h := in.Host(host)
	for _, name := range names {
		if _, parked := counterpart(h, name); parked || h.Has(name) {
			steps = append(steps, RestoreRKEContainer{Handover: handover(in, host, name)})
		}
	}
	return steps
}

func checkRollBack(in phase.Input) error {
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(in.Actual.Hosts)) {
		if n, _ := in.State.Node(name); n.Leaving {
			errs = append(errs, plan.Refuse(name, errors.New(
				"the node is part of the cluster, but is not in cluster.yml\nadd it to cluster.yml again")))
		} else if mismatch := rolesMismatch(in, name); mismatch != "" {
			errs = append(errs, plan.Refuse(name, fmt.Errorf("%s, so the node cannot be rolled back\n"+
				"if the node was added or changed since the adoption, undo that with `slipway up` first", mismatch)))
		}
	}
	return errors.Join(errs...)
}

// rolesMismatch says how RKE's containers on a host differ from what the node's roles need. It is empty if they match.
func rolesMismatch(in phase.Input, host string) string {
	for _, name := range services.Names() {
		wanted := in.Desired.Runs(host, name)
		switch theirs, _ := counterpart(in.Host(host), name); {
		case name == services.Containerd || name == services.Snapshots:
		case wanted && !theirs:
			return "it has no " + rke.Counterpart(name) + " container from RKE"
		case theirs && !wanted:
			return "it has RKE's " + rke.Counterpart(name) + " container, which its roles in cluster.yml do not include"
		}
	}
	return ""
}

// PlanWithdrawal follows a rollback. It removes what is left of Slipway, the helpers and their locks too.
func PlanWithdrawal(c *config.Config, seen actual.Cluster) plan.Plan {
	var cleans []plan.Step
	for _, name := range slices.Sorted(maps.Keys(seen.Hosts)) {
		cleans = append(cleans, RemoveSlipway{Host: name, Folders: services.FoldersOf(c)})
	}
	var b plan.Builder
	b.Add("Clean the hosts", cleans...)
	node.RemoveHelpers(&b, seen)
	b.Add("Forget the cluster", ForgetState{})
	return b.Plan
}
