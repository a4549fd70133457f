package kube

import (
	"cmp"
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/internal/poll"
)

var errNoLeader = errors.New("no controller manager keeps its lease")

// Heartbeat returns a value that changes each time a node's kubelet renews its lease.
func (c *Client) Heartbeat(ctx context.Context, name string) (string, error) {
	var beat string
	err := c.retry(ctx, func(ctx context.Context) error {
		lease, err := c.typed.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(ctx, name, metav1.GetOptions{})
		if err == nil {
			beat = lease.ResourceVersion
		} else if !apierrors.IsNotFound(err) {
			return err
		}
		return nil
	})
	return beat, err
}

// AwaitControllers returns once a controller manager is seen to lead, and has had time to start its controllers.
// A pod that is evicted before then dies with its address still in its Service.
func (c *Client) AwaitControllers(ctx context.Context) error {
	const timeToStart = 5 * time.Second
	leases := c.typed.CoordinationV1().Leases(metav1.NamespaceSystem)
	var firstRenewal time.Time
	leads := func(ctx context.Context) error {
		lease, err := leases.Get(ctx, "kube-controller-manager", metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
			return nil // the controller manager runs with no election
		case err != nil:
			return err
		case lease.Spec.RenewTime == nil || lease.Spec.AcquireTime == nil:
			return errNoLeader
		}
		renewed := lease.Spec.RenewTime.Time
		firstRenewal = cmp.Or(firstRenewal, renewed)
		if renewed.Equal(firstRenewal) || renewed.Sub(lease.Spec.AcquireTime.Time) < timeToStart {
			return errNoLeader
		}
		return nil
	}
	return poll.Until(ctx, retryTimeout, func(ctx context.Context) error { return poll.NotYet(c.try(ctx, leads)) })
}
