package step

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/templates"
)

// readyTimeout leaves time for the nodes to pull the add-ons' images.
const readyTimeout = 10 * time.Minute

// Apply creates or updates an object through the API.
type Apply struct {
	Object templates.Object
	Reason string
}

// Describe implements [Step].
func (s Apply) Describe() Description {
	return Description{Action: "apply", Subject: s.Object.String(), Reason: s.Reason}
}

// Run implements [Step].
func (s Apply) Run(ctx context.Context, env *Env, _ Report) error {
	return env.API.Apply(ctx, s.Object)
}

// Mark reconciles a node's labels and taints.
type Mark struct {
	Host   string
	Marks  kube.Marks
	Reason string
}

// Describe implements [Step].
func (s Mark) Describe() Description {
	return Description{Host: s.Host, Action: "update", Subject: "labels and taints", Reason: s.Reason}
}

// Run implements [Step].
func (s Mark) Run(ctx context.Context, env *Env, _ Report) error {
	return env.API.Mark(ctx, s.Host, s.Marks)
}

// AwaitReady waits until the nodes are Ready and cluster DNS is available.
type AwaitReady struct {
	Nodes  []string
	NoDNS  bool // it is not there, or not yet
	Reason string
}

// Describe implements [Step].
func (s AwaitReady) Describe() Description {
	if s.NoDNS {
		return Description{Action: "await", Subject: "Ready nodes", Reason: s.Reason}
	}
	return Description{Action: "await", Subject: "Ready nodes and cluster DNS", Reason: s.Reason}
}

// Run implements [Step].
func (s AwaitReady) Run(ctx context.Context, env *Env, report Report) error {
	restarts := map[string]int32{}
	var last kube.Snapshot
	err := poll.Until(ctx, readyTimeout, func(ctx context.Context) error {
		snapshot, err := env.API.Snapshot(ctx)
		if err != nil {
			return poll.NotYet(err)
		}
		last = snapshot
		waiting := snapshot.Waiting(s.Nodes, !s.NoDNS)
		if len(waiting) == 0 {
			return nil
		}
		if pod := snapshot.Crashing(restarts); pod != nil {
			return crashing(ctx, env.API, pod)
		}
		report(0, 0, waiting[0])
		return poll.NotYet(errors.New(strings.Join(waiting, "\n")))
	})
	if err != nil && ctx.Err() == nil {
		awaited := slices.DeleteFunc(last.Pods, func(pod corev1.Pod) bool { return !slices.Contains(s.Nodes, pod.Spec.NodeName) })
		return fmt.Errorf("%w\nsee `kubectl -n kube-system describe pods`, and `docker logs kubelet` on the host", env.API.WithWarnings(ctx, err, awaited))
	}
	return err
}
