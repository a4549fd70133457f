package maintain

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/member"
	"github.com/slipway-k8s/slipway/internal/phase/node"
	"github.com/slipway-k8s/slipway/internal/phase/workload"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/internal/probe"
	"github.com/slipway-k8s/slipway/services"
)

const workloadsFix = "repair the workload or scale it to 0, and run the same command again; " +
	"to go on without the workload, add --ignore-workloads"

// A gate is what must hold before more hosts are taken out of service. Its checks run in order.
type gate struct {
	checks []plan.Step
	holds  []string
}

func (g *gate) add(holds string, check plan.Step) {
	g.checks = append(g.checks, check)
	if holds != "" {
		g.holds = append(g.holds, holds)
	}
}

// Describe implements [plan.Step].
func (g gate) Describe() plan.Description {
	return plan.Description{
		Action: "await", Subject: "a healthy cluster", Gate: strings.Join(g.holds, ", "), Interruptible: true,
	}
}

// Run implements [plan.Step].
func (g gate) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	for _, check := range g.checks {
		if err := check.Run(ctx, env, report); err != nil {
			return err
		}
	}
	return nil
}

// firstGate is only the user's, since the cluster has just been checked. A mistake in it must show at once.
func firstGate(in input, next phase.Nodes) []plan.Step {
	if in.request.Gate == nil {
		return nil
	}
	return []plan.Step{usersGate{in.request.Gate, next.Names(), in.request.Timeout, true}}
}

func gateBetween(in input, before, next phase.Nodes) gate {
	var g gate
	r := in.request
	g.add("the control plane is whole", awaitControlPlane{
		etcd: in.Actual.Etcd != nil, servers: in.Online.With(config.ControlPlane).Names(), limit: r.Timeout,
	})
	inService := in.Online.Where(func(n config.Node) bool { return in.trouble(n) == "" || in.excused(n) })
	if in.Config.Network.Plugin != config.None {
		// An edge node may go offline at any time, which holds up nothing.
		ready := node.AwaitReady{Nodes: inService.Edge(false).Names(), NoDNS: !in.Desired.HasDNS(in.Actual.API)}
		g.add("the nodes are Ready", ready)
	}
	if !r.IgnoreWorkloads {
		ready := workload.Await{Baseline: in.record.Baseline, Limit: r.Timeout, Fix: workloadsFix}
		g.add("the workloads that were ready are ready", ready)
	}
	// An earlier run may have just restarted an API server too.
	if next != nil && (before == nil || slices.ContainsFunc(before, observe.HoldsLock)) {
		g.add("", node.AwaitProxiesOn(in.Input, inService))
	}
	if r.Gate != nil {
		g.add("your gate passes", usersGate{r.Gate, next.Names(), r.Timeout, false})
	}
	return g
}

// awaitControlPlane waits until every etcd member and API server is healthy.
type awaitControlPlane struct {
	etcd    bool
	servers []string
	limit   time.Duration
}

// Describe implements [plan.Step].
func (awaitControlPlane) Describe() plan.Description {
	return plan.Description{Action: "await", Subject: "etcd and the API servers", Interruptible: true}
}

// Run implements [plan.Step].
func (s awaitControlPlane) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	return poll.Until(ctx, s.limit, func(ctx context.Context) error {
		if s.etcd {
			if err := member.AwaitAllHealthy(ctx, env.Etcd); err != nil {
				return poll.NotYet(err)
			}
		}
		for _, host := range s.servers {
			if err := probe.Component(ctx, env, host, services.Component{Probe: services.APIProbe()}); err != nil {
				return poll.NotYet(fmt.Errorf("the API server on %s is not ready: %w", host, err))
			}
		}
		return nil
	})
}

// usersGate repeats the user's own check until it passes.
type usersGate struct {
	check func(ctx context.Context, next []string) error
	next  []string
	limit time.Duration
	once  bool
}

// Describe implements [plan.Step].
func (usersGate) Describe() plan.Description {
	return plan.Description{Action: "run", Subject: "your gate", Interruptible: true}
}

// Run implements [plan.Step].
func (s usersGate) Run(ctx context.Context, _ *plan.Env, report plan.Report) error {
	err := poll.Until(ctx, s.limit, func(ctx context.Context) error {
		err := s.check(ctx, s.next)
		if s.once || err == nil {
			return err
		}
		report(0, 0, "your gate")
		return poll.NotYet(err)
	})
	if err != nil {
		return fmt.Errorf("your gate does not pass: %w\nno further host was touched; when it passes, "+
			"run the same command again", err)
	}
	return nil
}
