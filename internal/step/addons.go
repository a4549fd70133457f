package step

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/internal/firewall"
	"github.com/slipway-k8s/slipway/internal/helm"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/templates"
)

// AwaitRollout waits until each of a workload's pods is of its newest template, and available.
type AwaitRollout struct {
	Object  templates.Ref
	Timeout time.Duration
	Reason  string
}

// Describe implements [Step].
func (s AwaitRollout) Describe() Description {
	return Description{Action: "await", Subject: "new pods of " + s.Object.String(), Reason: s.Reason}
}

// Run implements [Step].
func (s AwaitRollout) Run(ctx context.Context, env *Env, report Report) error {
	return s.await(ctx, env.API, report)
}

func (s AwaitRollout) await(ctx context.Context, api *kube.Client, report Report) error {
	began, restarts := time.Now(), map[string]int32{}
	var last kube.Snapshot
	err := poll.WhileAdvancing(ctx, s.Timeout, func(ctx context.Context, reached func(int)) error {
		waiting, pods, err := api.Rollout(ctx, s.Object)
		if reached(pods.Rolled); err != nil || waiting == "" {
			return poll.NotYet(err)
		}
		last = pods
		if pod := pods.Crashing(restarts); pod != nil {
			return crashing(ctx, api, pod)
		}
		report(0, 0, waiting)
		// The wait leaves time for a pod of the template before this one to be replaced.
		if regexp.MustCompile(`InvalidImageName|(ImagePull).*not found`).MatchString(waiting) && time.Since(began) > 20*time.Second {
			return errors.New(waiting)
		}
		return poll.NotYet(errors.New(waiting))
	})
	return api.WithWarnings(ctx, err, last.Pods)
}

func crashing(ctx context.Context, api *kube.Client, pod *corev1.Pod) error {
	return fmt.Errorf("the pod %s/%s on %s keeps exiting; its log ends:\n%s", pod.Namespace, pod.Name, pod.Spec.NodeName, api.LastWords(ctx, pod))
}

// Prune deletes an object that the file has dropped.
type Prune struct {
	Object templates.Ref
	UID    string
	NoWait bool // for its pods, since an edge node is offline
}

// Describe implements [Step].
func (s Prune) Describe() Description {
	return Description{Action: "delete", Subject: s.Object.String(), Reason: "the file has dropped it", Destroys: true}
}

// Run implements [Step].
func (s Prune) Run(ctx context.Context, env *Env, _ Report) error {
	return env.API.Delete(ctx, s.Object, s.UID, !s.NoWait)
}

// Release installs or upgrades a chart, and waits for its workloads.
type Release struct {
	Chart   helm.Chart
	Action  string
	Reason  string
	Timeout time.Duration
	NoWait  bool // since a host is down
}

// Describe implements [Step].
func (s Release) Describe() Description {
	return Description{Action: s.Action, Subject: s.Chart.Ref().String(), Reason: s.Reason, Gate: "its workloads are ready"}
}

// Run implements [Step]. The next chart may need this one's webhook.
func (s Release) Run(ctx context.Context, env *Env, report Report) error {
	objects, err := helm.Client{REST: env.API.REST()}.Deploy(ctx, s.Chart, s.Timeout)
	for _, o := range objects {
		if err == nil && !s.NoWait && kube.Rolls(o.Ref) {
			if err := (AwaitRollout{Object: o.Ref, Timeout: s.Timeout}).Run(ctx, env, report); err != nil {
				return fmt.Errorf("%s: %w", o, err)
			}
		}
	}
	return err
}

// Uninstall removes a release that the file has dropped.
type Uninstall struct {
	Release helm.Release
	Timeout time.Duration
}

// Describe implements [Step].
func (s Uninstall) Describe() Description {
	return Description{Action: "uninstall", Subject: s.Release.String(), Reason: "the file has dropped it", Destroys: true}
}

// Run implements [Step].
func (s Uninstall) Run(_ context.Context, env *Env, _ Report) error {
	return helm.Client{REST: env.API.REST()}.Uninstall(s.Release, s.Timeout)
}

// ClearPolicies takes kube-router's rules off a host where it has stopped. They would go on blocking.
type ClearPolicies struct{ Host string }

// Describe implements [Step].
func (s ClearPolicies) Describe() Description {
	return Description{Host: s.Host, Action: "delete", Subject: "the firewall rules of NetworkPolicy", Destroys: true}
}

// Run implements [Step].
func (s ClearPolicies) Run(ctx context.Context, env *Env, _ Report) error {
	return cleanFirewall(ctx, env.Hosts[s.Host].Docker, func(_, saved string) string { return firewall.UndoPolicies(saved) })
}
