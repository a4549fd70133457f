package cluster

import (
	"context"
	"errors"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/maintain"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/phase/limit"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/reconcile"
)

// A Maintenance says what [Maintain] does on which hosts.
type Maintenance = maintain.Request

// The values of a [Maintenance]'s Reboot, and the defaults of its timeouts.
const (
	RebootAlways          = maintain.Always
	RebootIfNeeded        = maintain.IfNeeded
	DefaultHostTimeout    = maintain.DefaultTimeout
	DefaultCommandTimeout = maintain.DefaultCommandTimeout
)

// Maintain drains the hosts a batch at a time, runs a command on them or reboots them, and puts them back in service.
// It needs confirmation from [Options.Confirm]. After an interruption, the same call goes on with the rest.
func Maintain(ctx context.Context, c *config.Config, o Options, m Maintenance) (Plan, error) {
	p, err := maintainHosts(ctx, c, o, m, true)
	if errors.Is(err, maintain.ErrHostsAreBack) {
		return maintainHosts(ctx, c, o, m, true)
	}
	return p, err
}

// PreviewMaintain returns what [Maintain] would do, and changes nothing.
func PreviewMaintain(ctx context.Context, c *config.Config, o Options, m Maintenance) (Plan, error) {
	return maintainHosts(ctx, c, o, m, false)
}

func maintainHosts(ctx context.Context, c *config.Config, o Options, m Maintenance, apply bool) (Plan, error) {
	if err := m.Check(); err != nil {
		return Plan{}, err
	}
	return onNodes(ctx, c, o, m.Hosts, apply,
		func(ctx context.Context, s *observe.Session, d *desired.Cluster, _ []string) (plan.Plan, error) {
			return maintain.Plan(ctx, s, d, m, apply)
		})
}

// Drain cordons some nodes or pools, and moves their pods. Without apply, it only plans.
// The nodes stay cordoned until [Uncordon], whatever other runs come between.
func Drain(ctx context.Context, c *config.Config, o Options, hosts []string, apply bool) (Plan, error) {
	if len(hosts) == 0 {
		return Plan{}, errors.New("name the nodes to drain")
	}
	return onNodes(ctx, c, o, hosts, apply, maintain.PlanDrain)
}

// Uncordon lets pods onto some nodes or pools again, or with none onto all. Without apply, it only plans.
func Uncordon(ctx context.Context, c *config.Config, o Options, hosts []string, apply bool) (Plan, error) {
	return onNodes(ctx, c, o, hosts, apply, maintain.PlanUncordon)
}

type nodesPlanner func(context.Context, *observe.Session, *desired.Cluster, []string) (plan.Plan, error)

func onNodes(
	ctx context.Context, c *config.Config, o Options, hosts []string, apply bool, planner nodesPlanner,
) (Plan, error) {
	if _, err := limit.Resolve(c, hosts); err != nil {
		return Plan{}, err
	}
	return withRun(ctx, c, o, func(run *reconcile.Run) (Plan, error) {
		s := run.Session
		ctx, err := observe.Survey(ctx, s, observe.Request{Lock: apply, MustExist: true})
		if err != nil {
			return Plan{}, err
		}
		d, err := run.Inspect(ctx, false)
		if err != nil {
			return Plan{}, err
		}
		p, err := planner(ctx, s, d, hosts)
		if err != nil {
			return Plan{}, err
		}
		// The notes of a plan that needs a yes are shown with the question.
		if len(describe(p.Stages).Destructive()) == 0 {
			for _, note := range p.Notes {
				s.WarnOnce(note)
			}
		}
		if !apply {
			return preview(p), errors.Join(p.Unresolved...)
		}
		if err := run.Apply(ctx, p); err != nil {
			return Plan{}, err
		}
		return describe(p.Stages), errors.Join(p.Unresolved...)
	})
}
