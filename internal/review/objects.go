package review

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/phase/node"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/redact"
	"github.com/slipway-k8s/slipway/templates"
)

func (r *reviewer) object(o templates.Object, seen kube.Seen, place string) (item, error) {
	one := item{effect: plan.Change, subject: o.String() + place}
	isUsers := place == "" && r.isUsers(o)
	switch {
	case place == "" && o.Key() == r.in.Desired.AppliedFile.Key() && seen.Drift != kube.Missing:
		// Its diff would repeat the pull request's, and have values that only a chart knows to be secret.
		one.note = "the cluster's copy of cluster.yml"
		return one, nil
	case place == "" && r.in.APIUnseen():
		one.note = "the API does not answer, so it is not known whether the object differs"
		return one, nil
	case seen.Drift == kube.Missing && !isUsers:
		one.effect = plan.Add
		return one, nil
	case seen.Drift == kube.Missing:
		one.effect, seen.After = plan.Add, o.JSON
	case seen.Before == nil:
		one.note = "the object cannot be read"
		return one, nil
	case seen.After == nil:
		one.note = "the API refuses the object in a dry run now, so there is no diff"
		return one, nil
	case kube.Rolls(o.Ref) && !bytes.Equal(podTemplate(seen.Before), podTemplate(seen.After)):
		one.effect = plan.Restart
	}
	isSecret := secretsOf(o.Ref)
	if place != "" {
		// A hosted pod's annotations have a plain hash of each flag and variable, from which a secret could be guessed.
		isSecret = secretsOf(templates.Ref{Kind: "Secret"})
	}
	diff, removed, err := r.treeDiff(seen.Before, seen.After, isSecret)
	one.diff, one.exact = diff, removed
	return one, err
}

func (r *reviewer) isUsers(o templates.Object) bool {
	if r.userObjects == nil {
		r.userObjects = maps.Clone(r.in.Desired.Overrides)
		for _, own := range r.in.Desired.UserObjects {
			r.userObjects[own.Key()] = true
		}
	}
	return r.userObjects[o.Key()]
}

func podTemplate(object []byte) json.RawMessage {
	var workload struct {
		Spec struct{ Template json.RawMessage }
	}
	_ = json.Unmarshal(object, &workload) // an object with another spec has no pod template
	return workload.Spec.Template
}

// secretsOf hides all that a Secret holds. Some tools keep a copy of the whole object in an annotation.
func secretsOf(ref templates.Ref) redact.Rule {
	return func(path []string, _ string) bool {
		if ref.Kind != "Secret" {
			return path[0] == "binaryData"
		}
		return path[0] == "data" || path[0] == "stringData" || slices.Contains(path, "annotations")
	}
}

// treeDiff compares two JSON documents as YAML. Removed has the old lines that go, with their secrets.
func (r *reviewer) treeDiff(before, after []byte, isSecret redact.Rule) (diff, removed string, err error) {
	var unmasked *redact.Masker
	var errs [4]error
	var was, now, shownWas, shownNow string
	was, errs[0] = unmasked.YAML(before, nil)
	now, errs[1] = unmasked.YAML(after, nil)
	shownWas, errs[2] = r.masker.YAML(before, isSecret)
	shownNow, errs[3] = r.masker.YAML(after, isSecret)
	stays := map[string]bool{}
	for line := range strings.Lines(now) {
		stays[line] = true
	}
	goes := slices.DeleteFunc(slices.Collect(strings.Lines(was)), func(line string) bool { return stays[line] })
	return r.diff(shownWas, shownNow), strings.Join(goes, ""), errors.Join(errs[:]...)
}

func (r *reviewer) labels(s node.UpdateLabels) []item {
	live := r.in.Actual.API.Node(s.Host)
	if live == nil {
		return nil // the node is new, or the API does not answer
	}
	updated, _ := s.Marks.Onto(live)
	was, now := markLines(live), markLines(updated)
	var diff strings.Builder
	for _, line := range was {
		if !slices.Contains(now, line) {
			diff.WriteString("- " + line + "\n")
		}
	}
	for _, line := range now {
		if !slices.Contains(was, line) {
			diff.WriteString("+ " + line + "\n")
		}
	}
	return []item{{effect: plan.Change, host: s.Host, subject: "labels and taints", diff: diff.String()}}
}

func markLines(n *corev1.Node) []string {
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(n.Labels)) {
		lines = append(lines, "label "+key+"="+n.Labels[key])
	}
	for _, taint := range n.Spec.Taints {
		lines = append(lines, "taint "+taint.ToString())
	}
	if n.Spec.Unschedulable {
		lines = append(lines, "cordoned")
	}
	return lines
}
