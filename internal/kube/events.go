package kube

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/slipway-k8s/slipway/docker"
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
	var limit string
	for _, pod := range stuck[:min(len(stuck), 3)] {
		warnings := c.warnings(ctx, pod)
		if len(warnings) == 0 {
			continue
		}
		err = fmt.Errorf("%w\nthe last warning about %s: %s", err, pod.Name, warnings[len(warnings)-1])
		// The kubelet repeats a pull with backoff, and its later warnings name only the backoff.
		if i := slices.IndexFunc(warnings, docker.IsRateLimit); i >= 0 {
			limit = warnings[i]
		}
	}
	if limit != "" {
		return fmt.Errorf("%w\n%w (%s)\n%s", err, docker.ErrRateLimit, limit, docker.RateLimitFix)
	}
	return err
}

// warnings returns the warnings about a pod, oldest first. It returns none if they cannot be read.
func (c *Client) warnings(ctx context.Context, pod corev1.Pod) []string {
	var events *corev1.EventList
	selector := fields.Set{"involvedObject.uid": string(pod.UID), "type": corev1.EventTypeWarning}.String()
	err := c.try(ctx, func(ctx context.Context) (err error) {
		events, err = c.typed.CoreV1().Events(pod.Namespace).List(ctx, metav1.ListOptions{FieldSelector: selector})
		return err
	})
	if err != nil {
		return nil
	}
	// The pod has found a node since.
	warnings := slices.DeleteFunc(events.Items, func(e corev1.Event) bool { return e.Reason == "FailedScheduling" })
	byTime := func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) }
	slices.SortStableFunc(warnings, byTime)
	var messages []string
	for _, warning := range warnings {
		messages = append(messages, warning.Message)
	}
	return messages
}
