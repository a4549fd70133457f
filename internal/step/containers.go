package step

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/services"
)

// Deploy creates a component's container, or replaces the one that is there and goes back to it if the new one fails.
type Deploy struct {
	Host      string
	Component services.Component
	Replaces  bool
	Files     []docker.File // to write first; they are put back with the old container
	Reason    string
	// Serving is set if the old container is healthy, so that stopping it costs something.
	Serving bool
	// Heirs, if any, are API servers of which one must be ready before this one stops.
	Heirs []string
	// OneWay forbids the way back, since the new container may change the data for good.
	OneWay bool

	between func(context.Context) error // called while neither container runs
	first   func(context.Context) error // a part of the gate, before the probe
}

// Describe implements [Step].
func (s Deploy) Describe() Description {
	action := "create"
	if s.Replaces {
		action = "replace"
	}
	return Description{Host: s.Host, Action: action, Subject: s.Component.Spec.Name, Reason: s.Reason, Gate: gateOf(s.Component)}
}

// Run implements [Step].
func (s Deploy) Run(ctx context.Context, env *Env, report Report) error {
	if s.Component.Spec.Name != services.APIServer || !s.Replaces {
		return s.run(ctx, env, report)
	}
	engine := env.Hosts[s.Host].Docker
	old, err := engine.Inspect(ctx, services.APIServer)
	if err == nil {
		err = s.run(ctx, env, report)
	}
	// A client waits longer to watch again after each restart of its server, until some minutes pass with none.
	// A controller manager that waits a minute misses the nodes' heartbeats, and marks them all NotReady.
	if err == nil && old.Uptime < 5*time.Minute {
		return engine.Restart(ctx, services.ControllerManager)
	}
	return err
}

func (s Deploy) run(ctx context.Context, env *Env, report Report) error {
	if err := s.makeWay(ctx, env); err != nil {
		return err
	}
	engine := env.Hosts[s.Host].Docker
	if err := borrow(ctx, engine, s.Component); err != nil {
		return err
	}
	if err := engine.Try(ctx, s.Files); err != nil {
		return err
	}
	var undone bool
	var formerOwner string
	err := engine.Replace(ctx, docker.Replacement{
		Spec: s.Component.Spec, OneWay: s.OneWay,
		Prepare: func(ctx context.Context) (err error) {
			if s.between != nil {
				return s.between(ctx)
			}
			if len(s.Component.Owns) > 0 {
				formerOwner, err = engine.Own(ctx, s.Component.Spec.User, s.Component.Owns)
			}
			return err
		},
		Gate: func(ctx context.Context) error {
			return gate{host: s.Host, component: s.Component, fresh: true, spare: s.spareExits(), exact: true, first: s.first}.pass(ctx, env, report)
		},
		Undo: func(ctx context.Context) error {
			if undone = true; formerOwner != "" {
				if _, err := engine.Own(ctx, formerOwner, s.Component.Owns); err != nil {
					return err
				}
			}
			return engine.Revert(ctx, s.Component.Files)
		},
	})
	switch {
	case err == nil && s.Replaces:
		return engine.Commit(ctx, s.Component.Files)
	case errors.Is(err, docker.ErrNoWayBack):
		return fmt.Errorf("%w, since etcd's new version may have changed its data; "+
			"the way back is `slipway etcd snapshot-restore --name %s`", err, cmp.Or(env.LastSnapshot, "before-upgrade-TIME"))
	case undone && s.Serving && ctx.Err() == nil:
		// It was serving before, so do not leave until it is again.
		return errors.Join(err, gate{host: s.Host, component: s.Component}.pass(ctx, env, report))
	}
	return err
}

// spareExits allows for API servers that start together on an empty etcd. In Kubernetes 1.33, and beside it with
// some feature gates, they race to set up each of up to two ranges of Service addresses, and one that loses exits.
func (s Deploy) spareExits() int {
	if s.Component.Spec.Name == services.APIServer && !s.Replaces {
		return 2
	}
	return 0
}

// makeWay checks, now and not when the plan was made, that the cluster can do without this container.
func (s Deploy) makeWay(ctx context.Context, env *Env) error {
	if len(s.Heirs) > 0 {
		return env.anyAPIServer(ctx, s.Heirs)
	}
	if !s.Serving || s.Component.Spec.Name != services.Etcd {
		return nil
	}
	return env.spareMember(ctx, s.Host)
}

func borrow(ctx context.Context, engine *docker.Engine, c services.Component) error {
	if c.Loan == nil {
		return nil
	}
	return engine.CopyOut(ctx, c.Loan.Container, c.Loan.Path, c.Loan.To)
}

// Revive waits for a container that is as it should be but not healthy, and starts it if it has stopped.
type Revive struct {
	Host      string
	Component services.Component
	Stopped   bool
	Reason    string
}

// Describe implements [Step].
func (s Revive) Describe() Description {
	action := "await"
	if s.Stopped {
		action = "start"
	}
	return Description{Host: s.Host, Action: action, Subject: s.Component.Spec.Name, Reason: s.Reason, Gate: gateOf(s.Component)}
}

// Run implements [Step].
func (s Revive) Run(ctx context.Context, env *Env, report Report) error {
	if err := borrow(ctx, env.Hosts[s.Host].Docker, s.Component); err != nil {
		return err
	}
	if err := env.Hosts[s.Host].Docker.Start(ctx, s.Component.Spec.Name); err != nil {
		return err
	}
	return gate{host: s.Host, component: s.Component}.pass(ctx, env, report)
}

// Reload gives a running container new files without stopping it.
type Reload struct {
	Host      string
	Component services.Component
	Files     []docker.File
}

// Describe implements [Step].
func (s Reload) Describe() Description {
	return Description{Host: s.Host, Action: "reload", Subject: s.Component.Spec.Name, Reason: "changed: " + FileNames(s.Files), Gate: gateOf(s.Component)}
}

// Run implements [Step]. The kept files mark a reload that is still owed, should the run be cut off.
func (s Reload) Run(ctx context.Context, env *Env, report Report) error {
	engine := env.Hosts[s.Host].Docker
	signal := func(ctx context.Context) error {
		if s.Component.Reload == "" {
			return nil
		}
		return engine.Signal(ctx, s.Component.Spec.Name, s.Component.Reload)
	}
	if err := engine.Try(ctx, s.Files); err != nil {
		return err
	}
	err := signal(ctx)
	if err == nil {
		err = gate{host: s.Host, component: s.Component, exact: true}.pass(ctx, env, report)
	}
	if err == nil {
		return engine.Commit(ctx, s.Files)
	}
	ctx = context.WithoutCancel(ctx)
	return errors.Join(err, engine.Revert(ctx, s.Files), signal(ctx))
}
