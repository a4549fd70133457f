package health

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/templates"
)

// settleTime is how long an add-on may take to be ready again. A kubelet that restarts, as at the end of an `up`,
// reports its pods as not ready until it has probed them.
const settleTime = 15 * time.Second

type rolloutAPI interface {
	Rollout(ctx context.Context, r templates.Ref) (waiting string, pods kube.Readiness, err error)
}

// checkAddOn is empty if an add-on is ready, or becomes ready within settleTime.
// It does not wait for an add-on that has been broken for longer than that.
func checkAddOn(ctx context.Context, api rolloutAPI, workload templates.Ref) string {
	longBroken := func(pod corev1.Pod) bool { return kube.PodTrouble(pod) != "" && kube.LongBroken(pod, settleTime) }
	began := time.Now()
	err := poll.Until(ctx, 2*settleTime, func(ctx context.Context) error {
		waiting, pods, err := api.Rollout(ctx, workload)
		if err != nil || waiting == "" {
			return err
		}
		if time.Since(began) > settleTime || slices.ContainsFunc(pods.Pods, longBroken) {
			return errors.New(waiting)
		}
		return poll.NotYet(errors.New(waiting))
	})
	if err != nil {
		return fmt.Sprintf("the add-on %s is not ready: %v", workload, err)
	}
	return ""
}
