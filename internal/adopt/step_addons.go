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

// TakeOverObject makes Slipway the owner of an object that RKE applied, so that the next apply removes RKE's fields.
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

// ReplaceNginx deletes ingress-nginx's pods one at a time, because Traefik needs the same host ports.
// It deletes the next pod only when Traefik is ready on the node of the previous pod.
type ReplaceNginx struct{ Timeout time.Duration }

// Describe implements [plan.Step].
func (ReplaceNginx) Describe() plan.Description {
	return plan.Description{
		Action: "replace", Subject: "ingress-nginx's pods", Reason: "one node at a time",
		Gate: "Traefik is ready there", Destroys: true,
	}
}

// Run implements [plan.Step].
func (s ReplaceNginx) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	return s.replace(ctx, env.API, report)
}

// ingressAPI is the part of the API that [ReplaceNginx] uses.
type ingressAPI interface {
	Remove(ctx context.Context, r templates.Ref, orphan bool) error
	Pods(ctx context.Context, namespace string, options metav1.ListOptions) ([]corev1.Pod, error)
	Rollout(ctx context.Context, r templates.Ref) (string, kube.Readiness, error)
	WithWarnings(ctx context.Context, err error, pods []corev1.Pod) error
}

func (s ReplaceNginx) replace(ctx context.Context, api ingressAPI, report plan.Report) error {
	if err := api.Remove(ctx, rke.Nginx(), true); err != nil {
		return err
	}
	ours := templates.Ref{
		APIVersion: "apps/v1", Kind: "DaemonSet", Namespace: templates.Namespace, Name: templates.IngressDaemonSet,
	}
	// nginx may take five minutes to let its connections end.
	for done := false; !done; {
		var last []corev1.Pod
		err := poll.Until(ctx, s.Timeout+5*time.Minute, func(ctx context.Context) error {
			old, err := api.Pods(ctx, rke.NginxNamespace, metav1.ListOptions{LabelSelector: rke.NginxPods})
			done = err == nil && len(old) == 0
			if err != nil || done {
				return err
			}
			waiting, traefik, err := api.Rollout(ctx, ours)
			if err != nil {
				return err
			}
			if waiting != "" && len(traefik.Pods) == 0 {
				return poll.NotYet(errors.New(waiting))
			}
			last = traefik.Pods
			if err := checkNextMayStop(old, traefik.Pods); err != nil {
				return poll.NotYet(err)
			}
			report(0, 0, old[0].Spec.NodeName)
			next := templates.Ref{APIVersion: "v1", Kind: "Pod", Namespace: rke.NginxNamespace, Name: old[0].Name}
			return api.Remove(ctx, next, false)
		})
		if err != nil {
			return api.WithWarnings(ctx, err, last)
		}
	}
	return nil
}

// checkNextMayStop fails while an nginx pod is terminating, or Traefik is not ready on a node that nginx has left.
func checkNextMayStop(nginx, traefik []corev1.Pod) error {
	held := map[string]bool{}
	for _, pod := range nginx {
		held[pod.Spec.NodeName] = true
		if pod.DeletionTimestamp != nil {
			return fmt.Errorf("the pod %s is still terminating", pod.Name)
		}
	}
	for _, pod := range traefik {
		if node := kube.NodeOf(pod); !held[node] && !kube.Serves(pod) {
			return fmt.Errorf("the pod %s/%s on %s is not ready", pod.Namespace, pod.Name, node)
		}
	}
	return nil
}
