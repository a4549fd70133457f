package reconcile

import (
	"context"
	"slices"

	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/phase/node"
	"github.com/slipway-k8s/slipway/internal/plan"
)

// Apply runs a plan. A plan that destroys something needs a yes first.
func (r *Run) Apply(ctx context.Context, p plan.Plan) error {
	if r.needsConsent(p) {
		if err := r.ask(p); err != nil {
			return err
		}
	}
	s := r.Session
	s.Changed = s.Changed || len(p.Stages) > 0
	runner := plan.Runner{
		Env: s.Env, Watcher: s.Options.Watcher, Pool: s.Options.Parallel, Interrupted: r.options.Interrupt,
	}
	return runner.Run(ctx, p.Stages)
}

func (r *Run) needsConsent(p plan.Plan) bool {
	for s := range p.Steps() {
		covered := r.agreed != nil && r.agreed(s)
		if s.Describe().Destroys && !covered {
			return true
		}
	}
	return false
}

func (r *Run) ask(p plan.Plan) error { return r.options.Confirm(r.withNotes(p), r.Session.Changed) }

func everyStep(plan.Step) bool { return true }

// withNotes returns a plan as the user sees it before it runs.
func (r *Run) withNotes(p plan.Plan) plan.Plan {
	p.Notes = slices.Concat(r.Session.Notes, p.Notes)
	if p.NeedsReplan && p.Later == nil {
		p.Later = []plan.Description{{Action: "plan", Subject: "the next phase", Reason: "it depends on the result " +
			"of this phase"}}
	}
	return p
}

// applyLast runs a plan that ends by removing the helpers, and so the hosts' locks.
func applyLast(ctx context.Context, r *Run, p plan.Plan) error {
	last := slices.IndexFunc(p.Stages, func(stage plan.Stage) bool {
		_, removes := stage.Steps[0].(node.RemoveHelper)
		return removes
	})
	if last < 0 || !slices.ContainsFunc(r.Session.Config.Nodes, observe.HoldsLock) {
		return r.Apply(ctx, p)
	}
	if err := r.Apply(ctx, plan.Plan{Stages: p.Stages[:last]}); err != nil {
		return err
	}
	r.Session.Env.Fence.Lift()
	return r.Apply(ctx, plan.Plan{Stages: p.Stages[last:]})
}
