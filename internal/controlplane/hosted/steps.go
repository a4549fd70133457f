package hosted

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/internal/hosting"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/phase/addon"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

// hostedTimeout leaves time for a cloud to make a load balancer, and for the host cluster to pull images.
const hostedTimeout = 10 * time.Minute

// Apply applies an object in the host cluster.
type Apply addon.Apply

// Describe implements [plan.Step].
func (s Apply) Describe() plan.Description { return addon.Apply(s).Describe() }

// InHostCluster returns the object, for a review of the plan.
func (s Apply) InHostCluster() templates.Object { return s.Object }

// Run implements [plan.Step].
func (s Apply) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	return hostCluster(env).Apply(ctx, s.Object)
}

// Delete deletes objects in the host cluster.
type Delete struct {
	Objects  []templates.Ref
	Reason   string
	Destroys bool
}

// Describe implements [plan.Step].
func (s Delete) Describe() plan.Description {
	d := addon.Delete{Objects: s.Objects, Reason: s.Reason}.Describe()
	d.Destroys, d.Effect = s.Destroys, plan.Destroy
	return d
}

// Run implements [plan.Step].
func (s Delete) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	return addon.Delete{Objects: s.Objects}.Run(ctx, &plan.Env{API: hostCluster(env).Client}, report)
}

// AwaitAddress waits until the API's Service has an address.
type AwaitAddress struct{}

// Describe implements [plan.Step].
func (AwaitAddress) Describe() plan.Description {
	return plan.Description{
		Action: "await", Subject: "the Service's address", Reason: "the rest is planned once the address is known",
		Interruptible: true,
	}
}

// Run implements [plan.Step].
func (AwaitAddress) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	return poll.Until(ctx, hostedTimeout, func(ctx context.Context) error {
		_, err := hostCluster(env).Endpoint(ctx, services.Endpoint{})
		if errors.Is(err, hosting.ErrNoAddress) {
			return poll.NotYet(fmt.Errorf("%w\nif the host cluster has no load balancers, "+
				"run `slipway remove --delete-volumes`, and set hosted.service_type to NodePort", err))
		}
		return err
	})
}

// AwaitRollout waits until a Deployment in the host cluster has only new pods, and the new pods are ready.
type AwaitRollout struct {
	Object templates.Ref
	Reason string
}

// Describe implements [plan.Step].
func (s AwaitRollout) Describe() plan.Description {
	d := addon.AwaitRollout{Object: s.Object, Reason: s.Reason}.Describe()
	d.InterruptsAPI = s.Object.Name == services.APIServer
	return d
}

// Run implements [plan.Step]. An old pod still uses the old keys while it stops.
func (s AwaitRollout) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	rollout := addon.AwaitRollout{Object: s.Object, Timeout: hostedTimeout}
	if err := rollout.In(ctx, hostCluster(env).Client, report); err != nil {
		return fmt.Errorf("%w\nany old pods keep serving; fix cluster.yml or the host cluster, then run again", err)
	}
	const terminationTimeout = time.Minute // longer than the pods' grace period
	terminating := func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil && !kube.Ended(pod) }
	began := time.Now()
	return poll.Until(ctx, hostedTimeout, func(ctx context.Context) error {
		pods, err := hostCluster(env).PodsOf(ctx, s.Object.Name)
		if time.Since(began) < terminationTimeout && slices.ContainsFunc(pods, terminating) {
			return poll.NotYet(errors.New("an old pod is still terminating"))
		}
		return err
	})
}

// StopWorkload deletes a workload in the host cluster, and waits for its pods to end.
type StopWorkload struct {
	Workload string
	Destroys bool // its data is in its pods
}

// Describe implements [plan.Step].
func (s StopWorkload) Describe() plan.Description {
	return plan.Description{Action: "stop", Subject: s.Workload, Destroys: s.Destroys}
}

// Run implements [plan.Step].
func (s StopWorkload) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	return hostCluster(env).Stop(ctx, s.Workload)
}

// WipeVolume empties a hosted member's volume, which may outlive its claim.
type WipeVolume struct{ Pod string }

// Describe implements [plan.Step].
func (s WipeVolume) Describe() plan.Description {
	return plan.Description{Host: s.Pod, Action: "delete", Subject: "etcd's data and snapshots", Destroys: true}
}

// Run implements [plan.Step].
func (s WipeVolume) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	return hostCluster(env).Wipe(ctx, s.Pod, true)
}
