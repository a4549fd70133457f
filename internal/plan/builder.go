package plan

import (
	"cmp"

	"github.com/slipway-k8s/slipway/internal/state"
)

// A Builder collects a plan from phases. A stage with no steps is left out.
type Builder struct {
	Plan
	// State is the state as the stages so far leave it.
	State *state.State

	err     error
	stopped bool
}

// Add appends a stage whose hosts are worked on at once.
func (b *Builder) Add(name string, steps ...Step) { b.add(Stage{Name: name, Steps: steps}) }

// AddRolling appends a stage that works on a limited number of hosts at a time.
func (b *Builder) AddRolling(name string, hosts int, steps ...Step) {
	b.add(Stage{Name: name, Parallel: hosts, Steps: steps})
}

// AddInOrder appends a stage in which each step waits for the step before it.
func (b *Builder) AddInOrder(name string, steps ...Step) {
	b.add(Stage{Name: name, Parallel: 1, Steps: steps, InOrder: true})
}

// AddTogether appends a stage whose steps wait for each other, as the members of a new etcd do.
func (b *Builder) AddTogether(name string, steps ...Step) {
	b.add(Stage{Name: name, Steps: steps, Together: true})
}

// AddIndependent appends a stage whose steps are not stopped half way because another of them has failed.
func (b *Builder) AddIndependent(name string, steps ...Step) {
	b.add(Stage{Name: name, Steps: steps, Independent: true})
}

func (b *Builder) add(stage Stage) {
	if len(stage.Steps) > 0 {
		b.Stages = append(b.Stages, stage)
	}
}

// Warn adds a warning.
func (b *Builder) Warn(warning string) { b.Warnings = append(b.Warnings, warning) }

// PlanLater notes work that only the run's next plan can describe.
func (b *Builder) PlanLater(action, subject, reason string) {
	b.Later = append(b.Later, Description{Action: action, Subject: subject, Reason: reason})
	b.NeedsReplan = true
}

// Stop ends the plan after the current phase.
func (b *Builder) Stop() { b.stopped = true }

// Fail ends the plan with an error after the current phase. It ignores nil, and keeps the first error.
func (b *Builder) Fail(err error) { b.err = cmp.Or(b.err, err) }

// Done reports whether no further phase may add to the plan.
func (b *Builder) Done() bool { return b.stopped || b.err != nil }

// Result returns the plan. With an error, the plan has only its warnings.
func (b *Builder) Result() (Plan, error) {
	if b.err != nil {
		return Plan{Warnings: b.Warnings}, b.err
	}
	return b.Plan, nil
}
