package tunnel

import (
	"context"
	"fmt"
	"slices"

	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/internal/probe"
	"github.com/slipway-k8s/slipway/templates"
)

// Unenforced returns those of some edge nodes on which NetworkPolicy should be enforced, and is not seen to be.
func Unenforced(d *desired.Cluster, api *actual.API, nodes []string) []string {
	switch {
	case !slices.ContainsFunc(d.AddOns, templates.Object.IsEdgePolicy):
		return nil
	case api == nil:
		return nodes
	}
	return api.WithoutEdgePolicy(nodes)
}

// AwaitPolicy waits until NetworkPolicy is enforced on every edge node that is online.
func AwaitPolicy(b *plan.Builder, in phase.Input) error {
	online := in.Online.Edge(true).Names()
	if len(Unenforced(in.Desired, in.Actual.API, online)) > 0 {
		b.Add("Wait for NetworkPolicy", AwaitEnforced{online})
	}
	return nil
}

// AwaitEnforced waits until a ready pod enforces NetworkPolicy on each of some edge nodes.
type AwaitEnforced struct{ Nodes []string }

// Describe implements [plan.Step].
func (AwaitEnforced) Describe() plan.Description {
	return plan.Description{Action: "await", Subject: "NetworkPolicy on the edge nodes", Interruptible: true}
}

// Run implements [plan.Step].
func (s AwaitEnforced) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	return poll.Until(ctx, probe.GateTimeout, func(ctx context.Context) error {
		seen, err := env.API.Readiness(ctx)
		if missing := seen.WithoutEdgePolicy(s.Nodes); err == nil && len(missing) > 0 {
			err = fmt.Errorf("NetworkPolicy is not enforced on %s\nsee `kubectl -n kube-system describe pods -l k8s-app=%s`",
				plan.ShortList(missing), templates.EdgePolicyDaemonSet)
		}
		return poll.NotYet(err)
	})
}
