package kube

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
)

// WithWarnings adds to the error of a wait the last warnings about up to three pods that are scheduled and pending.
// Only an event tells why a pod's sandbox or volumes cannot be made.
func (c *Client) WithWarnings(ctx context.Context, err error, pods []corev1.Pod) error {
	if err == nil || ctx.Err() != nil {
		return err
	}
	stuck := slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool {
		return pod.Status.Phase != corev1.PodPending || pod.Spec.NodeName == "" || pod.DeletionTimestamp != nil
	})
	for _, pod := range stuck[:min(len(stuck), 3)] {
		if warning := c.lastWarning(ctx, pod); warning != "" {
			err = fmt.Errorf("%w\nthe last warning about %s: %s", err, pod.Name, warning)
		}
	}
	return err
}

// lastWarning is empty if there is none, or it cannot be read.
func (c *Client) lastWarning(ctx context.Context, pod corev1.Pod) string {
	var events *corev1.EventList
	selector := fields.Set{"involvedObject.uid": string(pod.UID), "type": corev1.EventTypeWarning}.String()
	err := c.try(ctx, func(ctx context.Context) (err error) {
		events, err = c.typed.CoreV1().Events(pod.Namespace).List(ctx, metav1.ListOptions{FieldSelector: selector})
		return err
	})
	if err != nil {
		return ""
	}
	// The pod has found a node since.
	warnings := slices.DeleteFunc(events.Items, func(e corev1.Event) bool { return e.Reason == "FailedScheduling" })
	if len(warnings) == 0 {
		return ""
	}
	byTime := func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) }
	return slices.MaxFunc(warnings, byTime).Message
}
