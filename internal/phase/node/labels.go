package node

import (
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/services"
)

// LabelUpdate returns the step that brings a node's labels, taints and cordon up to date, if it needs one.
func LabelUpdate(in phase.Input, n config.Node) (UpdateLabels, bool) {
	update := UpdateLabels{Host: n.Name, Marks: kube.Marks{Labels: services.Labels(n), Taints: services.Taints(n)}}
	live := in.Actual.API.Node(n.Name)
	if live == nil {
		return update, true
	}
	_, changes := update.Marks.Onto(live)
	update.OnlyRecords = len(changes) == 0
	if update.OnlyRecords {
		update.Reason = "record which labels and taints are Slipway's"
		return update, !update.Marks.AreRecordedOn(live)
	}
	update.Reason = strings.Join(changes, ", ")
	return update, true
}

// LabelUpdates returns the steps for all the nodes that the run may change.
func LabelUpdates(in phase.Input) []plan.Step {
	var steps []plan.Step
	for _, n := range in.Chosen() {
		update, needed := LabelUpdate(in, n)
		if needed && (update.OnlyRecords || !in.Desired.Constraints.KeepNodeLabels) {
			steps = append(steps, update)
		}
	}
	return steps
}
