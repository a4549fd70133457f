// Package prepare makes hosts that have only sshd and sudo ready for `up`: their packages, Docker, kernel and firewall.
// It is the only package that uses sudo. Like `up`, it observes, plans and applies.
package prepare

import (
	"context"
	"errors"
	"fmt"

	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/plan"
)

// A Request holds the choices of one run.
type Request struct {
	// Apply runs a plan. If it is nil, the plan is only returned.
	Apply func(context.Context, plan.Plan) error
	// SudoPassword asks for a user's password, once for each user name. If it is nil, nobody is asked.
	SudoPassword func(user string) ([]byte, error)
}

// Run prepares the hosts of cluster.yml, and returns the plan that it ran.
// Hosts that it went on without are in the session's Unreachable.
func Run(ctx context.Context, s *observe.Session, r Request) (plan.Plan, error) {
	seen, err := survey(ctx, s, askOnce(r.SudoPassword))
	p, refusals := Plan(s.Config, seen)
	for _, warning := range p.Warnings {
		s.WarnOnce(warning)
	}
	if err := errors.Join(err, refusals); err != nil {
		return plan.Plan{}, err
	}
	if r.Apply == nil || len(p.Stages) == 0 {
		return p, nil
	}
	if err := r.Apply(ctx, p); err != nil {
		return plan.Plan{}, err
	}
	return p, verify(ctx, s, seen, p)
}

// verify reads the changed hosts again, and fails if they still need anything.
func verify(ctx context.Context, s *observe.Session, seen Cluster, applied plan.Plan) error {
	if err := readAgain(ctx, s, seen, applied); err != nil {
		return err
	}
	left, err := Plan(s.Config, seen)
	errs := []error{err}
	for step := range left.Steps() {
		d := step.Describe()
		errs = append(errs, plan.Refuse(d.Host, fmt.Errorf("this is still to do after the changes: %s\n"+
			"run `slipway prepare` again; if that does not help, find what undoes this change on the host", d)))
	}
	return errors.Join(errs...)
}
