package canal

import (
	"context"

	"github.com/slipway-k8s/slipway/internal/phase/addon"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/templates"
)

const (
	setLabel    = `{"metadata": {"labels": {"` + templates.CanalLabel + `": "true"}}}`
	removeLabel = `{"metadata": {"labels": {"` + templates.CanalLabel + `": null}}}`
	// With OnDelete, the new template restarts none of Canal's pods.
	selectLabel = `{"spec": {"updateStrategy": {"type": "OnDelete", "rollingUpdate": null},
		"template": {"spec": {"nodeSelector": {"` + templates.CanalLabel + `": "true"}}}}}`
)

func nodeRef(name string) templates.Ref {
	return templates.Ref{APIVersion: "v1", Kind: "Node", Name: name}
}

// LabelNodes labels the nodes, and then has Canal run only on nodes with that label.
type LabelNodes struct{ Nodes []string }

// Describe implements [plan.Step].
func (s LabelNodes) Describe() plan.Description {
	return plan.Description{
		Action: "label", Subject: "the nodes with " + templates.CanalLabel,
		Reason: "this begins the move from Canal to Flannel, which cannot be undone", Destroys: true,
	}
}

// Run implements [plan.Step].
func (s LabelNodes) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	for i, name := range s.Nodes {
		report(int64(i), int64(len(s.Nodes)), name)
		if err := env.API.Merge(ctx, nodeRef(name), setLabel); err != nil {
			return err
		}
	}
	return env.API.Merge(ctx, templates.CanalDaemonSet(), selectLabel)
}

// Delete deletes Canal's objects, once it runs on no node.
// Calico's definitions go too: a policy of those kinds would be accepted, and not enforced.
type Delete struct{ Objects []templates.Ref }

// Describe implements [plan.Step].
func (s Delete) Describe() plan.Description {
	return addon.Delete{Objects: s.Objects, Reason: "Canal's; the objects of these definitions go with them"}.Describe()
}

// Run implements [plan.Step].
func (s Delete) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	if err := checkUnused(ctx, env.API); err != nil {
		return err
	}
	return addon.Delete{Objects: s.Objects}.Run(ctx, env, report)
}
