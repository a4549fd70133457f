package cluster

import (
	"strings"

	"github.com/slipway-k8s/slipway/internal/plan"
)

// Yes is an [Options.Confirm] that agrees to everything.
func Yes(Plan) error { return nil }

// A ConsentError is a run that would destroy something, and had nobody to ask.
type ConsentError struct{ Plan Plan }

func (e *ConsentError) Error() string {
	return "this needs a yes, and there is nobody to ask\n" + e.Plan.Losses() + e.Plan.Stopped() + "; to go on, add --yes"
}

// Losses says, in lines of text, what a plan would destroy, and what else someone should know who is asked to agree.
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

// Stopped says where a run stands that ends before this plan.
func (p Plan) Stopped() string {
	if p.Begun {
		return "the run's earlier steps are done, and none of these is"
	}
	return "nothing was changed"
}

// confirm gets a yes, or refuses.
func (o Options) confirm(p plan.Plan, begun bool) error {
	shown := preview(p)
	shown.Begun = begun
	if o.Confirm == nil {
		return &ConsentError{shown}
	}
	return o.Confirm(shown)
}
