package cluster

import (
	"github.com/slipway-k8s/slipway/internal/plan"
)

// An EventKind says what an [Event] is about.
type EventKind int

// The kinds of event. A stage ends when the next one begins, or the run ends.
const (
	StageStarted EventKind = iota + 1
	StepStarted
	StepProgressed
	StepEnded
)

// An Event reports the progress of a run.
type Event struct {
	Kind  EventKind
	Stage string // of StageStarted
	Step  Step
	// Done and Total are a step's bytes, if it moves any. A stage's Total is its number of steps.
	Done, Total int64
	Note        string // what the step is waiting for
	Err         error  // of StepEnded; context.Canceled if it was stopped because another failed
}

// watcher turns the runner's calls into events.
type watcher func(Event)

func (w watcher) Stage(name string, steps int) {
	w(Event{Kind: StageStarted, Stage: name, Total: int64(steps)})
}

func (w watcher) Step(d plan.Description) (plan.Report, func(error)) {
	s := stepOf(d)
	w(Event{Kind: StepStarted, Step: s})
	report := func(done, total int64, note string) {
		w(Event{Kind: StepProgressed, Step: s, Done: done, Total: total, Note: note})
	}
	return report, func(err error) { w(Event{Kind: StepEnded, Step: s, Err: err}) }
}
