package adopt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/services"
)

// DrainGradually cordons and drains a node that is about to change its runtime.
type DrainGradually struct {
	Host  string
	Input config.DrainInput
}

// Describe implements [plan.Step].
func (s DrainGradually) Describe() plan.Description {
	return plan.Description{Host: s.Host, Action: "drain", Subject: "the node", Reason: "its pods change their runtime", Interruptible: true}
}

// Run implements [plan.Step]. With no kubelet at work, no pod would be seen to end.
func (s DrainGradually) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	if err := env.API.Cordon(ctx, s.Host); err != nil {
		return err
	}
	kubelet, err := env.Hosts[s.Host].Docker.Inspect(ctx, services.Kubelet)
	if err != nil || !kubelet.Running {
		return err
	}
	if err = env.API.AwaitControllers(ctx); err == nil {
		err = env.API.Evacuate(ctx, s.Host, s.Input, func(note string) { report(0, 0, note) })
	}
	if err != nil {
		return errors.Join(err, env.API.Uncordon(context.WithoutCancel(ctx), s.Host))
	}
	return nil
}

// UncordonWhenReady lifts a node's cordon once it, and its DaemonSets' pods, work under the new runtime.
type UncordonWhenReady struct {
	Host       string
	Containerd bool // or else RKE's
}

// Describe implements [plan.Step].
func (s UncordonWhenReady) Describe() plan.Description {
	return plan.Description{Host: s.Host, Action: "await", Subject: "the node, and lift its cordon", Gate: "it and its DaemonSets' pods are Ready", Interruptible: true}
}

// Run implements [plan.Step].
func (s UncordonWhenReady) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	const patience = 5 * time.Minute
	isNew := func(id string) bool { return strings.HasPrefix(id, "containerd://") == s.Containerd }
	broken := map[types.UID]bool{}
	err := poll.Until(ctx, patience, func(ctx context.Context) error {
		node, err := env.API.Node(ctx, s.Host)
		if err != nil {
			return err
		} else if why := kube.NotReady(node); why != "" || !isNew(node.Status.NodeInfo.ContainerRuntimeVersion) {
			return poll.NotYet(errors.New("the node " + cmp.Or(why, "has not reported its new runtime")))
		}
		pods, err := env.API.Pods(ctx, "", metav1.ListOptions{FieldSelector: "spec.nodeName=" + s.Host})
		for _, pod := range pods {
			// One that was broken before is not this run's doing.
			broken[pod.UID] = broken[pod.UID] || kube.LongBroken(pod, 2*patience)
			moved := !slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return !isNew(c.ContainerID) })
			if kube.OwnerKind(pod) == "DaemonSet" && !broken[pod.UID] && (!moved || !kube.Serves(pod)) {
				report(0, 0, pod.Name)
				return poll.NotYet(fmt.Errorf("the pod %s/%s is not ready", pod.Namespace, pod.Name))
			}
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("%w\nsee `kubectl describe`; to go on regardless, run `kubectl uncordon %s` and then the same command", err, s.Host)
	}
	return env.API.Uncordon(ctx, s.Host)
}
