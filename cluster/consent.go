package cluster

import (
	"strings"

	"github.com/slipway-k8s/slipway/internal/plan"
)

// Yes is an [Options.Confirm] that agrees to everything.
func Yes(Plan) error { return nil }

// A ConsentError means that a plan would destroy something, and there was no way to ask for confirmation.
type ConsentError struct{ Plan Plan }

func (e *ConsentError) Error() string {
	return "this run needs confirmation, and there is no terminal to ask on\n" +
		e.Plan.Losses() + e.Plan.Stopped() + "; to confirm, add --yes"
}

// Losses returns the text to show before asking for confirmation: the plan's notes, and what the plan would destroy.
func (p Plan) Losses() string {
	var text strings.Builder
	for _, note := range p.Notes {
		text.WriteString(note + "\n")
	}
	text.WriteString("This run will:\n")
	for _, s := range p.Destructive() {
		text.WriteString("  " + s.String() + "\n")
	}
	for _, stage := range p.Stages {
		for _, s := range stage.Steps {
			if s.Unknown {
				text.WriteString("  and may later " + s.String() + "\n")
			}
		}
	}
	return text.String()
}

// Stopped says what has been changed so far if the run stops before this plan.
func (p Plan) Stopped() string {
	if p.Begun {
		return "the run's earlier steps are done, but none of the steps above was started"
	}
	return "nothing was changed"
}

// confirm asks [Options.Confirm] about a plan, or refuses the plan if Confirm is nil.
func (o Options) confirm(p plan.Plan, begun bool) error {
	shown := preview(p)
	shown.Begun = begun
	if o.Confirm == nil {
		return &ConsentError{shown}
	}
	return o.Confirm(shown)
}
