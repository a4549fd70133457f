package node

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/phase/component"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/services"
)

// Replace replaces a node's runtime and kubelet, and returns once the node is back in service.
type Replace struct {
	Host    string
	Deploys []component.Deploy
	Drain   *config.DrainInput // nil leaves its pods running
	Ready   bool               // it was Ready, and must be again
	Version string             // that the kubelet must report, if it is known
}

// Describe implements [plan.Step].
func (s Replace) Describe() plan.Description {
	d := plan.Description{Host: s.Host, Action: "replace", Gate: "the node is Ready"}
	if s.Drain != nil {
		d.Action = "drain and replace"
	}
	var names, reasons []string
	for _, deploy := range s.Deploys {
		names, reasons = append(names, deploy.Component.Spec.Name), append(reasons, deploy.Reason)
	}
	d.Subject, d.Reason = strings.Join(names, ", "), strings.Join(reasons, "; ")
	return d
}

// Run implements [plan.Step]. After a failure the node runs what it did before, so its cordon is lifted then too.
func (s Replace) Run(ctx context.Context, env *plan.Env, report plan.Report) (err error) {
	if s.Drain != nil {
		if err := env.API.Cordon(ctx, s.Host); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, env.API.Uncordon(context.WithoutCancel(ctx), s.Host)) }()
		report(0, 0, "draining")
		if err := (Drain{s.Host, *s.Drain}).Run(ctx, env, report); err != nil {
			return err
		}
	}
	for _, deploy := range s.Deploys {
		if deploy.Component.Spec.Name == services.Kubelet && s.Ready {
			// A node stays Ready for a while after its kubelet has lost the API, so wait for the new one's heartbeat.
			var last string
			deploy.WhileStopped = func(ctx context.Context) (err error) { last, err = env.API.Heartbeat(ctx, s.Host); return err }
			deploy.BeforeProbe = func(ctx context.Context) error { return s.backInService(ctx, env, last) }
		}
		if err := deploy.Run(ctx, env, report); err != nil {
			return err
		}
	}
	return nil
}

func (s Replace) backInService(ctx context.Context, env *plan.Env, lastBeat string) error {
	if beat, err := env.API.Heartbeat(ctx, s.Host); err != nil || beat == lastBeat {
		return errors.Join(errors.New("the kubelet has not reported to the API"), err)
	}
	node, err := env.API.Node(ctx, s.Host)
	switch {
	case err != nil:
		return err
	case kube.NotReady(node) != "":
		return errors.New("the node " + kube.NotReady(node))
	case !strings.HasPrefix(node.Status.NodeInfo.KubeletVersion, s.Version):
		return fmt.Errorf("the node reports kubelet version %s, not %s", node.Status.NodeInfo.KubeletVersion, s.Version)
	}
	return nil
}
