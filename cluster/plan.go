package cluster

import (
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/review"
)

// A Plan is what a run does, in order. It has no stages if there is nothing to do. It holds no secret.
type Plan struct {
	Stages []Stage `json:"stages"`
	// Notes are warnings to show before asking for confirmation.
	Notes []string `json:"notes,omitempty"`
	// Limit is [Options.Limit].
	Limit []string `json:"limit,omitempty"`
	// Pending names the edge nodes that [Up], [Preview] or [Adopt] has left out, since they are offline.
	Pending []string `json:"pending,omitempty"`
	// ForApproval is [Options.ForApproval].
	ForApproval bool `json:"-"`
	// Warnings, Changes, Impact and Totals are set by [Preview]. A new cluster has no impact.
	Warnings []string `json:"warnings,omitempty"`
	Changes  []Change `json:"changes,omitempty"`
	Impact   *Impact  `json:"impact,omitempty"`
	Totals   *Totals  `json:"totals,omitempty"`
	// Begun is set for [Options.Confirm] if an earlier plan of the same run has been carried out.
	Begun bool `json:"-"`

	saved      *savedPlan // nil unless the plan is a preview that has no error
	incomplete error      // says why such a plan cannot be saved
}

type (
	// A Change is one thing that a run adds, changes, restarts or destroys, with its diff and its hosts.
	Change = review.Change
	// An Impact is what the users of a running cluster will notice of a run.
	Impact = review.Impact
	// Totals count a plan's changes.
	Totals = review.Totals
)

// A Stage is a group of steps that run in parallel, after the previous stage has finished.
type Stage struct {
	Name string `json:"name"`
	// Parallel is how many hosts are worked on at once. Zero means as many as [Options.Parallel] allows.
	Parallel int    `json:"parallel"`
	Steps    []Step `json:"steps"`
}

// A Step is one thing that a run does.
type Step struct {
	Host    string `json:"host,omitempty"` // empty for the cluster or the workstation
	Action  string `json:"action"`
	Subject string `json:"subject"`
	Reason  string `json:"reason,omitempty"`
	Gate    string `json:"gate,omitempty"` // what must answer before the step counts as done
	// Destructive is set if the step removes a node or deletes data.
	Destructive bool `json:"destructive,omitempty"`
	// Local is set if the step changes only the workstation's files.
	Local bool `json:"local,omitempty"`
	// Unknown is set if the step cannot be planned until the earlier steps have run. If it then turns out to be
	// destructive, [Options.Confirm] is called.
	Unknown bool `json:"unknown,omitempty"`
}

func (s Step) String() string {
	text := strings.TrimPrefix(s.Host+": ", ": ") + s.Action + " " + s.Subject
	if s.Reason != "" {
		text += " (" + s.Reason + ")"
	}
	return text
}

// ChangesCluster is false if the plan is empty, or all that it changes is on the workstation.
func (p Plan) ChangesCluster() bool {
	return slices.ContainsFunc(p.Stages, func(stage Stage) bool {
		return slices.ContainsFunc(stage.Steps, func(s Step) bool { return !s.Local })
	})
}

// Destructive returns the steps that remove a node or delete data.
func (p Plan) Destructive() []Step {
	var steps []Step
	for _, stage := range p.Stages {
		for _, s := range stage.Steps {
			if s.Destructive {
				steps = append(steps, s)
			}
		}
	}
	return steps
}

// preview is a plan as the user sees it before it runs: with the notes, and with what cannot be known yet.
func preview(p plan.Plan) Plan {
	described := describe(p.Stages)
	described.Notes, described.Warnings = p.Notes, p.Warnings
	var unknown []Step
	for _, d := range p.Later {
		unknown = append(unknown, Step{Action: d.Action, Subject: d.Subject, Reason: d.Reason, Unknown: true})
	}
	if unknown != nil {
		described.Stages = append(described.Stages, Stage{Name: "Not known yet", Steps: unknown})
	}
	return described
}

func describe(stages []plan.Stage) Plan {
	described := Plan{Stages: []Stage{}}
	for _, stage := range stages {
		steps := make([]Step, len(stage.Steps))
		for i, s := range stage.Steps {
			steps[i] = stepOf(s.Describe())
		}
		described.Stages = append(described.Stages, Stage{stage.Name, stage.Parallel, steps})
	}
	return described
}

func stepOf(d plan.Description) Step {
	return Step{
		Host: d.Host, Action: d.Action, Subject: d.Subject, Reason: d.Reason, Gate: d.Gate, Destructive: d.Destroys,
		Local: d.Local,
	}
}
