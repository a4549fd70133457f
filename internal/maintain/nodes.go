package maintain

import (
	"context"
	"fmt"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/disruption"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/phase/workload"
	"github.com/slipway-k8s/slipway/internal/plan"
)

// PlanDrain plans to cordon some nodes and move their pods. They stay cordoned.
func PlanDrain(ctx context.Context, s *observe.Session, d *desired.Cluster, hosts []string) (plan.Plan, error) {
	in, err := newInput(s, d, hosts)
	if err != nil {
		return plan.Plan{}, err
	}
	replicas, err := kube.CountReplicas(ctx, s.Env.API)
	if err != nil {
		return plan.Plan{}, err
	}
	in.record.Baseline = *workload.BaselineOf(replicas)
	if in.Actual.API.Workloads, err = kube.ReadWorkloads(ctx, s.Env.API); err != nil {
		return plan.Plan{}, err
	}
	return planDrain(in)
}

func planDrain(in input) (plan.Plan, error) {
	b := new(plan.Builder)
	pace := kube.Pace{Limit: DefaultTimeout, Missing: in.record.Baseline.Missing}
	var cordons, drains []plan.Step
	var drained []string
	for _, n := range in.chosen {
		cordons = append(cordons, setSchedulable{n.Name, false})
		if why := kube.NotReady(in.Actual.API.Node(n.Name)); why != "" {
			b.Unresolved = append(b.Unresolved, fmt.Errorf("%s is only cordoned, since it %s\n"+
				"its kubelet cannot stop its pods; Kubernetes evicts them by itself after five minutes", n.Name, why))
			continue
		}
		drains = append(drains, drainStep{n.Name, in.Config.UpgradeStrategy.DrainInput, pace})
		drained = append(drained, n.Name)
	}
	b.Fail(forecast(b, in, disruption.Drains{Leaving: drained, MayReturn: true}))
	b.Add("Cordon", cordons...)
	b.AddRolling("Drain", 1, drains...)
	return b.Result()
}

// PlanUncordon plans to let pods onto some nodes again.
func PlanUncordon(_ context.Context, s *observe.Session, d *desired.Cluster, hosts []string) (plan.Plan, error) {
	in, err := newInput(s, d, hosts)
	if err != nil {
		return plan.Plan{}, err
	}
	var steps []plan.Step
	for _, n := range in.chosen {
		if live := in.Actual.API.Node(n.Name); live != nil && (live.Spec.Unschedulable || kube.Withdrawn(live)) {
			steps = append(steps, setSchedulable{n.Name, true})
		}
	}
	b := new(plan.Builder)
	b.Add("Uncordon", steps...)
	return b.Result()
}

type setSchedulable struct {
	host        string
	schedulable bool
}

// Describe implements [plan.Step].
func (s setSchedulable) Describe() plan.Description {
	if s.schedulable {
		return plan.Description{Host: s.host, Action: "uncordon", Subject: "the node"}
	}
	return plan.Description{Host: s.host, Action: "cordon", Subject: "the node"}
}

// Run implements [plan.Step].
func (s setSchedulable) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	return kube.SetSchedulable(ctx, env.API, s.host, s.schedulable)
}

// drainStep evicts the pods of a cordoned node, one of each workload at a time.
type drainStep struct {
	host  string
	input config.DrainInput
	pace  kube.Pace
}

// Describe implements [plan.Step].
func (s drainStep) Describe() plan.Description {
	return plan.Description{Host: s.host, Action: "drain", Subject: "the node", Interruptible: true}
}

// Run implements [plan.Step].
func (s drainStep) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	if err := env.API.AwaitControllers(ctx); err != nil {
		return err
	}
	return env.API.DrainGradually(ctx, s.host, s.input, s.pace, func(note string) { report(0, 0, note) })
}
