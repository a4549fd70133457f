package tunnel

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/phase/component"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/internal/probe"
	"github.com/slipway-k8s/slipway/services"
)

const (
	// patience is how long a node waits for the run to come back, before the node undoes a change.
	patience = 90 * time.Second
	// guardTimeout leaves the node the time to undo the change, and to connect again.
	guardTimeout = patience + 2*time.Minute
)

// GuardedDeploy replaces a container that carries the run's own connection to an edge node.
type GuardedDeploy struct {
	component.Deploy
	DockerSocket string
}

// Describe implements [plan.Step].
func (s GuardedDeploy) Describe() plan.Description {
	d := s.Deploy.Describe()
	d.Gate = "the tunnel is back, or else the node undoes the change"
	return d
}

// guardedEngine is the part of a host's Docker that [GuardedDeploy] uses.
type guardedEngine interface {
	Inspect(ctx context.Context, name string) (docker.Status, error)
	BeginGuarded(context.Context, docker.GuardedReplacement) (id string, err error)
	Proceed(ctx context.Context, id string) (docker.GuardStatus, error)
	Decide(context.Context, docker.Verdict) (docker.GuardStatus, error)
}

// Run implements [plan.Step].
func (s GuardedDeploy) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	healthy := func(ctx context.Context) error { return probe.Component(ctx, env, s.Host, s.Component) }
	return s.deploy(ctx, env.Hosts[s.Host].Docker, healthy, report)
}

func (s GuardedDeploy) deploy(
	ctx context.Context, engine guardedEngine, healthy func(context.Context) error, report plan.Report,
) error {
	if err := awaitNoGuard(ctx, engine); err != nil {
		return err
	}
	r := docker.GuardedReplacement{
		Spec: s.Component.Spec, Files: s.Files, Dialer: services.TunnelAgent, Socket: s.DockerSocket, Patience: patience,
	}
	for _, f := range s.Component.Files {
		r.Paths = append(r.Paths, f.Path)
	}
	id, err := engine.BeginGuarded(ctx, r)
	if err != nil {
		return fmt.Errorf("%w\nthe old container still runs, and the node puts its files back by itself", err)
	}
	report(0, 0, "waiting for the tunnel")
	status, err := awaitVerdict(ctx, engine, id, healthy)
	name := r.Spec.Name
	switch {
	case err != nil:
		return fmt.Errorf("%w\nunless it had the word to keep the new %s, the node puts the old one back by itself; "+
			"run the command again when `slipway status` shows the node", err, name)
	case status.Verdict == docker.Undo:
		return fmt.Errorf("the tunnel did not come back with the new %s, so the node rolled it back; its log ends:\n%s\n"+
			"check system_images and konnectivity in cluster.yml, and the control-plane nodes' addresses", name, status.Log)
	}
	return nil
}

// awaitNoGuard waits for the guard of an earlier step, or of a run that was killed.
func awaitNoGuard(ctx context.Context, engine guardedEngine) error {
	return poll.Until(ctx, guardTimeout, func(ctx context.Context) error {
		guard, err := engine.Inspect(ctx, docker.GuardName)
		if err == nil && guard.Exists {
			err = errors.New("an earlier change to the tunnel has not ended\n" +
				"see `docker logs " + docker.GuardName + "` on the host")
		}
		return poll.NotYet(err)
	})
}

// awaitVerdict lets the node make the change, says to keep it once it works, and waits until the node is done.
// Any call may fail meanwhile, since the connection is cut.
func awaitVerdict(
	ctx context.Context, engine guardedEngine, id string, healthy func(context.Context) error,
) (status docker.GuardStatus, err error) {
	err = poll.Until(ctx, guardTimeout, func(ctx context.Context) (err error) {
		status, err = engine.Proceed(ctx, id)
		if err == nil && status.Swapped && status.Verdict == "" {
			if err := healthy(ctx); err != nil {
				return poll.NotYet(err)
			}
			status, err = engine.Decide(ctx, docker.Keep)
		}
		if err == nil && !status.Done {
			err = errors.New("the node has not finished the change")
		}
		return poll.NotYet(err)
	})
	return status, err
}
