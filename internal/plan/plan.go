// Package plan says what a plan is, and runs one: typed steps, the stages that order them, and the pools that run them.
// It knows no feature. A step checks what it depends on when it runs, and can run again after any interruption.
package plan

import (
	"iter"
)

// A Plan is what a run will do.
type Plan struct {
	Stages   []Stage
	Warnings []string
	// NeedsReplan is set if the run must observe and plan again after these stages.
	NeedsReplan bool
	// Pauses are the rotations that wait for the user after these stages.
	Pauses []Pause
	// Later is what a later plan of the run may do, which cannot be known yet.
	Later []Description
	// Notes are for the user who is asked to agree to the plan.
	Notes []string
	// Unresolved is what will still be wrong when the plan has run. It makes the run fail.
	Unresolved []error
}

// A Pause is a rotation that waits for the user.
type Pause struct {
	Tokens     bool // the rotation is of the service-account key, and not of the CAs
	Dependents []string
	// Offline are the edge nodes that have missed a phase of the rotation.
	Offline []string
	// Switched is set if the new CAs issue certificates already.
	Switched bool
}

// Steps yields every step, in the order of the stages.
func (p Plan) Steps() iter.Seq[Step] {
	return func(yield func(Step) bool) {
		for _, stage := range p.Stages {
			for _, s := range stage.Steps {
				if !yield(s) {
					return
				}
			}
		}
	}
}

// Has reports whether the description of some step matches.
func (p Plan) Has(matches func(Description) bool) bool {
	for s := range p.Steps() {
		if matches(s.Describe()) {
			return true
		}
	}
	return false
}

// ChangesCluster is false if the plan changes only the workstation's files.
func (p Plan) ChangesCluster() bool {
	return p.Has(func(d Description) bool { return !d.Local })
}
