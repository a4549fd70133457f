package cluster

import (
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/step"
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

// askFor gets a yes, or refuses.
func (s *session) askFor(p Plan) error {
	p.Begun = s.changed
	if s.options.Confirm == nil {
		return &ConsentError{p}
	}
	return s.options.Confirm(p)
}

// needsConsent is true of a plan that destroys something which has not been agreed to yet.
func (s *session) needsConsent(p plan.Plan) bool {
	for _, stage := range p.Stages {
		for _, one := range stage.Steps {
			if one.Describe().Destroys && (s.agreed == nil || !s.agreed(one)) {
				return true
			}
		}
	}
	return false
}

// preview is a plan as someone sees it before it runs: with what cannot be known yet, and with the notes.
func (s *session) preview(p plan.Plan) Plan {
	described := describe(p)
	described.Notes = slices.Concat(s.notes, p.Notes)
	later := p.Later
	if p.More && later == nil {
		later = []step.Description{{Action: "plan", Subject: "the next phase", Reason: "it depends on how this one ends"}}
	}
	var unknown []Step
	for _, d := range later {
		unknown = append(unknown, Step{Action: d.Action, Subject: d.Subject, Reason: d.Reason, Unknown: true})
	}
	if unknown != nil {
		described.Stages = append(described.Stages, Stage{Name: "Not known yet", Steps: unknown})
	}
	return described
}
