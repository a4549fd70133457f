package component

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/phase/member"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/probe"
	"github.com/slipway-k8s/slipway/services"
)

// Deploy creates or replaces a component's container. If a replacement fails, the old container is started again.
type Deploy struct {
	Host      string
	Component services.Component
	Replaces  bool
	Files     []docker.File // to write first; they are put back with the old container
	Reason    string
	// Serving is set if the old container is healthy, so that stopping it costs something.
	Serving bool
	// OtherAPIServers, if any, are API servers of which one must be ready before this one stops.
	OtherAPIServers []string
	// ControllerManager is the one beside an API server, if there is one.
	ControllerManager *services.Component
	// OneWay forbids a rollback, since the new container may change the data permanently.
	OneWay bool

	WhileStopped func(context.Context) error // called while neither container runs
	BeforeProbe  func(context.Context) error // a part of the gate, before the probe
}

// Describe implements [plan.Step].
func (s Deploy) Describe() plan.Description {
	action := "create"
	if s.Replaces {
		action = "replace"
	}
	name := s.Component.Spec.Name
	return plan.Description{
		Host: s.Host, Action: action, Subject: name, Reason: s.Reason, Gate: DescribeGate(s.Component),
		InterruptsAPI: s.Replaces && (name == services.Etcd || name == services.APIServer),
	}
}

// Run implements [plan.Step].
func (s Deploy) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	if s.Component.Spec.Name != services.APIServer || !s.Replaces {
		return s.RunAlone(ctx, env, report)
	}
	engine := env.Hosts[s.Host].Docker
	old, err := engine.Inspect(ctx, services.APIServer)
	if err == nil {
		err = s.RunAlone(ctx, env, report)
	}
	// A client waits longer to watch again after each restart of its server, until some minutes pass with none.
	// A controller manager that waits a minute misses the nodes' heartbeats, and marks them all NotReady.
	if err != nil || old.Uptime >= 5*time.Minute {
		return err
	}
	handOver := func(context.Context) {}
	if s.ControllerManager != nil {
		handOver = prepareHandOver(ctx, env, s.Host, *s.ControllerManager)
	}
	if err := engine.Restart(ctx, services.ControllerManager); err != nil {
		return err
	}
	handOver(ctx)
	return nil
}

// RunAlone is Run, without the restart of the controller manager that may follow a new API server.
func (s Deploy) RunAlone(ctx context.Context, env *plan.Env, report plan.Report) error {
	if err := s.CheckSafeToStop(ctx, env); err != nil {
		return err
	}
	if s.Serving && services.WaitsToLead(s.Component.Spec.Name) {
		handOver := prepareHandOver(ctx, env, s.Host, s.Component)
		s.WhileStopped = func(ctx context.Context) error { handOver(ctx); return nil }
	}
	engine := env.Hosts[s.Host].Docker
	return s.deploy(ctx, engine, env.LastSnapshot, func(ctx context.Context, g gate) error {
		return g.pass(ctx, env, report)
	})
}

// containerEngine is the part of a host's Docker that [Deploy] and [Reload] change.
type containerEngine interface {
	CopyOut(ctx context.Context, container, path, to string) error
	Try(ctx context.Context, files []docker.File) error
	Commit(ctx context.Context, files []docker.File) error
	Revert(ctx context.Context, files []docker.File) error
	Replace(ctx context.Context, r docker.Replacement) error
	Own(ctx context.Context, owner string, folders []string) (formerOwner string, err error)
	Signal(ctx context.Context, container, signal string) error
}

// A passGate waits until a component passes a health gate.
type passGate func(context.Context, gate) error

func (s Deploy) deploy(ctx context.Context, engine containerEngine, lastSnapshot string, pass passGate) error {
	if err := copyBinary(ctx, engine, s.Component); err != nil {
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
			if s.WhileStopped != nil {
				return s.WhileStopped(ctx)
			}
			if len(s.Component.Owns) > 0 {
				formerOwner, err = engine.Own(ctx, s.Component.Spec.User, s.Component.Owns)
			}
			return err
		},
		Gate: func(ctx context.Context) error {
			return pass(ctx, gate{
				host: s.Host, component: s.Component, beforeProbe: s.BeforeProbe,
				isNew: true, allowedExits: s.allowedExits(), checkCertificates: true,
			})
		},
		Undo: func(ctx context.Context) error {
			undone = true
			if formerOwner != "" {
				if _, err := engine.Own(ctx, formerOwner, s.Component.Owns); err != nil {
					return err
				}
			}
			return engine.Revert(ctx, s.Component.Files)
		},
	})
	switch {
	case err == nil && s.Replaces:
		return engine.Commit(ctx, s.Component.ProvenFiles())
	case errors.Is(err, docker.ErrNoWayBack):
		return fmt.Errorf("%w, since etcd's new version may have changed its data; "+
			"to go back, run `slipway etcd snapshot-restore --name %s`",
			err, cmp.Or(lastSnapshot, "before-upgrade-TIME"))
	case undone && s.Serving && ctx.Err() == nil:
		// The old container was serving before, so wait until it serves again.
		return errors.Join(err, pass(ctx, gate{host: s.Host, component: s.Component}))
	}
	return err
}

// allowedExits allows for API servers that start together on an empty etcd. In Kubernetes 1.33, and beside it with
// some feature gates, they race to set up each of up to two ranges of Service addresses, and the loser exits.
func (s Deploy) allowedExits() int {
	if s.Component.Spec.Name == services.APIServer && !s.Replaces {
		return 2
	}
	return 0
}

// CheckSafeToStop checks, now and not when the plan was made, that the cluster can do without this container.
func (s Deploy) CheckSafeToStop(ctx context.Context, env *plan.Env) error {
	if len(s.OtherAPIServers) > 0 {
		return probe.AnyAPIServer(ctx, env, s.OtherAPIServers)
	}
	if !s.Serving || s.Component.Spec.Name != services.Etcd {
		return nil
	}
	return member.PrepareToStop(ctx, env.Etcd, s.Host)
}

func copyBinary(ctx context.Context, engine containerEngine, c services.Component) error {
	if c.CopiedBinary == nil {
		return nil
	}
	return engine.CopyOut(ctx, c.CopiedBinary.Container, c.CopiedBinary.Path, c.CopiedBinary.To)
}
