package reconcile

import (
	"context"

	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/review"
)

// A Reviewer is shown the first plan of a run, before anything changes. Its error stops the run.
// The seal that it may return stands for a yes to that seal's destructive steps.
type Reviewer func(*review.Review) (approved *review.Seal, err error)

// reviewFirst shows a plan to the run's reviewer, if this is the run's first plan.
func (r *Run) reviewFirst(ctx context.Context, in phase.Input, p plan.Plan) error {
	reviewer, s := r.Reviewer, r.Session
	if reviewer == nil {
		return nil
	}
	r.Reviewer = nil
	engineOf := func(host string) review.Engine { return s.Env.Hosts[host].Docker }
	before, err := review.Read(ctx, in, p, engineOf, s.Options.Parallel)
	if err != nil {
		return err
	}
	reviewed, err := review.Of(ctx, in, p, before, r.request.Supplied)
	if err != nil {
		return err
	}
	approved, err := reviewer(reviewed)
	if approved != nil {
		r.agreed = approved.Agrees
	}
	return err
}
