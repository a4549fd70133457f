package kube

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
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

// A Drift is how a live object compares with ours.
type Drift int

// The zero Drift is that of an object that was not seen.
const (
	Missing Drift = iota
	Differs
	Same
)

// Seen is what the API shows of an object. It is zero if there is none.
type Seen struct {
	Drift Drift
	UID   string
	Ours  bool // Slipway has applied it, and Helm has not taken it over
	// Unmarked is set if it differs only in not saying that Slipway has applied it.
	Unmarked bool
	// Unreadable is the server's reason for not showing it.
	Unreadable string
	Images     []string
	// Waiting says why it is not ready. It is empty if it is, and for a kind that always is.
	Waiting string
}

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
	marked, err := jsonpatch.MergePatch(o.JSON, []byte(`{"metadata": {"annotations": {"`+appliedAnnotation+`": "true"}}}`))
	if err != nil {
		return nil, err
	}
	return resource.Patch(ctx, o.Name, types.ApplyPatchType, marked, metav1.PatchOptions{FieldManager: fieldManager, Force: new(true), DryRun: dryRun})
}

// Apply creates or updates an object. Fields that others set, and we do not, stay.
func (c *Client) Apply(ctx context.Context, o templates.Object) error {
	began := time.Now()
	return poll.Until(ctx, retryTimeout, func(ctx context.Context) error {
		err := c.try(ctx, func(ctx context.Context) error { _, err := c.apply(ctx, o); return err })
		if isClaimed(err) {
			return c.whoClaims(ctx, o, err)
		}
		// A kind is served a moment after its definition, and a namespace gets its service account a moment after it is made.
		soon := errors.Is(err, errNoKind) || apierrors.IsForbidden(err) && strings.Contains(err.Error(), "looking up service account")
		if soon && time.Since(began) < 10*time.Second || serverFault(err) || apierrors.IsConflict(err) {
			return poll.NotYet(err)
		}
		return err
	})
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

// Compare asks the server what applying an object would make of it. Nothing is stored. One with no JSON is only looked for.
func (c *Client) Compare(ctx context.Context, o templates.Object) (seen Seen, err error) {
	for range 5 {
		if seen, err = c.compare(ctx, o); !errors.Is(err, errMoved) {
			return seen, err
		}
	}
	return seen, nil
}

// CompareAll is [Client.Compare] for many objects at once. The result is by each object's Key.
func CompareAll(ctx context.Context, c *Client, objects []templates.Object) (map[string]Seen, error) {
	const mostRequests = 50
	all := map[string]Seen{}
	var mu sync.Mutex
	var g errgroup.Group
	g.SetLimit(mostRequests)
	for _, o := range objects {
		g.Go(func() error {
			seen, err := c.Compare(ctx, o)
			mu.Lock()
			defer mu.Unlock()
			all[o.Key()] = seen
			return err
		})
	}
	return all, g.Wait()
}

// errMoved is an object that someone wrote to between the two requests, so that the difference may be theirs.
var errMoved = errors.New("the object has changed meanwhile")

func (c *Client) compare(ctx context.Context, o templates.Object) (Seen, error) {
	var applied *unstructured.Unstructured
	var dryRun errgroup.Group
	if o.JSON != nil {
		dryRun.Go(func() error {
			return c.try(ctx, func(ctx context.Context) (err error) { applied, err = c.apply(ctx, o, metav1.DryRunAll); return err })
		})
	}
	live, err := c.get(ctx, o.Ref)
	dryErr := dryRun.Wait()
	if errors.As(err, new(*apierrors.StatusError)) {
		return Seen{Drift: Differs, Unreadable: err.Error()}, nil
	} else if live == nil {
		return Seen{}, err
	}
	encoded, _ := live.MarshalJSON() // it has just been decoded
	seen := Seen{Drift: Differs, UID: string(live.GetUID()), Images: templates.Object{JSON: encoded}.Images(), Waiting: workloadOf(live).waiting()}
	seen.Ours = live.GetAnnotations()[appliedAnnotation] != "" && live.GetAnnotations()["meta.helm.sh/release-name"] == ""
	if o.JSON == nil {
		return seen, nil
	}
	if errors.As(dryErr, new(*apierrors.StatusError)) {
		return seen, nil // applying it will say what is wrong
	} else if dryErr != nil {
		return Seen{}, fmt.Errorf("compare %s: %w", o, dryErr)
	}
	moved := live.GetResourceVersion() != applied.GetResourceVersion()
	for _, object := range []*unstructured.Unstructured{live, applied} {
		object.SetManagedFields(nil)
		object.SetResourceVersion("")
		unstructured.RemoveNestedField(object.Object, "status")
	}
	if reflect.DeepEqual(live, applied) {
		seen.Drift = Same
	} else if moved {
		return seen, errMoved
	}
	for _, object := range []*unstructured.Unstructured{live, applied} {
		annotations := map[string]string{appliedAnnotation: "true"}
		maps.Copy(annotations, object.GetAnnotations())
		object.SetAnnotations(annotations)
		object.SetGeneration(0)
	}
	seen.Unmarked = seen.Drift != Same && reflect.DeepEqual(live, applied)
	return seen, nil
}

// Delete removes the very object that was seen, and if asked waits until a workload's pods have gone.
func (c *Client) Delete(ctx context.Context, r templates.Ref, uid string, wait bool) error {
	policy := metav1.DeletePropagationBackground
	if wait = wait && Rolls(r); wait {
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
			return resource.Delete(ctx, r.Name, metav1.DeleteOptions{PropagationPolicy: &policy, Preconditions: metav1.NewUIDPreconditions(uid)})
		})
		if err == nil || apierrors.IsNotFound(err) {
			return poll.NotYet(errors.New("it is still there"))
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
