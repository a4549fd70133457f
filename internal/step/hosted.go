package step

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/internal/hosting"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

// hostedTimeout leaves time for a cloud to make a load balancer, and for the host cluster to pull images.
const hostedTimeout = 10 * time.Minute

// Place applies an object in the host cluster.
type Place Apply

// Describe implements [Step].
func (s Place) Describe() Description { return Apply(s).Describe() }

// Run implements [Step].
func (s Place) Run(ctx context.Context, env *Env, _ Report) error {
	return env.Host.Apply(ctx, s.Object)
}

// Unplace deletes objects there.
type Unplace struct {
	Objects  []templates.Ref
	Reason   string
	Destroys bool
}

// Describe implements [Step].
func (s Unplace) Describe() Description {
	d := Delete{Objects: s.Objects, Reason: s.Reason}.Describe()
	d.Destroys = s.Destroys
	return d
}

// Run implements [Step].
func (s Unplace) Run(ctx context.Context, env *Env, report Report) error {
	return Delete{Objects: s.Objects}.Run(ctx, &Env{API: env.Host.Client}, report)
}

// AwaitAddress waits until the API's Service has one.
type AwaitAddress struct{}

// Describe implements [Step].
func (AwaitAddress) Describe() Description {
	return Description{Action: "await", Subject: "the Service's address", Reason: "the rest is planned once it is known"}
}

// Run implements [Step].
func (AwaitAddress) Run(ctx context.Context, env *Env, _ Report) error {
	return poll.Until(ctx, hostedTimeout, func(ctx context.Context) error {
		_, err := env.Host.Endpoint(ctx, services.Endpoint{})
		if errors.Is(err, hosting.ErrNoAddress) {
			return poll.NotYet(fmt.Errorf("%w\nif the host cluster has no load balancers, run `slipway remove --delete-volumes`, and set hosted.service_type to NodePort", err))
		}
		return err
	})
}

// AwaitHosted waits until a Deployment there has only new pods, and those are ready.
type AwaitHosted struct {
	Object templates.Ref
	Reason string
}

// Describe implements [Step].
func (s AwaitHosted) Describe() Description {
	return AwaitRollout{Object: s.Object, Reason: s.Reason}.Describe()
}

// Run implements [Step]. An old pod still uses the old keys while it stops.
func (s AwaitHosted) Run(ctx context.Context, env *Env, report Report) error {
	if err := (AwaitRollout{Object: s.Object, Timeout: hostedTimeout}).await(ctx, env.Host.Client, report); err != nil {
		return fmt.Errorf("%w\nany old pods go on serving; correct the cluster file or the host cluster, then run again", err)
	}
	const longerThanTheirGrace = time.Minute
	began := time.Now()
	return poll.Until(ctx, hostedTimeout, func(ctx context.Context) error {
		pods, err := env.Host.PodsOf(ctx, s.Object.Name)
		if time.Since(began) < longerThanTheirGrace && slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil && !kube.Ended(pod) }) {
			return poll.NotYet(errors.New("an old pod has not ended"))
		}
		return err
	})
}

// StopHosted deletes a workload there, and waits for its pods to end.
type StopHosted struct {
	Workload string
	Destroys bool // its data is in its pods
}

// Describe implements [Step].
func (s StopHosted) Describe() Description {
	return Description{Action: "stop", Subject: s.Workload, Destroys: s.Destroys}
}

// Run implements [Step].
func (s StopHosted) Run(ctx context.Context, env *Env, _ Report) error {
	return env.Host.Stop(ctx, s.Workload)
}

// Wipe empties a hosted member's volume, which may outlive its claim.
type Wipe struct{ Pod string }

// Describe implements [Step].
func (s Wipe) Describe() Description {
	return Description{Host: s.Pod, Action: "delete", Subject: "etcd's data and snapshots", Destroys: true}
}

// Run implements [Step].
func (s Wipe) Run(ctx context.Context, env *Env, _ Report) error {
	return env.Host.Wipe(ctx, s.Pod, true)
}
