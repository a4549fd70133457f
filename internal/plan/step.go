package plan

import (
	"context"
	"errors"
)

// A Step is one thing to do.
type Step interface {
	Describe() Description
	Run(ctx context.Context, env *Env, report Report) error
}

// A Description is what a plan shows of a step. It holds no secret.
type Description struct {
	Host     string // empty for the cluster or the workstation
	Action   string // a verb
	Subject  string
	Reason   string
	Gate     string // what must hold before the step counts as done
	Destroys bool   // it removes a node or deletes data
	// Effect is what a step counts as in a plan's totals, if it destroys nothing. It is empty for a step that only
	// checks, waits or prepares, and for a step whose containers, files or objects are counted one by one.
	Effect Effect
	Local  bool // it changes only the workstation's files
	// Interruptible is set if any moment is a safe point to stop the step.
	Interruptible bool
	// InterruptsAPI is set if the step restarts an API server, or an etcd member that an API server may use.
	InterruptsAPI bool
}

// An Effect is a kind of change.
type Effect string

// The effects.
const (
	Add     Effect = "add"
	Change  Effect = "change"
	Restart Effect = "restart"
	Destroy Effect = "destroy"
)

func (d Description) String() string { return d.Action + " " + d.Subject }

// A Stage is steps that may run side by side, once the stage before has finished.
type Stage struct {
	Name     string
	Parallel int // how many hosts at once; 0 leaves it to the pool
	Steps    []Step
	InOrder  bool // each step waits for the previous step
	Together bool // its steps wait for each other, so all of them must start at once
	// Independent is set if the steps that are running go on to their end, after one of them has failed.
	Independent bool
}

// A Report receives a running step's progress: a count towards a total, or a few words.
type Report func(done, total int64, note string)

// An Announcement stands, in a plan that is only shown, for work that is done outside any plan.
type Announcement Description

// Describe implements [Step].
func (a Announcement) Describe() Description { return Description(a) }

// Run implements [Step].
func (a Announcement) Run(context.Context, *Env, Report) error {
	return errors.New("this step is only shown, and cannot be run")
}
