package kube

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/slipway-k8s/slipway/internal/kube/applyset"
	"github.com/slipway-k8s/slipway/templates"
)

// A Drift is how a live object compares with the desired one.
type Drift int

// The zero Drift is that of an object that was not seen.
const (
	Missing Drift = iota
	Differs
	Same
)

// Seen is what the API shows of an object. It is zero if the object does not exist.
type Seen struct {
	Drift Drift
	UID   string
	Ours  bool // Slipway has applied the object, and Helm has not taken it over
	// Unmarked is set if the object lacks only the annotation that says that Slipway has applied it.
	Unmarked bool
	// Unreadable is the server's reason for not showing the object.
	Unreadable string
	Images     []string
	// Addresses are those in the status of an Ingress, or of a Service of the type LoadBalancer.
	Addresses []string
	// Waiting says why the object is not ready. It is empty if the object is ready, or is of a kind that always is.
	Waiting string
	// Before is an object that differs as it is now, and After as it would be, both in JSON.
	// After is nil if the server refuses the change in a dry run.
	Before, After []byte
}

// errChanged says that someone wrote to the object between the two requests, so the difference may be theirs.
var errChanged = errors.New("the object has changed meanwhile")

// Compare says what applying an object would change. An object with no JSON is only looked for.
func (c *Client) Compare(ctx context.Context, o templates.Object) (Seen, error) {
	return c.compareListed(ctx, o, nil)
}

// compareListed takes the live object, if a list has had it.
func (c *Client) compareListed(
	ctx context.Context, o templates.Object, live *unstructured.Unstructured,
) (seen Seen, err error) {
	for range 5 {
		seen, err = c.compare(ctx, o, live)
		if !errors.Is(err, errChanged) {
			return seen, err
		}
		live = nil
	}
	return seen, nil
}

func (c *Client) compare(ctx context.Context, o templates.Object, live *unstructured.Unstructured) (_ Seen, err error) {
	if live == nil {
		live, err = c.get(ctx, o.Ref)
	}
	if errors.As(err, new(*apierrors.StatusError)) {
		return Seen{Drift: Differs, Unreadable: err.Error()}, nil
	}
	if live == nil {
		return Seen{}, err
	}
	unchanged := isUnchanged(o, live)
	live.SetManagedFields(nil) // they are the larger part of most objects
	seen, err := describe(live)
	switch {
	case err != nil || o.JSON == nil:
		return seen, err
	case unchanged:
		seen.Drift = Same
		return seen, nil
	}
	return c.compareByDryRun(ctx, o, live, seen)
}

func isUnchanged(o templates.Object, live *unstructured.Unstructured) bool {
	var wanted unstructured.Unstructured
	if json.Unmarshal(o.JSON, &wanted.Object) != nil {
		return false
	}
	err := unstructured.SetNestedField(wanted.Object, "true", "metadata", "annotations", appliedAnnotation)
	return err == nil && applyset.Unchanged(fieldManager, &wanted, live)
}

func (c *Client) compareByDryRun(
	ctx context.Context, o templates.Object, live *unstructured.Unstructured, seen Seen,
) (Seen, error) {
	var applied *unstructured.Unstructured
	err := c.try(ctx, func(ctx context.Context) (err error) {
		applied, err = c.apply(ctx, o, metav1.DryRunAll)
		return err
	})
	if errors.As(err, new(*apierrors.StatusError)) {
		seen.Before, err = contentOf(live)
		return seen, err // applying the object will say what is wrong
	} else if err != nil {
		return Seen{}, fmt.Errorf("compare %s: %w", o, err)
	}
	changed := live.GetResourceVersion() != applied.GetResourceVersion()
	removeServerFields(live)
	removeServerFields(applied)
	if reflect.DeepEqual(live, applied) {
		seen.Drift = Same
		return seen, nil
	}
	var beforeErr, afterErr error
	seen.Before, beforeErr = contentOf(live)
	seen.After, afterErr = contentOf(applied)
	if changed {
		return seen, errChanged
	}
	seen.Unmarked = reflect.DeepEqual(asMarked(live), asMarked(applied))
	return seen, errors.Join(beforeErr, afterErr)
}

// contentOf encodes an object without the fields that the server and kubectl keep for themselves.
func contentOf(object *unstructured.Unstructured) ([]byte, error) {
	object = object.DeepCopy()
	removeServerFields(object)
	for _, field := range []string{"generation", "uid", "creationTimestamp"} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	unstructured.RemoveNestedField(object.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
	encoded, err := object.MarshalJSON()
	if err != nil {
		return nil, fmt.Errorf("encode %s %s: %w", object.GetKind(), object.GetName(), err)
	}
	return encoded, nil
}

// describe returns what a live object says by itself, before any comparison.
func describe(live *unstructured.Unstructured) (Seen, error) {
	encoded, err := live.MarshalJSON()
	if err != nil {
		return Seen{}, fmt.Errorf("encode %s %s: %w", live.GetKind(), live.GetName(), err)
	}
	annotations := live.GetAnnotations()
	return Seen{
		Drift:   Differs,
		UID:     string(live.GetUID()),
		Ours:    annotations[appliedAnnotation] != "" && annotations["meta.helm.sh/release-name"] == "",
		Images:  templates.Object{JSON: encoded}.Images(),
		Waiting: whyNotReady(live), Addresses: addressesIn(live.GetKind(), encoded),
	}, nil
}

func removeServerFields(object *unstructured.Unstructured) {
	object.SetManagedFields(nil)
	object.SetResourceVersion("")
	unstructured.RemoveNestedField(object.Object, "status")
}

// asMarked gives an object Slipway's annotation, and removes the generation, which adding the annotation may raise.
func asMarked(object *unstructured.Unstructured) *unstructured.Unstructured {
	annotations := map[string]string{appliedAnnotation: "true"}
	maps.Copy(annotations, object.GetAnnotations())
	object.SetAnnotations(annotations)
	object.SetGeneration(0)
	return object
}
