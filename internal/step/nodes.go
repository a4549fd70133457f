package step

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/services"
)

// Cordon keeps new pods off a node that is to be removed.
type Cordon struct{ Host string }

// Describe implements [Step].
func (s Cordon) Describe() Description {
	return Description{Host: s.Host, Action: "cordon", Subject: "the node"}
}

// Run implements [Step].
func (s Cordon) Run(ctx context.Context, env *Env, _ Report) error {
	return env.API.Cordon(ctx, s.Host)
}

// Drain evicts the pods of a node that is to be removed.
type Drain struct {
	Host  string
	Input config.DrainInput
}

// Describe implements [Step].
func (s Drain) Describe() Description {
	return Description{Host: s.Host, Action: "drain", Subject: "the node"}
}

// Run implements [Step]. A node that is not Ready would never confirm that its pods have ended.
func (s Drain) Run(ctx context.Context, env *Env, report Report) error {
	node, err := env.API.Node(ctx, s.Host)
	if err != nil || kube.NotReady(node) != "" {
		return err
	}
	if err := env.API.AwaitControllers(ctx); err != nil {
		return err
	}
	return env.API.Drain(ctx, s.Host, s.Input, func(note string) { report(0, 0, note) })
}

// RollNode replaces a node's runtime and kubelet, and returns once the node is back in service.
type RollNode struct {
	Host    string
	Deploys []Deploy
	Drain   *config.DrainInput // nil leaves its pods running
	Ready   bool               // it was Ready, and must be again
	Version string             // that the kubelet must report, if it is known
}

// Describe implements [Step].
func (s RollNode) Describe() Description {
	d := Description{Host: s.Host, Action: "replace", Gate: "the node is Ready"}
	if s.Drain != nil {
		d.Action = "drain and replace"
	}
	var names, reasons []string
	for _, deploy := range s.Deploys {
		names, reasons = append(names, deploy.Component.Spec.Name), append(reasons, deploy.Reason)
	}
	d.Subject, d.Reason = strings.Join(names, ", "), strings.Join(reasons, "; ")
	return d
}

// Run implements [Step]. After a failure the node runs what it did before, so its cordon is lifted then too.
func (s RollNode) Run(ctx context.Context, env *Env, report Report) (err error) {
	if s.Drain != nil {
		if err := env.API.Cordon(ctx, s.Host); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, env.API.Uncordon(context.WithoutCancel(ctx), s.Host)) }()
		report(0, 0, "draining")
		if err := (Drain{s.Host, *s.Drain}).Run(ctx, env, report); err != nil {
			return err
		}
	}
	for _, deploy := range s.Deploys {
		if deploy.Component.Spec.Name == services.Kubelet && s.Ready {
			// A node stays Ready for a while after its kubelet has lost the API, so wait for the new one's heartbeat.
			var last string
			deploy.between = func(ctx context.Context) (err error) { last, err = env.API.Heartbeat(ctx, s.Host); return err }
			deploy.first = func(ctx context.Context) error { return s.backInService(ctx, env, last) }
		}
		if err := deploy.Run(ctx, env, report); err != nil {
			return err
		}
	}
	return nil
}

func (s RollNode) backInService(ctx context.Context, env *Env, lastBeat string) error {
	if beat, err := env.API.Heartbeat(ctx, s.Host); err != nil || beat == lastBeat {
		return errors.Join(errors.New("the kubelet has not reported to the API"), err)
	}
	node, err := env.API.Node(ctx, s.Host)
	switch {
	case err != nil:
		return err
	case kube.NotReady(node) != "":
		return errors.New("the node " + kube.NotReady(node))
	case !strings.HasPrefix(node.Status.NodeInfo.KubeletVersion, s.Version):
		return fmt.Errorf("the node reports %s, not %s", node.Status.NodeInfo.KubeletVersion, s.Version)
	}
	return nil
}

// Retire stops and removes containers that a host has no use for any more.
type Retire struct {
	Host   string
	Names  []string
	Reason string
	// Heirs, if any, are API servers of which one must be ready first.
	Heirs []string
}

// Describe implements [Step].
func (s Retire) Describe() Description {
	return Description{Host: s.Host, Action: "stop", Subject: strings.Join(s.Names, ", "), Reason: s.Reason}
}

// Run implements [Step].
func (s Retire) Run(ctx context.Context, env *Env, _ Report) error {
	if len(s.Heirs) > 0 {
		if err := env.anyAPIServer(ctx, s.Heirs); err != nil {
			return err
		}
	}
	for _, name := range s.Names {
		if err := env.Hosts[s.Host].Docker.Retire(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

func (env *Env) anyAPIServer(ctx context.Context, hosts []string) error {
	return poll.Until(ctx, 3*probeTimeout, func(ctx context.Context) (err error) {
		for _, host := range hosts {
			if err = env.Probe(ctx, host, services.Component{Probe: services.APIProbe()}); err == nil {
				return nil
			}
		}
		return poll.NotYet(fmt.Errorf("it is not safe to stop while no other API server is ready: %w", err))
	})
}

// DeleteNode takes a node out of the API.
type DeleteNode struct{ Host, Reason string }

// Describe implements [Step].
func (s DeleteNode) Describe() Description {
	return Description{Host: s.Host, Action: "delete", Subject: "the node", Reason: s.Reason, Destroys: true}
}

// Run implements [Step].
func (s DeleteNode) Run(ctx context.Context, env *Env, _ Report) error {
	return env.API.DeleteNode(ctx, s.Host)
}

// DeleteFiles removes files that a host has no use for any more, keys among them.
type DeleteFiles struct {
	Host  string
	Paths []string
}

// Describe implements [Step].
func (s DeleteFiles) Describe() Description {
	return Description{Host: s.Host, Action: "delete", Subject: Few(s.Paths), Reason: "nothing there reads it"}
}

// Run implements [Step].
func (s DeleteFiles) Run(ctx context.Context, env *Env, _ Report) error {
	return env.Hosts[s.Host].Docker.Delete(ctx, s.Paths)
}

// AwaitTunnel waits until an API server reaches a node's kubelet.
type AwaitTunnel struct{ Host string }

// Describe implements [Step].
func (s AwaitTunnel) Describe() Description {
	return Description{Host: s.Host, Action: "await", Subject: "its kubelet, through the tunnel"}
}

// Run implements [Step].
func (s AwaitTunnel) Run(ctx context.Context, env *Env, _ Report) error {
	err := poll.Until(ctx, gateTimeout, func(ctx context.Context) error { return poll.NotYet(env.API.ReachKubelet(ctx, s.Host)) })
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("%w\nsee `slipway logs %s %s`", err, s.Host, services.TunnelAgent)
	}
	return err
}
