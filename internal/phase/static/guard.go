package static

import (
	"bytes"
	"context"
	"slices"

	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/addon"
	"github.com/slipway-k8s/slipway/internal/phase/persist"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/templates"
	"github.com/slipway-k8s/slipway/templates/addons"
)

// The guard is the admission policy that refuses a NetworkPolicy which selects a static pod at a site. As an add-on, it
// has the pods of cluster.yml and those of the state. A pod enters both before it starts, and leaves them once it is gone.

func isGuard(r templates.Ref) bool { return r.Name == templates.PolicyGuard }

// Guard applies the guard in a run that applies no other add-on.
func Guard(b *plan.Builder, in phase.Input) error {
	if in.Chosen().Edge(true) == nil {
		return nil
	}
	only := *in.Desired
	only.AddOns, only.UserObjects = addon.Select(only.AddOns, isGuard), nil
	in.Desired, in.Actual.Sources.Charts = &only, nil
	persist.Record(b, in, "the static pods are about to be guarded", func(s *state.State) { addon.Claim(in, s) })
	b.Add("Guard the static pods", addon.Applies(in, only.AddOns...)...)
	return nil
}

// recordPods notes the static pods of the edge nodes that the run updates: with the old pods, or without them.
func recordPods(b *plan.Builder, in phase.Input, oldAreGone bool) {
	persist.Record(b, in, "static pods change at the sites", func(s *state.State) {
		for i, n := range s.Nodes {
			if n.IsEdge() && !n.Leaving && updates(in, n.Name) {
				s.Nodes[i].Site.Pods = in.Desired.SitePods(n.Name, oldAreGone)
			}
		}
	})
}

// narrowGuard lets policies select the labels of the pods that the run has deleted.
func narrowGuard(b *plan.Builder, in phase.Input) error {
	recordPods(b, in, true)
	narrow, err := addons.PolicyGuard(in.Desired.GuardedPods(func(node string) bool { return updates(in, node) }))
	var steps []plan.Step
	for _, o := range narrow {
		isWider := func(applied templates.Object) bool { return applied.Ref == o.Ref && !bytes.Equal(applied.JSON, o.JSON) }
		if slices.ContainsFunc(in.Desired.AddOns, isWider) && !in.Desired.Overrides[o.Key()] {
			steps = append(steps, NarrowGuard{Object: o})
		}
	}
	b.Add("Stop guarding old static pods", steps...)
	return err
}

// NarrowGuard applies the guard without the pods that are gone.
type NarrowGuard addon.Apply

// Describe implements [plan.Step].
func (s NarrowGuard) Describe() plan.Description {
	return plan.Description{
		Action: "update", Subject: s.Object.String(), Effect: plan.Change,
		Reason: "policies may select the labels of the static pods that are gone",
	}
}

// Run implements [plan.Step].
func (s NarrowGuard) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	return addon.Apply(s).Run(ctx, env, report)
}
