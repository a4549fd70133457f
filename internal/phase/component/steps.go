package component

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/phase/persist"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/probe"
	"github.com/slipway-k8s/slipway/services"
)

// Start waits for a container that is up to date but not healthy, and starts it if it has stopped.
type Start struct {
	Host      string
	Component services.Component
	Stopped   bool
	Reason    string
}

// Describe implements [plan.Step].
func (s Start) Describe() plan.Description {
	d := plan.Description{
		Host: s.Host, Action: "await", Subject: s.Component.Spec.Name, Reason: s.Reason,
		Gate: DescribeGate(s.Component), Interruptible: !s.Stopped,
	}
	if s.Stopped {
		d.Action, d.Effect = "start", plan.Change
	}
	return d
}

// Run implements [plan.Step].
func (s Start) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	if err := copyBinary(ctx, env.Hosts[s.Host].Docker, s.Component); err != nil {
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

// Describe implements [plan.Step].
func (s Reload) Describe() plan.Description {
	return plan.Description{
		Host: s.Host, Action: "reload", Subject: s.Component.Spec.Name,
		Reason: "changed: " + persist.FileNames(s.Files), Gate: DescribeGate(s.Component),
	}
}

// Run implements [plan.Step]. If the run is interrupted, the files' old copies tell the next run to reload.
func (s Reload) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	pass := func(ctx context.Context, g gate) error { return g.pass(ctx, env, report) }
	return s.reload(ctx, env.Hosts[s.Host].Docker, pass)
}

func (s Reload) reload(ctx context.Context, engine containerEngine, pass passGate) error {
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
		err = pass(ctx, gate{host: s.Host, component: s.Component, checkCertificates: true})
	}
	if err == nil {
		return engine.Commit(ctx, s.Files)
	}
	ctx = context.WithoutCancel(ctx)
	return errors.Join(err, engine.Revert(ctx, s.Files), signal(ctx))
}

// InstallPlugins copies the CNI plugins from their image to a host.
type InstallPlugins struct {
	Host    string
	Plugins services.Plugins
}

// Describe implements [plan.Step].
func (s InstallPlugins) Describe() plan.Description {
	return plan.Description{Host: s.Host, Action: "install", Subject: "the CNI plugins", Effect: plan.Add}
}

// Run implements [plan.Step].
func (s InstallPlugins) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	engine := env.Hosts[s.Host].Docker
	if err := engine.RunOnce(ctx, s.Plugins.Installer); err != nil {
		return err
	}
	return engine.Put(ctx, []docker.File{s.Plugins.Receipt})
}

// RemoveContainers stops and removes containers that a host has no use for any more.
type RemoveContainers struct {
	Host   string
	Names  []string
	Reason string
	// OtherAPIServers, if any, are API servers of which one must be ready first.
	OtherAPIServers []string
}

// Describe implements [plan.Step].
func (s RemoveContainers) Describe() plan.Description {
	return plan.Description{
		Host: s.Host, Action: "stop", Subject: strings.Join(s.Names, ", "), Reason: s.Reason, Effect: plan.Destroy,
	}
}

// Run implements [plan.Step].
func (s RemoveContainers) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	if len(s.OtherAPIServers) > 0 {
		if err := probe.AnyAPIServer(ctx, env, s.OtherAPIServers); err != nil {
			return err
		}
	}
	for _, name := range s.Names {
		if err := env.Hosts[s.Host].Docker.StopAndRemove(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// AwaitLeader waits until a controller manager with new flags has led for a while.
// Most mistakes in the flags show only once it is the leader.
type AwaitLeader struct{ Host string }

// Describe implements [plan.Step].
func (AwaitLeader) Describe() plan.Description {
	return plan.Description{Action: "await", Subject: "a leader among the controller managers", Interruptible: true}
}

// Run implements [plan.Step].
func (s AwaitLeader) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	err := env.API.AwaitControllers(ctx)
	if err == nil || ctx.Err() != nil {
		return err
	}
	log := env.Hosts[s.Host].Docker.LogTail(ctx, services.ControllerManager)
	return fmt.Errorf("%w; its log on %s ends:\n%s\n"+
		"check services.kube-controller in cluster.yml, then run the command again", err, s.Host, log)
}
