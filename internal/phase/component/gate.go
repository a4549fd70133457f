package component

import (
	"context"
	"fmt"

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
	// A fresh container fails as soon as it exits; an older one may have, and is given time to be restarted by Docker.
	fresh bool
	spare int  // exits that a fresh one is forgiven
	exact bool // it must serve the very certificates of the state
	first func(context.Context) error
}

func (g gate) probe(ctx context.Context, env *plan.Env) error {
	if g.first != nil {
		ctx, cancel := context.WithTimeout(ctx, probe.Timeout)
		defer cancel()
		if err := g.first(ctx); err != nil {
			return err
		}
	}
	if err := probe.Component(ctx, env, g.host, g.component); err != nil || !g.exact {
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

func (g gate) pass(ctx context.Context, env *plan.Env, report plan.Report) error {
	c := g.component
	engine, name := env.Hosts[g.host].Docker, c.Spec.Name
	tolerated := -1
	err := poll.Until(ctx, probe.GateTimeout, func(ctx context.Context) error {
		// The probe comes first, so that an answer from something else on the port is not taken for this container's.
		unhealthy := g.probe(ctx, env)
		status, err := engine.Inspect(ctx, name)
		if err != nil {
			return poll.NotYet(err)
		}
		if tolerated < 0 {
			tolerated = status.Restarts + 3
		}
		switch {
		case g.fresh && !status.Running && 0 < status.Restarts && status.Restarts <= g.spare:
			return poll.NotYet(fmt.Errorf("%s has exited, and Docker has not started it again", name))
		case g.fresh && (!status.Running || status.Restarts > g.spare):
			return fmt.Errorf("%s exited as soon as it was started", name)
		case status.Restarts > tolerated:
			return fmt.Errorf("%s keeps exiting", name)
		case status.KeepsExiting() && services.WaitsToLead(name):
			return poll.NotYet(fmt.Errorf("%s keeps exiting", name))
		case unhealthy != nil:
			report(0, 0, "waiting until it is healthy")
		}
		return poll.NotYet(unhealthy)
	})
	if err == nil || ctx.Err() != nil {
		return err
	}
	if name == services.Etcd && !g.fresh {
		if damage := probe.EtcdDamage(ctx, env, g.host); damage != "" {
			return fmt.Errorf("%w: %w (%s)\n"+
				"if most members are healthy, `slipway up` replaces this member; "+
				"otherwise run `slipway etcd snapshot-restore`",
				err, etcd.ErrDamaged, damage)
		}
	}
	cure := "see `docker logs " + name + "` on the host"
	if c.Key != "" {
		cure = "check " + c.Key + " in cluster.yml"
	}
	return fmt.Errorf("%w; its log ends:\n%s\n%s, then run the command again", err, engine.LogTail(ctx, name), cure)
}

// DescribeGate says what must answer before a component counts as healthy.
func DescribeGate(c services.Component) string {
	if c.Probe.URL != "" {
		return c.Probe.URL
	}
	return c.Spec.Name + " answers"
}
