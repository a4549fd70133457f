package node

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/component"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/services"
)

// A replacement is the work on one node.
type replacement struct {
	Replace
	node config.Node
	// disturbs is set if the runtime or the kubelet changes in more than its keys. Nothing else is a reason to move pods.
	disturbs bool
}

// Roll replaces the nodes' runtime, kubelet and kube-proxy, as upgrade_strategy says.
// It takes the etcd and control-plane nodes first, and then the workers.
func Roll(b *plan.Builder, in phase.Input) error {
	work := replacements(in)
	if len(work) == 0 {
		return nil
	}
	// The pods of the nodes that are drained need somewhere to go.
	var uncordons []plan.Step
	for _, n := range in.Chosen() {
		if _, replaced := work[n.Name]; !replaced && kube.CordonedByUs(in.Actual.API.Node(n.Name)) {
			update, _ := LabelUpdate(in, n)
			uncordons = append(uncordons, update)
		}
	}
	b.Add("Lift cordons", uncordons...)
	drains := slices.ContainsFunc(slices.Collect(maps.Values(work)), func(r replacement) bool {
		return r.step(in).Drain != nil
	})
	if drains && b.Has(func(d plan.Description) bool { return d.InterruptsAPI }) {
		b.Add("Wait for kube-proxy", AwaitProxiesOn(in, in.Online))
	}
	for _, g := range Groups(in) {
		rollWithinBudget(b, in, g, work)
	}
	return nil
}

func replacements(in phase.Input) map[string]replacement {
	work := map[string]replacement{}
	for _, name := range services.InTiers(services.RuntimeTier, services.NodeTier) {
		for _, change := range in.Changes.Rolling(name) {
			r := work[change.Host]
			r.Host = change.Host
			r.Deploys = append(r.Deploys, change.Step.(component.Deploy))
			runsPods := name == services.Containerd || name == services.Kubelet
			if runsPods && !services.OnlyKeys(change.Differences) {
				r.disturbs = true
			}
			work[change.Host] = r
		}
	}
	for _, n := range in.Online {
		if r, replaced := work[n.Name]; replaced {
			r.node = n
			work[n.Name] = r
		}
	}
	return work
}

func (r replacement) step(in phase.Input) Replace {
	target, strategy := in.Desired.Version, in.Config.UpgradeStrategy
	if drainsFor(in.Desired, r.node, in.Host(r.Host), r.disturbs) {
		r.Drain = &strategy.DrainInput
	}
	// An image of the user's may hold any version.
	if in.Config.SystemImages.Kubelet == "" {
		r.Version = target.String()
	}
	r.Ready = kube.NotReady(in.Actual.API.Node(r.Host)) == ""
	return r.Replace
}

// isDown is true of a node that serves no pod now, and that this run does not start.
func isDown(in phase.Input, n config.Node) bool {
	if in.Host(n.Name) == nil {
		_, inCluster := in.Actual.State.Node(n.Name)
		return inCluster && !n.Edge
	}
	live := in.Actual.API.Node(n.Name)
	if live == nil || in.Config.Network.Plugin == config.None || kube.NotReady(live) == "" {
		return false
	}
	return !slices.ContainsFunc(in.Changes, func(c phase.Change) bool {
		return c.Host == n.Name && c.Step != nil && !c.Serving
	})
}

// rollWithinBudget counts the nodes that are down already against max_unavailable.
// Nodes that are down and can be reached go first, since replacing their kubelet costs nothing.
func rollWithinBudget(b *plan.Builder, in phase.Input, g Group, work map[string]replacement) {
	var first, rest []plan.Step
	var down, mayRecover []string
	var disturbs bool
	for _, n := range g.Nodes {
		r, replaced := work[n.Name]
		switch nodeDown := isDown(in, n); {
		case replaced && nodeDown:
			first = append(first, r.step(in))
			mayRecover = append(mayRecover, n.Name)
		case replaced:
			rest = append(rest, r.step(in))
			disturbs = disturbs || r.disturbs
		case nodeDown:
			down = append(down, n.Name)
		}
	}
	b.Add(g.Title+" that are not Ready", first...)
	budget := g.AtOnce
	if disturbs {
		budget -= len(down)
	}
	if disturbs && budget < 1 {
		b.Unresolved = append(b.Unresolved, heldBackError{len(rest), down, g.Role})
		return
	}
	if disturbs && mayRecover != nil {
		b.Add("Wait for the repaired nodes", AwaitReady{Nodes: mayRecover, NoDNS: true})
	}
	b.AddRolling(g.Title, budget, rest...)
}

type heldBackError struct {
	nodes int
	down  []string
	role  config.Role
}

func (e heldBackError) Error() string {
	return fmt.Sprintf("%d nodes are not updated, since %s is down and max_unavailable_%s allows no more nodes "+
		"to be down\n"+
		"repair the nodes that are down, remove them from cluster.yml, or raise that limit under upgrade_strategy",
		e.nodes, plan.ShortList(e.down), e.role)
}

// StopIfHeldBack ends the plan if [Roll] has left nodes as they are. Later phases count on every node being up to date.
func StopIfHeldBack(b *plan.Builder, _ phase.Input) error {
	if _, held := errors.AsType[heldBackError](errors.Join(b.Unresolved...)); held {
		b.Stop()
	}
	return nil
}
