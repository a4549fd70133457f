package adopt

import (
	"cmp"
	"context"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/persist"
	"github.com/slipway-k8s/slipway/internal/phase/workload"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
)

// WorkloadsTopic is the name with which --ignore lets an adoption go on without waiting for workloads.
const WorkloadsTopic = "workloads"

const workloadsFix = "repair the workload or scale it to 0, and run the same command again; " +
	"to go on without the workload, add --ignore workloads to `slipway adopt`; " +
	"`slipway adopt --rollback` gives the hosts back to RKE"

const rollbackFix = "RKE's containers run again; repair the workload or scale it to 0, and run the same command again; " +
	"to end the rollback without the workload, run `slipway adopt --rollback --ignore workloads`"

// patience is how long a pod that has moved may take to be ready.
func patience(in config.DrainInput) time.Duration {
	return max(5*time.Minute, time.Duration(in.Timeout)*time.Second)
}

// ObserveBaseline reads how ready the workloads are, before the first host is converted or rolled back.
func ObserveBaseline(ctx context.Context, s *observe.Session, d *desired.Cluster) error {
	s.Actual.Adoption.Baseline = nil
	if adoption := d.State.Adoption; !adoption.Mixed() || adoption.Baseline != nil || s.Actual.API == nil {
		return nil
	}
	all, err := kube.CountReplicas(ctx, s.Env.API)
	if err == nil {
		s.Actual.Adoption.Baseline = workload.BaselineOf(all)
	}
	return err
}

// baseline is nil if the run waits for no workload.
func baseline(in phase.Input) *state.Baseline {
	if in.Options.IgnoreWorkloads {
		return nil
	}
	return cmp.Or(in.State.Adoption.Baseline, in.Actual.Adoption.Baseline)
}

// recordBaseline saves the baseline, so that a later run does not take a workload that this run broke for granted.
func recordBaseline(b *plan.Builder, in phase.Input) error {
	persist.Record(b, in, "which workloads are ready", func(s *state.State) { s.Adoption.Baseline = baseline(in) })
	return nil
}

// awaitWorkloads returns the step that waits for the workloads, if the run waits for any.
func awaitWorkloads(in phase.Input) []plan.Step {
	was := baseline(in)
	if was == nil {
		return nil
	}
	step := workload.Await{Baseline: *was, Limit: patience(in.Config.UpgradeStrategy.DrainInput), Fix: workloadsFix}
	if in.State.Adoption.Phase == state.Reverting {
		step.Fix = rollbackFix
	}
	return []plan.Step{step}
}

// ConfirmWorkloads ends an adoption only when every workload that was ready before it is ready.
func ConfirmWorkloads(b *plan.Builder, in phase.Input) error {
	if in.State.Adoption.Baseline == nil {
		return nil
	}
	b.Add("Wait for the workloads", awaitWorkloads(in)...)
	persist.Record(b, in, "the workloads are no longer waited for", func(s *state.State) { s.Adoption.Baseline = nil })
	return nil
}
