// Package workload waits until the users' workloads are as ready as they were before a run.
package workload

import (
	"context"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/internal/state"
)

// BaselineOf notes how ready the workloads are.
func BaselineOf(all []kube.Replicas) *state.Baseline {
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

// Await waits until each Deployment, StatefulSet and DaemonSet is as ready as it was.
type Await struct {
	Baseline state.Baseline
	// Limit counts from the last time that fewer pods were missing.
	Limit time.Duration
	Fix   string // if the limit is up
}

// Describe implements [plan.Step].
func (s Await) Describe() plan.Description {
	return plan.Description{
		Action: "await", Subject: "the workloads", Gate: "every workload that was ready is ready", Interruptible: true,
	}
}

// Run implements [plan.Step].
func (s Await) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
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
func (s Await) await(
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
