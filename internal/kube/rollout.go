package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-k8s/slipway/templates"
)

// Rolls reports whether an object is a workload that keeps pods running.
func Rolls(r templates.Ref) bool {
	return r.Group() == "apps" && (r.Kind == "Deployment" || r.Kind == "DaemonSet" || r.Kind == "StatefulSet")
}

// Awaited reports whether an object takes time to be ready.
func Awaited(r templates.Ref) bool { return Rolls(r) || r.Kind == "APIService" }

// A workload has the fields by which each of the [Awaited] kinds shows that it is ready.
type workload struct {
	Kind     string
	Metadata struct {
		Namespace  string
		Generation int64
	}
	Spec struct {
		Replicas       int
		Paused         bool
		Selector       *metav1.LabelSelector
		UpdateStrategy struct {
			Type          string
			RollingUpdate struct{ Partition int }
		}
	}
	Status struct {
		ObservedGeneration                                              int64
		Replicas, UpdatedReplicas, AvailableReplicas                    int
		DesiredNumberScheduled, UpdatedNumberScheduled, NumberAvailable int
		Conditions                                                      []struct{ Type, Status, Message string }
	}
}

func workloadOf(live *unstructured.Unstructured) (w workload) {
	if Awaited(templates.Ref{APIVersion: live.GetAPIVersion(), Kind: live.GetKind()}) {
		encoded, _ := live.MarshalJSON() // it has just been decoded, and is of a known kind
		_ = json.Unmarshal(encoded, &w)
	}
	return w
}

func (w workload) waiting() string {
	s := w.Status
	for _, condition := range s.Conditions {
		if w.Kind == "APIService" && condition.Status == "True" {
			return ""
		} else if w.Kind == "APIService" || condition.Type == "ReplicaFailure" {
			return condition.Message
		}
	}
	wanted, updated, available := w.Spec.Replicas, s.UpdatedReplicas+w.Spec.UpdateStrategy.RollingUpdate.Partition, s.AvailableReplicas
	if w.Kind == "DaemonSet" {
		wanted, updated, available = s.DesiredNumberScheduled, s.UpdatedNumberScheduled, s.NumberAvailable
	}
	if w.Spec.UpdateStrategy.Type == "OnDelete" {
		updated = wanted
	}
	switch ready := min(updated, available); {
	case w.Kind == "" || w.Spec.Paused:
	case w.Kind == "APIService" || s.ObservedGeneration < w.Metadata.Generation:
		return "it has not been acted on"
	case ready < wanted:
		return fmt.Sprintf("%d of %d pods are new and available", ready, wanted)
	case s.Replicas > wanted:
		return "an old pod is still there"
	}
	return ""
}

// Rollout says why an object is not ready, if it is not, and returns its pods then.
func (c *Client) Rollout(ctx context.Context, r templates.Ref) (waiting string, pods Readiness, err error) {
	live, err := c.get(ctx, r)
	if live == nil {
		return "", pods, cmp.Or(err, errors.New("it is not there"))
	}
	w := workloadOf(live)
	pods.Rolled = min(w.Status.UpdatedReplicas+w.Status.UpdatedNumberScheduled, w.Status.AvailableReplicas+w.Status.NumberAvailable)
	if waiting = w.waiting(); waiting == "" || w.Spec.Selector == nil {
		return waiting, pods, nil
	}
	err = c.try(ctx, func(ctx context.Context) error {
		list, err := c.typed.CoreV1().Pods(w.Metadata.Namespace).List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(w.Spec.Selector)})
		if err == nil {
			pods.Pods = list.Items
		}
		return err
	})
	for _, pod := range pods.Pods {
		if why := PodTrouble(pod); why != "" {
			return why, pods, err
		}
	}
	return waiting, pods, err
}
