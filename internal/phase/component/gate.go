package component

import (
	"context"
	"fmt"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/internal/probe"
	"github.com/slipway-k8s/slipway/services"
)

// A gate waits for a component's health.
type gate struct {
	host      string
	component services.Component
	// isNew makes the gate fail as soon as the container exits.
	// An older container may have exited before, and Docker gets time to restart it.
	isNew             bool
	allowedExits      int  // how often a new container may exit all the same
	checkCertificates bool // the component must serve exactly the certificates in the state
	beforeProbe       func(context.Context) error
}

func (g gate) probe(ctx context.Context, env *plan.Env) error {
	if g.beforeProbe != nil {
		ctx, cancel := context.WithTimeout(ctx, probe.Timeout)
		defer cancel()
		if err := g.beforeProbe(ctx); err != nil {
			return err
		}
	}
	if err := probe.Component(ctx, env, g.host, g.component); err != nil || !g.checkCertificates {
		return err
	}
	for _, leaf := range g.component.Leaves {
		if leaf.Address == "" {
			continue
		}
		served, err := probe.ServedCertificate(ctx, env, g.host, leaf.Address)
		if err != nil {
			return err
		}
		if wanted := env.PKI.Leaves[leaf.ID].Parsed(); !served.Equal(wanted) {
			return fmt.Errorf("%s serves the certificate %X, and not %X",
				leaf.Address, served.SerialNumber, wanted.SerialNumber)
		}
	}
	return nil
}

// judge decides what one look at the container means. An error of [poll.NotYet] continues the wait.
func (g gate) judge(status docker.Status, restartLimit int) error {
	name := g.component.Spec.Name
	mayRestart := 0 < status.Restarts && status.Restarts <= g.allowedExits
	switch {
	case g.isNew && !status.Running && mayRestart:
		return poll.NotYet(fmt.Errorf("%s has exited, and Docker has not started it again", name))
	case g.isNew && (!status.Running || status.Restarts > g.allowedExits):
		return fmt.Errorf("%s exited as soon as it was started", name)
	case status.Restarts > restartLimit:
		return fmt.Errorf("%s keeps exiting", name)
	case status.KeepsExiting() && services.WaitsToLead(name):
		return poll.NotYet(fmt.Errorf("%s keeps exiting", name))
	}
	return nil
}

func (g gate) pass(ctx context.Context, env *plan.Env, report plan.Report) error {
	c := g.component
	engine, name := env.Hosts[g.host].Docker, c.Spec.Name
	restartLimit := -1
	err := poll.Until(ctx, probe.GateTimeout, func(ctx context.Context) error {
		// The probe comes first, so that another program's answer on the port is not taken for this container's.
		unhealthy := g.probe(ctx, env)
		status, err := engine.Inspect(ctx, name)
		if err != nil {
			return poll.NotYet(err)
		}
		if restartLimit < 0 {
			restartLimit = status.Restarts + 3
		}
		if err := g.judge(status, restartLimit); err != nil {
			return err
		}
		if unhealthy != nil {
			report(0, 0, "waiting until it is healthy")
		}
		return poll.NotYet(unhealthy)
	})
	if err == nil || ctx.Err() != nil {
		return err
	}
	if name == services.Etcd && !g.isNew {
		if damage := probe.EtcdDamage(ctx, env, g.host); damage != "" {
			return fmt.Errorf("%w: %w (%s)\n"+
				"if most members are healthy, `slipway up` replaces this member; "+
				"otherwise run `slipway etcd snapshot-restore`",
				err, etcd.ErrDamaged, damage)
		}
	}
	hint := "see `docker logs " + name + "` on the host"
	if c.Key != "" {
		hint = "check " + c.Key + " in cluster.yml"
	}
	return fmt.Errorf("%w; its log ends:\n%s\n%s, then run the command again", err, engine.LogTail(ctx, name), hint)
}

// DescribeGate says what must answer before a component counts as healthy.
func DescribeGate(c services.Component) string {
	if c.Probe.URL != "" {
		return c.Probe.URL
	}
	return c.Spec.Name + " answers"
}
