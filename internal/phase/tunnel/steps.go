package tunnel

import (
	"context"
	"fmt"

	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/internal/probe"
	"github.com/slipway-k8s/slipway/services"
)

// AwaitKubelet waits until an API server reaches a node's kubelet.
type AwaitKubelet struct{ Host string }

// Describe implements [plan.Step].
func (s AwaitKubelet) Describe() plan.Description {
	return plan.Description{
		Host: s.Host, Action: "await", Subject: "its kubelet, through the tunnel", Interruptible: true,
	}
}

// Run implements [plan.Step].
func (s AwaitKubelet) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	return s.wait(ctx, env.API.ReachKubelet)
}

func (s AwaitKubelet) wait(ctx context.Context, reach func(ctx context.Context, node string) error) error {
	err := poll.Until(ctx, probe.GateTimeout, func(ctx context.Context) error {
		return poll.NotYet(reach(ctx, s.Host))
	})
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("%w\nsee `slipway logs %s %s`", err, s.Host, services.TunnelAgent)
	}
	return err
}
