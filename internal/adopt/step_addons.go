package adopt

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/internal/rke"
	"github.com/slipway-k8s/slipway/templates"
)

// TakeOverObject lets an object that RKE applied be applied by us, with nothing of RKE's left in it.
type TakeOverObject struct{ Object templates.Ref }

// Describe implements [plan.Step].
func (s TakeOverObject) Describe() plan.Description {
	return plan.Description{Action: "take over", Subject: s.Object.String()}
}

// Run implements [plan.Step].
func (s TakeOverObject) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	return env.API.Inherit(ctx, s.Object)
}

// Rebind applies a binding whose name RKE may have used for another role.
type Rebind struct{ Object templates.Object }

// Describe implements [plan.Step].
func (s Rebind) Describe() plan.Description {
	return plan.Description{Action: "replace", Subject: s.Object.String()}
}

// Run implements [plan.Step].
func (s Rebind) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	return env.API.Rebind(ctx, s.Object)
}

// ReplaceNginx ends ingress-nginx's pods one at a time, each once Traefik serves where the last one was. They have the same ports.
type ReplaceNginx struct{ Timeout time.Duration }

// Describe implements [plan.Step].
func (ReplaceNginx) Describe() plan.Description {
	return plan.Description{Action: "replace", Subject: "ingress-nginx's pods", Reason: "one node at a time", Gate: "Traefik is ready there", Destroys: true}
}

// Run implements [plan.Step].
func (s ReplaceNginx) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	if err := env.API.Remove(ctx, rke.Nginx(), true); err != nil {
		return err
	}
	ours := templates.Ref{APIVersion: "apps/v1", Kind: "DaemonSet", Namespace: templates.Namespace, Name: templates.IngressDaemonSet}
	// nginx may take five minutes to let its connections end.
	for done := false; !done; {
		var last []corev1.Pod
		err := poll.Until(ctx, s.Timeout+5*time.Minute, func(ctx context.Context) error {
			old, err := env.API.Pods(ctx, rke.NginxNamespace, metav1.ListOptions{LabelSelector: rke.NginxPods})
			if done = len(old) == 0; err != nil || done {
				return err
			}
			waiting, heirs, err := env.API.Rollout(ctx, ours)
			if err != nil {
				return err
			} else if waiting != "" && len(heirs.Pods) == 0 {
				return poll.NotYet(errors.New(waiting))
			}
			last = heirs.Pods
			if err := awaitTurn(old, heirs.Pods); err != nil {
				return poll.NotYet(err)
			}
			report(0, 0, old[0].Spec.NodeName)
			return env.API.Remove(ctx, templates.Ref{APIVersion: "v1", Kind: "Pod", Namespace: rke.NginxNamespace, Name: old[0].Name}, false)
		})
		if err != nil {
			return env.API.WithWarnings(ctx, err, last)
		}
	}
	return nil
}

// awaitTurn says why no further pod of nginx may go yet.
func awaitTurn(old, heirs []corev1.Pod) error {
	held := map[string]bool{}
	for _, pod := range old {
		if held[pod.Spec.NodeName] = true; pod.DeletionTimestamp != nil {
			return fmt.Errorf("the pod %s has not ended", pod.Name)
		}
	}
	for _, pod := range heirs {
		if node := kube.NodeOf(pod); !held[node] && !kube.Serves(pod) {
			return fmt.Errorf("the pod %s/%s on %s is not ready", pod.Namespace, pod.Name, node)
		}
	}
	return nil
}
