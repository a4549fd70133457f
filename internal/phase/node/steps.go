package node

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/plan"
)

// nodeAPI is the part of the API client that draining and replacing a node use.
type nodeAPI interface {
	Node(ctx context.Context, name string) (*corev1.Node, error)
	Heartbeat(ctx context.Context, name string) (string, error)
	Cordon(ctx context.Context, name string) error
	Uncordon(ctx context.Context, name string) error
	AwaitControllers(ctx context.Context) error
	Drain(ctx context.Context, name string, in config.DrainInput, note func(string)) error
}

// UpdateLabels reconciles a node's labels and taints.
type UpdateLabels struct {
	Host   string
	Marks  kube.Marks
	Reason string
	// OnlyRecords is set if no label or taint changes, and the step only records which ones are Slipway's.
	OnlyRecords bool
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

// Run implements [plan.Step].
func (s Drain) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	return s.drainUnlessDead(ctx, env.API, report)
}

// drainUnlessDead is for a node that may have just died. Such a node counts as Ready for up to a minute.
func (s Drain) drainUnlessDead(ctx context.Context, api nodeAPI, report plan.Report) error {
	drainErr := s.drain(ctx, api, report)
	if drainErr == nil {
		return nil
	}
	node, err := api.Node(ctx, s.Host)
	if err != nil || kube.NotReady(node) == "" {
		return drainErr
	}
	report(0, 0, "the node is not Ready any more, so it is removed without a drain")
	return nil
}

// drain skips a node that is not Ready, since its kubelet would never confirm that its pods have ended.
func (s Drain) drain(ctx context.Context, api nodeAPI, report plan.Report) error {
	node, err := api.Node(ctx, s.Host)
	if err != nil || kube.NotReady(node) != "" {
		return err
	}
	if err := api.AwaitControllers(ctx); err != nil {
		return err
	}
	return api.Drain(ctx, s.Host, s.Input, func(note string) { report(0, 0, note) })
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

// Register recreates a node that someone has deleted from the API.
// The node gets the pod range that its host still uses, if that is free.
type Register struct {
	Host     string
	PodCIDRs []string
}

// Describe implements [plan.Step].
func (s Register) Describe() plan.Description {
	return plan.Description{
		Host: s.Host, Action: "register", Subject: "the node", Reason: "it is not in the API", Effect: plan.Add,
	}
}

// Run implements [plan.Step].
func (s Register) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	return env.API.Register(ctx, s.Host, s.PodCIDRs)
}
