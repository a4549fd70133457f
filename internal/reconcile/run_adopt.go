package reconcile

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/adopt"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
)

// Adopted is what [Adopt] found and did.
type Adopted struct {
	// Report is nil if an earlier run had begun the adoption.
	Report *adopt.Report
	Stages []plan.Stage
	// Later is what a preview cannot know yet.
	Later []plan.Description
	// Finished is set if there is no way back to RKE.
	Finished bool
}

// Adopt takes a cluster over from RKE, finishes that, or rolls it back. Without apply, it only checks and plans.
func Adopt(ctx context.Context, r *Run, command adopt.Command, apply bool) (done Adopted, err error) {
	s := r.Session
	r.request, err = command.Request()
	if err != nil {
		return done, err
	}
	s.Actual.Adoption.MayTakeOver, r.options.Plan.CheckBackups = true, !command.Rollback
	r.options.Plan.IgnoreWorkloads = slices.Contains(command.Ignore, adopt.WorkloadsTopic)
	if adopt.IsUnfit(s, command) {
		done.Report, err = adopt.ExamineUnfit(ctx, s, command)
		return done, err
	}
	if command.Problems != nil {
		return done, &config.InvalidError{File: s.Config.Path(), Problems: command.Problems}
	}
	usersAddOns := !r.options.SkipAddOns && !command.Rollback
	if err := errors.Join(readSupplied(r), readForHosts(ctx, r, usersAddOns)); err != nil {
		return done, err
	}
	// The first survey starts no helper, so a cluster that is refused is left as it was.
	if err := adopt.Survey(ctx, s, command); err != nil {
		return done, err
	}
	var inherited *state.State
	// A state that no host knows of is that of an adoption which was rolled back, and RKE may have run since.
	if s.Actual.Empty() && !command.Rollback {
		done.Report, inherited, err = adopt.Examine(ctx, s, command, r.inputForCheck)
		if err != nil || !apply {
			return done, err
		}
	}
	if apply && inherited != nil && command.Terraform != "" {
		if err := r.options.Confirm(adopt.TerraformQuestion(command.Terraform), false); err != nil {
			return done, err
		}
	}
	if apply {
		ctx, err = adopt.Lock(ctx, s, command, inherited)
		if err != nil {
			return done, err
		}
	}
	reversible := s.Actual.State.Adoption.Reversible()
	done.Finished = command.Finish || !reversible
	// The first plan of --finish deletes nothing yet, but already makes a rollback impossible.
	if command.Finish && apply && reversible {
		if err := r.options.Confirm(adopt.FinishQuestion(), s.Changed); err != nil {
			return done, err
		}
		r.agreed = adopt.RemovesRKE
	}
	result, err := r.converge(ctx, apply)
	done.Stages, done.Later = result.Plan.Stages, result.Plan.Later
	if err := cmp.Or(err, errors.Join(result.Plan.Unresolved...)); err != nil || !command.Rollback {
		return done, err
	}
	last := adopt.PlanWithdrawal(s.Config, s.Actual)
	done.Stages = append(done.Stages, last.Stages...)
	if !apply {
		return done, nil
	}
	return done, applyLast(ctx, r, last)
}

func (r *Run) inputForCheck(ctx context.Context) (phase.Input, error) {
	d, err := r.Inspect(ctx, true)
	if err != nil {
		return phase.Input{}, err
	}
	in, _, err := NewInput(d, r.Session.Actual, phase.Options{})
	return in, err
}
