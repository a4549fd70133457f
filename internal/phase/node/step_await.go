package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/internal/probe"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

// readyTimeout leaves time for the nodes to pull the add-ons' images.
const readyTimeout = 10 * time.Minute

// AwaitReady waits until the nodes are Ready and cluster DNS is available.
type AwaitReady struct {
	Nodes  []string
	NoDNS  bool // cluster DNS is not installed, or not yet
	Reason string
}

// Describe implements [plan.Step].
func (s AwaitReady) Describe() plan.Description {
	if s.NoDNS {
		return plan.Description{Action: "await", Subject: "Ready nodes", Reason: s.Reason, Interruptible: true}
	}
	return plan.Description{
		Action: "await", Subject: "Ready nodes and cluster DNS", Reason: s.Reason, Interruptible: true,
	}
}

// Run implements [plan.Step].
func (s AwaitReady) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	return s.wait(ctx, env.API, report)
}

// readinessAPI is the part of the API client that [AwaitReady] uses.
type readinessAPI interface {
	Readiness(ctx context.Context, next ...templates.Object) (kube.Readiness, error)
	CrashError(ctx context.Context, pod *corev1.Pod) error
	WithWarnings(ctx context.Context, err error, pods []corev1.Pod) error
}

func (s AwaitReady) wait(ctx context.Context, api readinessAPI, report plan.Report) error {
	restarts := map[string]int32{}
	var last kube.Readiness
	err := poll.Until(ctx, readyTimeout, func(ctx context.Context) error {
		current, err := api.Readiness(ctx)
		if err != nil {
			return poll.NotYet(err)
		}
		last = current
		waiting := current.Waiting(s.Nodes, !s.NoDNS)
		if len(waiting) == 0 {
			return nil
		}
		if pod := current.Crashing(restarts); pod != nil {
			return api.CrashError(ctx, pod)
		}
		report(0, 0, waiting[0])
		return poll.NotYet(errors.New(strings.Join(waiting, "\n")))
	})
	if err != nil && ctx.Err() == nil {
		awaited := slices.DeleteFunc(last.Pods, func(pod corev1.Pod) bool {
			return !slices.Contains(s.Nodes, pod.Spec.NodeName)
		})
		return fmt.Errorf("%w\nsee `kubectl -n kube-system describe pods`, and `docker logs kubelet` on the host",
			api.WithWarnings(ctx, err, awaited))
	}
	return err
}

// AwaitKubelet waits until a node's status is that of the kubelet which has just started.
// Until then, the Ready condition may be the previous kubelet's.
type AwaitKubelet struct{ Host string }

// Describe implements [plan.Step].
func (s AwaitKubelet) Describe() plan.Description {
	return plan.Description{Host: s.Host, Action: "await", Subject: "the new kubelet's report", Interruptible: true}
}

// Run implements [plan.Step].
func (s AwaitKubelet) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	kubelet, err := env.Hosts[s.Host].Docker.Inspect(ctx, services.Kubelet)
	if err != nil {
		return err
	}
	return s.waitForReport(ctx, env.API, kubelet.Started)
}

func (s AwaitKubelet) waitForReport(ctx context.Context, api nodeAPI, started time.Time) error {
	return poll.Until(ctx, probe.GateTimeout, func(ctx context.Context) error {
		node, err := api.Node(ctx, s.Host)
		if err == nil && kube.Reported(node).Before(started.Truncate(time.Second)) {
			return poll.NotYet(fmt.Errorf("the kubelet has not reported to the API\nsee `slipway logs %s kubelet`",
				s.Host))
		}
		return err
	})
}
