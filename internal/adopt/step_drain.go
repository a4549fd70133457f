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
	Pace  kube.Pace
}

// Describe implements [plan.Step].
func (s DrainGradually) Describe() plan.Description {
	return plan.Description{
		Host: s.Host, Action: "drain", Subject: "the node", Reason: "its pods move to another container runtime",
		Interruptible: true,
	}
}

// Run implements [plan.Step]. If the kubelet is not running, it only cordons, because no pod would finish terminating.
func (s DrainGradually) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	if err := env.API.Cordon(ctx, s.Host); err != nil {
		return err
	}
	kubelet, err := env.Hosts[s.Host].Docker.Inspect(ctx, services.Kubelet)
	if err != nil || !kubelet.Running {
		return err
	}
	if err = env.API.AwaitControllers(ctx); err == nil {
		err = env.API.DrainGradually(ctx, s.Host, s.Input, s.Pace, func(note string) { report(0, 0, note) })
	}
	if errors.Is(err, kube.ErrReplicasNotReady) {
		err = fmt.Errorf("%w\n%s", err, workloadsFix)
	}
	if err != nil {
		return errors.Join(err, env.API.Uncordon(context.WithoutCancel(ctx), s.Host))
	}
	return nil
}

// UncordonWhenReady uncordons a node once the node and its DaemonSets' pods are Ready with the new runtime.
type UncordonWhenReady struct {
	Host       string
	Containerd bool // the new runtime is containerd; in a rollback it is Docker
}

// Describe implements [plan.Step].
func (s UncordonWhenReady) Describe() plan.Description {
	return plan.Description{
		Host: s.Host, Action: "await", Subject: "the node, and uncordon it",
		Gate: "the node and its DaemonSets' pods are Ready", Interruptible: true,
	}
}

// Run implements [plan.Step].
func (s UncordonWhenReady) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	return s.uncordon(ctx, env.API, report)
}

// nodeAPI is the part of the API that [UncordonWhenReady] uses.
type nodeAPI interface {
	Node(ctx context.Context, name string) (*corev1.Node, error)
	Pods(ctx context.Context, namespace string, options metav1.ListOptions) ([]corev1.Pod, error)
	Uncordon(ctx context.Context, name string) error
}

func (s UncordonWhenReady) uncordon(ctx context.Context, api nodeAPI, report plan.Report) error {
	const timeout = 5 * time.Minute
	isNew := func(id string) bool { return strings.HasPrefix(id, "containerd://") == s.Containerd }
	inOldRuntime := func(c corev1.ContainerStatus) bool { return !isNew(c.ContainerID) }
	broken := map[types.UID]bool{}
	err := poll.Until(ctx, timeout, func(ctx context.Context) error {
		node, err := api.Node(ctx, s.Host)
		if err != nil {
			return err
		}
		if why := kube.NotReady(node); why != "" || !isNew(node.Status.NodeInfo.ContainerRuntimeVersion) {
			return poll.NotYet(errors.New("the node " + cmp.Or(why, "has not reported its new runtime")))
		}
		pods, err := api.Pods(ctx, "", metav1.ListOptions{FieldSelector: "spec.nodeName=" + s.Host})
		for _, pod := range pods {
			// Do not wait for a pod that was broken before this run.
			broken[pod.UID] = broken[pod.UID] || kube.LongBroken(pod, 2*timeout)
			ready := kube.Serves(pod) && !slices.ContainsFunc(pod.Status.ContainerStatuses, inOldRuntime)
			if kube.OwnerKind(pod) == "DaemonSet" && !broken[pod.UID] && !ready {
				report(0, 0, pod.Name)
				return poll.NotYet(fmt.Errorf("the pod %s/%s is not ready", pod.Namespace, pod.Name))
			}
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("%w\nsee `kubectl describe`; to continue anyway, "+
			"run `kubectl uncordon %s` and then the same command", err, s.Host)
	}
	return api.Uncordon(ctx, s.Host)
}
