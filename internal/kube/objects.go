package kube

import (
	"context"
	"fmt"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/slipway-k8s/slipway/templates"
)

// A Drift is how a live object compares with ours.
type Drift int

// The zero Drift is that of an object that was not seen.
const (
	Missing Drift = iota
	Differs
	Same
)

func (c *Client) resource(o templates.Object) dynamic.ResourceInterface {
	plural, _ := meta.UnsafeGuessKindToResource(schema.FromAPIVersionAndKind(o.APIVersion, o.Kind))
	return c.dynamic.Resource(plural).Namespace(o.Namespace)
}

func (c *Client) apply(ctx context.Context, o templates.Object, dryRun ...string) (*unstructured.Unstructured, error) {
	return c.resource(o).Patch(ctx, o.Name, types.ApplyPatchType, o.JSON,
		metav1.PatchOptions{FieldManager: fieldManager, Force: new(true), DryRun: dryRun})
}

// Apply creates or updates an object. Fields that others set, and we do not, stay.
func (c *Client) Apply(ctx context.Context, o templates.Object) error {
	err := c.retry(ctx, func(ctx context.Context) error {
		_, err := c.apply(ctx, o)
		return err
	})
	if err != nil {
		return fmt.Errorf("apply %s: %w", o, err)
	}
	return nil
}

// Compare asks the server what applying an object would make of it. Nothing is stored.
func (c *Client) Compare(ctx context.Context, o templates.Object) (Drift, error) {
	var live, applied *unstructured.Unstructured
	err := c.try(ctx, func(ctx context.Context) (err error) {
		if live, err = c.resource(o).Get(ctx, o.Name, metav1.GetOptions{}); err == nil {
			applied, err = c.apply(ctx, o, metav1.DryRunAll)
		}
		return err
	})
	switch {
	case apierrors.IsNotFound(err):
		return Missing, nil
	case apierrors.IsInvalid(err):
		return Differs, nil // applying it will say what is wrong
	case err != nil:
		return Missing, fmt.Errorf("compare %s: %w", o, err)
	}
	for _, object := range []*unstructured.Unstructured{live, applied} {
		object.SetManagedFields(nil)
		object.SetResourceVersion("")
		unstructured.RemoveNestedField(object.Object, "status")
	}
	if reflect.DeepEqual(live, applied) {
		return Same, nil
	}
	return Differs, nil
}
