package step

import (
	"context"
	"fmt"
	"time"

	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/services"
)

// Register makes a node anew that someone has deleted from the API. It gets the pod range that its host still uses, if that is free.
type Register struct {
	Host     string
	PodCIDRs []string
}

// Describe implements [Step].
func (s Register) Describe() Description {
	return Description{Host: s.Host, Action: "register", Subject: "the node", Reason: "it is not in the API"}
}

// Run implements [Step].
func (s Register) Run(ctx context.Context, env *Env, _ Report) error {
	return env.API.Register(ctx, s.Host, s.PodCIDRs)
}

// AwaitKubelet waits until a node's status is that of the kubelet which has just started. Until then it may be Ready by the last one's word.
type AwaitKubelet struct{ Host string }

// Describe implements [Step].
func (s AwaitKubelet) Describe() Description {
	return Description{Host: s.Host, Action: "await", Subject: "the new kubelet's report"}
}

// Run implements [Step].
func (s AwaitKubelet) Run(ctx context.Context, env *Env, _ Report) error {
	kubelet, err := env.Hosts[s.Host].Docker.Inspect(ctx, services.Kubelet)
	if err != nil {
		return err
	}
	return poll.Until(ctx, gateTimeout, func(ctx context.Context) error {
		node, err := env.API.Node(ctx, s.Host)
		if err == nil && kube.Reported(node).Before(kubelet.Started.Truncate(time.Second)) {
			return poll.NotYet(fmt.Errorf("the kubelet has not reported to the API\nsee `slipway logs %s kubelet`", s.Host))
		}
		return err
	})
}

// AwaitLeader waits until a controller manager with new flags has led for a while. It meets most mistakes in them only then.
type AwaitLeader struct{ Host string }

// Describe implements [Step].
func (AwaitLeader) Describe() Description {
	return Description{Action: "await", Subject: "a leader among the controller managers"}
}

// Run implements [Step].
func (s AwaitLeader) Run(ctx context.Context, env *Env, _ Report) error {
	err := env.API.AwaitControllers(ctx)
	if err == nil || ctx.Err() != nil {
		return err
	}
	log := env.Hosts[s.Host].Docker.LastWords(ctx, services.ControllerManager)
	return fmt.Errorf("%w; its log on %s ends:\n%s\ncheck services.kube-controller in the cluster file, then run again", err, s.Host, log)
}
