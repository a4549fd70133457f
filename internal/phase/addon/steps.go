package addon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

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
	return plan.Description{
		Action: "await", Subject: "new pods of " + s.Object.String(), Reason: s.Reason, Interruptible: true,
	}
}

// Run implements [plan.Step].
func (s AwaitRollout) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	return s.In(ctx, env.API, report)
}

// In waits for the workload in any cluster.
func (s AwaitRollout) In(ctx context.Context, api *kube.Client, report plan.Report) error {
	began, restarts := time.Now(), map[string]int32{}
	var last kube.Readiness
	err := poll.WhileAdvancing(ctx, s.Timeout, func(ctx context.Context, reached func(int)) error {
		waiting, pods, err := api.Rollout(ctx, s.Object)
		if reached(pods.Rolled); err != nil || waiting == "" {
			return poll.NotYet(err)
		}
		last = pods
		if pod := pods.Crashing(restarts); pod != nil {
			return api.CrashError(ctx, pod)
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

// Prune deletes an object that the file has dropped.
type Prune struct {
	Object templates.Ref
	UID    string
	NoWait bool // for its pods, since an edge node is offline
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
	NoWait  bool // since a host is down
}

// Describe implements [plan.Step].
func (s Release) Describe() plan.Description {
	return plan.Description{
		Action: s.Action, Subject: s.Chart.Ref().String(), Reason: s.Reason, Gate: "its workloads are ready",
	}
}

// Run implements [plan.Step]. The next chart may need this one's webhook.
func (s Release) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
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

// ClearPolicies takes kube-router's rules off a host where it has stopped. They would go on blocking.
type ClearPolicies struct{ Host string }

// Describe implements [plan.Step].
func (s ClearPolicies) Describe() plan.Description {
	return plan.Description{
		Host: s.Host, Action: "delete", Subject: "the firewall rules of NetworkPolicy", Destroys: true,
	}
}

// Run implements [plan.Step].
func (s ClearPolicies) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	return firewall.Clean(ctx, env.Hosts[s.Host].Docker, func(_, saved string) string {
		return firewall.UndoPolicies(saved)
	})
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

// Delete removes those of some objects that are there.
type Delete struct {
	Objects []templates.Ref
	Subject string // for them all; empty names them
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
