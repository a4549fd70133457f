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
	Ready   bool               // the node was Ready, and must become Ready again
	Version string             // the version that the kubelet must report, if it is known
}

// Describe implements [plan.Step].
func (s Replace) Describe() plan.Description {
	d := plan.Description{Host: s.Host, Action: "replace", Gate: "the node is Ready"}
	if s.Drain != nil {
		d.Action = "drain and replace"
	}
	var names, reasons []string
	for _, deploy := range s.Deploys {
		names = append(names, deploy.Component.Spec.Name)
		reasons = append(reasons, deploy.Reason)
	}
	d.Subject, d.Reason = strings.Join(names, ", "), strings.Join(reasons, "; ")
	return d
}

// Run implements [plan.Step].
func (s Replace) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	return s.replace(ctx, env.API, report, func(deploy component.Deploy) error { return deploy.Run(ctx, env, report) })
}

// replace also uncordons the node after a failure, since the node then runs its old containers again.
func (s Replace) replace(
	ctx context.Context, api nodeAPI, report plan.Report, run func(component.Deploy) error,
) (err error) {
	if s.Drain != nil {
		if err := api.Cordon(ctx, s.Host); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, api.Uncordon(context.WithoutCancel(ctx), s.Host)) }()
		report(0, 0, "draining")
		if err := (Drain{s.Host, *s.Drain}).drain(ctx, api, report); err != nil {
			return err
		}
	}
	for _, deploy := range s.Deploys {
		if deploy.Component.Spec.Name == services.Kubelet && s.Ready {
			// A node stays Ready for a while without a kubelet, so wait for the new kubelet's heartbeat.
			var lastBeat string
			deploy.WhileStopped = func(ctx context.Context) (err error) {
				lastBeat, err = api.Heartbeat(ctx, s.Host)
				return err
			}
			deploy.BeforeProbe = func(ctx context.Context) error { return s.backInService(ctx, api, lastBeat) }
		}
		if err := run(deploy); err != nil {
			return err
		}
	}
	return nil
}

func (s Replace) backInService(ctx context.Context, api nodeAPI, lastBeat string) error {
	if beat, err := api.Heartbeat(ctx, s.Host); err != nil || beat == lastBeat {
		return errors.Join(errors.New("the kubelet has not reported to the API"), err)
	}
	node, err := api.Node(ctx, s.Host)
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
