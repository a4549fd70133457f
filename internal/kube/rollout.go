package kube

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/templates"
)

// Rolls reports whether an object is a workload that [Client.Rollout] knows.
func Rolls(o templates.Object) bool { return o.Kind == "Deployment" || o.Kind == "DaemonSet" }

// Rollout returns how many of a workload's pods are of its newest template and available, and whether that is all of them.
func (c *Client) Rollout(ctx context.Context, o templates.Object) (ready, wanted int32, done bool, err error) {
	err = c.try(ctx, func(ctx context.Context) error {
		if o.Kind == "DaemonSet" {
			set, err := c.typed.AppsV1().DaemonSets(o.Namespace).Get(ctx, o.Name, metav1.GetOptions{})
			if err == nil {
				ready, wanted = min(set.Status.UpdatedNumberScheduled, set.Status.NumberAvailable), set.Status.DesiredNumberScheduled
				done = set.Status.ObservedGeneration >= set.Generation && ready >= wanted
			}
			return err
		}
		d, err := c.typed.AppsV1().Deployments(o.Namespace).Get(ctx, o.Name, metav1.GetOptions{})
		if err == nil {
			ready, wanted = min(d.Status.UpdatedReplicas, d.Status.AvailableReplicas), *d.Spec.Replicas
			done = d.Status.ObservedGeneration >= d.Generation && ready >= wanted && d.Status.Replicas <= wanted
		}
		return err
	})
	return ready, wanted, done, err
}
