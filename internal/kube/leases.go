package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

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

// LeaseHolder says who leads among the replicas of a control-plane component.
func (c *Client) LeaseHolder(ctx context.Context, name string) (holder string, err error) {
	err = c.retry(ctx, func(ctx context.Context) error {
		lease, err := c.typed.CoordinationV1().Leases(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{})
		if err == nil && lease.Spec.HolderIdentity != nil {
			holder = *lease.Spec.HolderIdentity
		}
		return err
	})
	return holder, err
}

// ReleaseLease frees a lease, unless someone else than this holder has it by now. The holder must have ended.
func (c *Client) ReleaseLease(ctx context.Context, name, holder string) error {
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value string `json:"value"`
	}
	const field = "/spec/holderIdentity"
	patch, err := json.Marshal([]operation{{"test", field, holder}, {"replace", field, ""}})
	if err != nil {
		return fmt.Errorf("encode a patch: %w", err)
	}
	return c.retry(ctx, func(ctx context.Context) error {
		leases := c.typed.CoordinationV1().Leases(metav1.NamespaceSystem)
		_, err := leases.Patch(ctx, name, types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
		return err
	})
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
