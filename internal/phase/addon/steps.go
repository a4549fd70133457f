package addon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/internal/firewall"
	"github.com/slipway-k8s/slipway/internal/helm"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/templates"
)

// AwaitRollout waits until each of a workload's pods is of its newest template, and available.
type AwaitRollout struct {
	Object  templates.Ref
	Timeout time.Duration
	Reason  string
}

// Describe implements [plan.Step].
func (s AwaitRollout) Describe() plan.Description {
	subject := s.Object.String()
	if kube.Rolls(s.Object) {
		subject = "the pods of " + subject
	}
	return plan.Description{Action: "await", Subject: subject, Reason: s.Reason, Interruptible: true}
}

// Run implements [plan.Step].
func (s AwaitRollout) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	return s.In(ctx, env.API, report)
}

// In waits for the workload in any cluster.
func (s AwaitRollout) In(ctx context.Context, api *kube.Client, report plan.Report) error {
	return s.wait(ctx, api, report)
}

// rolloutAPI is the part of the API client that [AwaitRollout] uses.
type rolloutAPI interface {
	Rollout(ctx context.Context, r templates.Ref) (waiting string, pods kube.Readiness, err error)
	CrashError(ctx context.Context, pod *corev1.Pod) error
	WithWarnings(ctx context.Context, err error, pods []corev1.Pod) error
}

// imageGrace leaves time for a pod of the previous template, whose image may be the wrong one, to be replaced.
const imageGrace = 20 * time.Second

func (s AwaitRollout) wait(ctx context.Context, api rolloutAPI, report plan.Report) error {
	began, restarts := time.Now(), map[string]int32{}
	var last kube.Readiness
	err := poll.WhileAdvancing(ctx, s.Timeout, func(ctx context.Context, reached func(int)) error {
		waiting, pods, err := api.Rollout(ctx, s.Object)
		reached(pods.Rolled)
		if err != nil || waiting == "" {
			return poll.NotYet(err)
		}
		last = pods
		if pod := pods.Crashing(restarts); pod != nil {
			return api.CrashError(ctx, pod)
		}
		report(0, 0, waiting)
		if missing := pods.MissingImage(); missing != "" && time.Since(began) > imageGrace {
			return errors.New(missing)
		}
		return poll.NotYet(errors.New(waiting))
	})
	return api.WithWarnings(ctx, err, last.Pods)
}

// Prune deletes an object that was removed from cluster.yml.
type Prune struct {
	Object templates.Ref
	UID    string
	NoWait bool // do not wait for the object's pods, since an edge node is offline
}

// Describe implements [plan.Step].
func (s Prune) Describe() plan.Description {
	return plan.Description{
		Action: "delete", Subject: s.Object.String(), Reason: "it was removed from cluster.yml", Destroys: true,
	}
}

// Run implements [plan.Step].
func (s Prune) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	return env.API.Delete(ctx, s.Object, s.UID, !s.NoWait)
}

// Release installs or upgrades a chart, and waits for its workloads.
type Release struct {
	Chart   helm.Chart
	Action  string
	Reason  string
	Timeout time.Duration
	NoWait  bool // do not wait for the workloads, since a host is down
}

// Describe implements [plan.Step].
func (s Release) Describe() plan.Description {
	return plan.Description{
		Action: s.Action, Subject: s.Chart.Ref().String(), Reason: s.Reason, Gate: "its workloads are ready",
	}
}

// Run implements [plan.Step]. The next chart may need this chart's webhook.
func (s Release) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	objects, err := helm.Client{REST: env.API.REST()}.Deploy(ctx, s.Chart, s.Timeout)
	if err != nil || s.NoWait {
		return err
	}
	for _, o := range Select(objects, kube.Rolls) {
		if err := (AwaitRollout{Object: o.Ref, Timeout: s.Timeout}).Run(ctx, env, report); err != nil {
			return fmt.Errorf("%s: %w", o, err)
		}
	}
	return nil
}

// Uninstall removes a Helm release that was removed from cluster.yml.
type Uninstall struct {
	Release helm.Release
	Timeout time.Duration
}

// Describe implements [plan.Step].
func (s Uninstall) Describe() plan.Description {
	return plan.Description{
		Action: "uninstall", Subject: s.Release.String(), Reason: "it was removed from cluster.yml", Destroys: true,
	}
}

// Run implements [plan.Step].
func (s Uninstall) Run(_ context.Context, env *plan.Env, _ plan.Report) error {
	return helm.Client{REST: env.API.REST()}.Uninstall(s.Release, s.Timeout)
}

// ClearPolicies removes kube-router's rules from a host where it has stopped. The rules would keep blocking traffic.
type ClearPolicies struct{ Host string }

// Describe implements [plan.Step].
func (s ClearPolicies) Describe() plan.Description {
	return plan.Description{
		Host: s.Host, Action: "delete", Subject: "the firewall rules of NetworkPolicy", Destroys: true,
	}
}

// Run implements [plan.Step].
func (s ClearPolicies) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	return firewall.CleanPolicies(ctx, env.Hosts[s.Host].Docker)
}

// Apply creates or updates an object through the API.
type Apply struct {
	Object templates.Object
	Reason string
}

// Describe implements [plan.Step].
func (s Apply) Describe() plan.Description {
	return plan.Description{Action: "apply", Subject: s.Object.String(), Reason: s.Reason}
}

// Run implements [plan.Step].
func (s Apply) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	return env.API.Apply(ctx, s.Object)
}

// Delete deletes some objects, if they exist.
type Delete struct {
	Objects []templates.Ref
	Subject string // describes all the objects; if it is empty, the plan lists their names
	Reason  string
}

// Describe implements [plan.Step].
func (s Delete) Describe() plan.Description {
	names := make([]string, len(s.Objects))
	for i, o := range s.Objects {
		names[i] = o.String()
	}
	return plan.Description{
		Action: "delete", Subject: cmp.Or(s.Subject, strings.Join(names, ", ")), Reason: s.Reason, Destroys: true,
	}
}

// Run implements [plan.Step].
func (s Delete) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	for _, o := range s.Objects {
		if err := env.API.Remove(ctx, o, false); err != nil {
			return err
		}
	}
	return nil
}
