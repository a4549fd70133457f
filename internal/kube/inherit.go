package kube

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"

	"github.com/slipway-k8s/slipway/templates"
)

// Inherit makes Slipway the manager of the fields that kubectl has set in an object.
// The next apply then removes those of them that Slipway does not set.
func (c *Client) Inherit(ctx context.Context, r templates.Ref) error {
	return c.retry(ctx, func(ctx context.Context) error {
		live, err := c.get(ctx, r)
		if live == nil {
			return err
		}
		managers := sets.New("before-first-apply")
		for _, fields := range live.GetManagedFields() {
			if strings.HasPrefix(fields.Manager, "kubectl") {
				managers.Insert(fields.Manager)
			}
		}
		patch, err := csaupgrade.UpgradeManagedFieldsPatch(live, managers, fieldManager)
		if patch == nil {
			return err
		}
		resource, err := c.resource(ctx, r)
		if err == nil {
			_, err = resource.Patch(ctx, r.Name, types.JSONPatchType, patch, metav1.PatchOptions{})
		}
		return err
	})
}

// Rebind applies a role binding. An existing binding to another role is deleted first, since roleRef cannot change.
func (c *Client) Rebind(ctx context.Context, o templates.Object) error {
	if err := c.Apply(ctx, o); !apierrors.IsInvalid(err) || !strings.Contains(err.Error(), "roleRef") {
		return err
	}
	if err := c.Remove(ctx, o.Ref, false); err != nil {
		return err
	}
	return c.Apply(ctx, o)
}

// Remove deletes the object with this name, if it exists. With orphan, the object's pods keep running.
func (c *Client) Remove(ctx context.Context, r templates.Ref, orphan bool) error {
	policy := metav1.DeletePropagationBackground
	if orphan {
		policy = metav1.DeletePropagationOrphan
	}
	return c.retry(ctx, func(ctx context.Context) error {
		resource, err := c.resource(ctx, r)
		if err == nil {
			err = resource.Delete(ctx, r.Name, metav1.DeleteOptions{PropagationPolicy: &policy})
		}
		if err == nil || apierrors.IsNotFound(err) || errors.Is(err, errNoKind) {
			return nil
		}
		return fmt.Errorf("delete %s: %w", r, err)
	})
}
