package node

import (
	"context"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/plan"
)

// UpdateLabels reconciles a node's labels and taints.
type UpdateLabels struct {
	Host   string
	Marks  kube.Marks
	Reason string
}

// Describe implements [plan.Step].
func (s UpdateLabels) Describe() plan.Description {
	return plan.Description{Host: s.Host, Action: "update", Subject: "labels and taints", Reason: s.Reason}
}

// Run implements [plan.Step].
func (s UpdateLabels) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	return env.API.Mark(ctx, s.Host, s.Marks)
}

// Cordon keeps new pods off a node that is to be removed.
type Cordon struct{ Host string }

// Describe implements [plan.Step].
func (s Cordon) Describe() plan.Description {
	return plan.Description{Host: s.Host, Action: "cordon", Subject: "the node"}
}

// Run implements [plan.Step].
func (s Cordon) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	return env.API.Cordon(ctx, s.Host)
}

// Drain evicts the pods of a node that is to be removed.
type Drain struct {
	Host  string
	Input config.DrainInput
}

// Describe implements [plan.Step].
func (s Drain) Describe() plan.Description {
	return plan.Description{Host: s.Host, Action: "drain", Subject: "the node", Interruptible: true}
}

// Run implements [plan.Step]. A node that is not Ready would never confirm that its pods have ended.
func (s Drain) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	node, err := env.API.Node(ctx, s.Host)
	if err != nil || kube.NotReady(node) != "" {
		return err
	}
	if err := env.API.AwaitControllers(ctx); err != nil {
		return err
	}
	return env.API.Drain(ctx, s.Host, s.Input, func(note string) { report(0, 0, note) })
}

// Delete takes a node out of the API.
type Delete struct{ Host, Reason string }

// Describe implements [plan.Step].
func (s Delete) Describe() plan.Description {
	return plan.Description{Host: s.Host, Action: "delete", Subject: "the node", Reason: s.Reason, Destroys: true}
}

// Run implements [plan.Step].
func (s Delete) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	return env.API.DeleteNode(ctx, s.Host)
}

// Register makes a node anew that someone has deleted from the API.
// It gets the pod range that its host still uses, if that is free.
type Register struct {
	Host     string
	PodCIDRs []string
}

// Describe implements [plan.Step].
func (s Register) Describe() plan.Description {
	return plan.Description{Host: s.Host, Action: "register", Subject: "the node", Reason: "it is not in the API"}
}

// Run implements [plan.Step].
func (s Register) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	return env.API.Register(ctx, s.Host, s.PodCIDRs)
}
