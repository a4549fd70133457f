package step

import (
	"context"
	"errors"
	"fmt"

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
	// Peers must be healthy before this one stops.
	Peers map[string]services.Component
}

// Describe implements [Step].
func (s Deploy) Describe() Description {
	action := "create"
	if s.Replaces {
		action = "replace"
	}
	return Description{s.Host, action, s.Component.Spec.Name, s.Reason, gateOf(s.Component)}
}

// Run implements [Step].
func (s Deploy) Run(ctx context.Context, env *Env, report Report) error {
	for peer, c := range s.Peers {
		if err := env.Probe(ctx, peer, c); err != nil {
			return fmt.Errorf("it is not safe to stop while %s on %s is unhealthy: %w\nmend that one first", c.Spec.Name, peer, err)
		}
	}
	engine := env.Hosts[s.Host].Docker
	if err := engine.Try(ctx, s.Files); err != nil {
		return err
	}
	var undone bool
	var formerOwner string
	err := engine.Replace(ctx, docker.Replacement{
		Spec: s.Component.Spec,
		Prepare: func(ctx context.Context) (err error) {
			if len(s.Component.Owns) > 0 {
				formerOwner, err = engine.Own(ctx, s.Component.Spec.User, s.Component.Owns)
			}
			return err
		},
		Gate: func(ctx context.Context) error { return env.gate(ctx, s.Host, s.Component, true, report) },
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
	case undone && s.Peers != nil && ctx.Err() == nil:
		// It was serving before, so do not leave until it is again.
		return errors.Join(err, env.gate(ctx, s.Host, s.Component, false, report))
	}
	return err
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
	return Description{s.Host, action, s.Component.Spec.Name, s.Reason, gateOf(s.Component)}
}

// Run implements [Step].
func (s Revive) Run(ctx context.Context, env *Env, report Report) error {
	if err := env.Hosts[s.Host].Docker.Start(ctx, s.Component.Spec.Name); err != nil {
		return err
	}
	return env.gate(ctx, s.Host, s.Component, false, report)
}

// Reload gives a running container new files without stopping it.
type Reload struct {
	Host      string
	Component services.Component
	Files     []docker.File
}

// Describe implements [Step].
func (s Reload) Describe() Description {
	return Description{s.Host, "reload", s.Component.Spec.Name, "changed: " + fileNames(s.Files), gateOf(s.Component)}
}

// Run implements [Step]. The kept files mark a reload that is still owed, should the run be cut off.
func (s Reload) Run(ctx context.Context, env *Env, report Report) error {
	engine, name := env.Hosts[s.Host].Docker, s.Component.Spec.Name
	if err := engine.Try(ctx, s.Files); err != nil {
		return err
	}
	err := engine.Signal(ctx, name, s.Component.Reload)
	if err == nil {
		err = env.gate(ctx, s.Host, s.Component, false, report)
	}
	if err == nil {
		return engine.Commit(ctx, s.Files)
	}
	ctx = context.WithoutCancel(ctx)
	return errors.Join(err, engine.Revert(ctx, s.Files), engine.Signal(ctx, name, s.Component.Reload))
}
