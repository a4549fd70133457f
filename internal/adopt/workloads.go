package adopt

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/persist"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/poll"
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
		s.Actual.Adoption.Baseline = baselineOf(all)
	}
	return err
}

func baselineOf(all []kube.Replicas) *state.Baseline {
	baseline := &state.Baseline{Missing: map[string]int{}}
	for _, r := range all {
		if r.Created.After(baseline.Newest) {
			baseline.Newest = r.Created.UTC()
		}
		if r.Missing() > 0 {
			baseline.Missing[r.Workload] = r.Missing()
		}
	}
	return baseline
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
	step := AwaitWorkloads{Baseline: *was, Limit: patience(in.Config.UpgradeStrategy.DrainInput), Fix: workloadsFix}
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

// AwaitWorkloads waits until each Deployment, StatefulSet and DaemonSet is as ready as it was.
type AwaitWorkloads struct {
	Baseline state.Baseline
	// Limit counts from the last time that fewer pods were missing.
	Limit time.Duration
	Fix   string // if the limit is up
}

// Describe implements [plan.Step].
func (s AwaitWorkloads) Describe() plan.Description {
	return plan.Description{
		Action: "await", Subject: "the workloads", Gate: "every workload that was ready is ready", Interruptible: true,
	}
}

// Run implements [plan.Step].
func (s AwaitWorkloads) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	// The counts are the controllers', which may have just been replaced.
	if err := env.API.AwaitControllers(ctx); err != nil {
		return err
	}
	count := func(ctx context.Context) ([]kube.Replicas, error) { return kube.CountReplicas(ctx, env.API) }
	behind, err := s.await(ctx, count, report)
	if err == nil || len(behind) == 0 || ctx.Err() != nil {
		return err
	}
	return fmt.Errorf("%w%s\n%s", err, podTrouble(ctx, env.API, behind[0]), s.Fix)
}

// await returns the workloads that were behind when it last looked.
func (s AwaitWorkloads) await(
	ctx context.Context, count func(context.Context) ([]kube.Replicas, error), report plan.Report,
) (behind []kube.Replicas, err error) {
	var mostMissing int
	err = poll.WhileAdvancing(ctx, s.Limit, func(ctx context.Context, reached func(int)) error {
		all, err := count(ctx)
		if err != nil {
			return poll.NotYet(err)
		}
		behind = nil
		var missing int
		var names []string
		for _, r := range all {
			if lost := r.Missing() - s.Baseline.Missing[r.Workload]; lost > 0 && !r.Created.After(s.Baseline.Newest) {
				behind, missing = append(behind, r), missing+lost
				names = append(names, fmt.Sprintf("%s (%d of %d pods)", r.Workload, r.Ready, r.Wanted))
			}
		}
		if behind == nil {
			return nil
		}
		mostMissing = max(mostMissing, missing)
		reached(mostMissing - missing)
		report(0, 0, behind[0].Workload)
		return poll.NotYet(fmt.Errorf("these workloads were ready, and are not: %s", plan.ShortList(names)))
	})
	return behind, err
}

// podTrouble says, for an error, what is wrong with one of a workload's pods.
func podTrouble(ctx context.Context, api *kube.Client, r kube.Replicas) string {
	pods, err := api.Pods(ctx, r.Namespace, metav1.ListOptions{})
	if err != nil {
		return "\n" + err.Error()
	}
	for _, pod := range pods {
		if why := kube.PodTrouble(pod); why != "" && kube.WorkloadOf(pod) == r.Workload {
			return "\nthe " + strings.TrimSpace(why) + "; its log ends:\n" + api.LogTail(ctx, &pod)
		}
	}
	return ""
}
