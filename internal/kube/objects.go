package kube

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/templates"
)

const appliedAnnotation = "slipway-k8s.github.io/applied"

// Native is true of the kinds that every cluster has.
func Native(r templates.Ref) bool {
	return scheme.Scheme.IsGroupRegistered(r.Group()) || r.Kind == "APIService"
}

func (c *Client) apply(ctx context.Context, o templates.Object, dryRun ...string) (*unstructured.Unstructured, error) {
	resource, err := c.resource(ctx, o.Ref)
	if err != nil {
		return nil, err
	}
	// An object with nothing but a name would otherwise show no sign of who applied it.
	const mark = `{"metadata": {"annotations": {"` + appliedAnnotation + `": "true"}}}`
	marked, err := jsonpatch.MergePatch(o.JSON, []byte(mark))
	if err != nil {
		return nil, err
	}
	options := metav1.PatchOptions{FieldManager: fieldManager, Force: new(true), DryRun: dryRun}
	return resource.Patch(ctx, o.Name, types.ApplyPatchType, marked, options)
}

// Apply creates or updates an object. Fields that only others set are left as they are.
func (c *Client) Apply(ctx context.Context, o templates.Object) error {
	began := time.Now()
	return poll.Until(ctx, retryTimeout, func(ctx context.Context) error {
		err := c.try(ctx, func(ctx context.Context) error {
			_, err := c.apply(ctx, o)
			return err
		})
		switch {
		case isAllocated(err):
			return c.explainAllocation(ctx, o, err)
		case isTooEarly(err) && time.Since(began) < 10*time.Second:
			return poll.NotYet(err)
		case serverFault(err) || apierrors.IsConflict(err):
			return poll.NotYet(err)
		}
		return err
	})
}

// Merge changes some fields of an object with a JSON merge patch. An object that does not exist is no error.
func (c *Client) Merge(ctx context.Context, r templates.Ref, patch string) error {
	return c.retry(ctx, func(ctx context.Context) error {
		resource, err := c.resource(ctx, r)
		if err == nil {
			options := metav1.PatchOptions{FieldManager: fieldManager}
			_, err = resource.Patch(ctx, r.Name, types.MergePatchType, []byte(patch), options)
		}
		if err == nil || apierrors.IsNotFound(err) {
			return nil
		}
		return fmt.Errorf("change %s: %w", r, err)
	})
}

// isTooEarly is true of the errors that follow a new definition or a new namespace for a moment:
// the kind is not served yet, or the namespace has no service account yet. An admission policy also takes a moment
// to forget a static pod.
func isTooEarly(err error) bool {
	noServiceAccount := apierrors.IsForbidden(err) && strings.Contains(err.Error(), "looking up service account")
	guarded := apierrors.IsForbidden(err) && strings.Contains(err.Error(), templates.PolicyGuard)
	return noServiceAccount || guarded || errors.Is(err, errNoKind)
}

// get returns nil if there is no such object.
func (c *Client) get(ctx context.Context, r templates.Ref) (live *unstructured.Unstructured, err error) {
	err = c.try(ctx, func(ctx context.Context) error {
		resource, err := c.resource(ctx, r)
		if err == nil {
			live, err = resource.Get(ctx, r.Name, metav1.GetOptions{})
		}
		return err
	})
	if apierrors.IsNotFound(err) || errors.Is(err, errNoKind) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("read %s: %w", r, err)
	}
	return live, nil
}

// Delete deletes an object only if it still has this UID. If wait is set, it waits until a workload's pods have gone.
func (c *Client) Delete(ctx context.Context, r templates.Ref, uid string, wait bool) error {
	policy := metav1.DeletePropagationBackground
	wait = wait && Rolls(r)
	if wait {
		policy = metav1.DeletePropagationForeground
	}
	return poll.Until(ctx, retryTimeout, func(ctx context.Context) error {
		live, err := c.get(ctx, r)
		if live == nil || string(live.GetUID()) != uid {
			return poll.NotYet(err)
		} else if live.GetDeletionTimestamp() != nil {
			if wait {
				return poll.NotYet(errors.New("its pods have not ended"))
			}
			return nil
		}
		err = c.retry(ctx, func(ctx context.Context) error {
			resource, err := c.resource(ctx, r)
			if err != nil {
				return err
			}
			options := metav1.DeleteOptions{PropagationPolicy: &policy, Preconditions: metav1.NewUIDPreconditions(uid)}
			return resource.Delete(ctx, r.Name, options)
		})
		if err == nil || apierrors.IsNotFound(err) {
			return poll.NotYet(errors.New("the object still exists"))
		}
		return err
	})
}

// Read returns an object as its Go type, or nil if there is none.
func Read[T any](ctx context.Context, c *Client, r templates.Ref) (*T, error) {
	live, err := c.get(ctx, r)
	if live == nil {
		return nil, err
	}
	typed := new(T)
	return typed, runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, typed)
}

// List names the objects of a kind and namespace that have some labels.
func (c *Client) List(ctx context.Context, kind templates.Ref, selector string) (found []templates.Ref, err error) {
	err = c.retry(ctx, func(ctx context.Context) error {
		resource, err := c.resource(ctx, kind)
		if err != nil {
			return err
		}
		list, err := resource.List(ctx, metav1.ListOptions{LabelSelector: selector})
		if err != nil {
			return fmt.Errorf("list the %ss: %w", kind.Kind, err)
		}
		for _, item := range list.Items {
			kind.Name = item.GetName()
			found = append(found, kind)
		}
		return nil
	})
	return found, err
}
