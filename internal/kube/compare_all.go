package kube

import (
	"cmp"
	"context"
	"sync"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-k8s/slipway/templates"
)

const (
	mostRequests = 50
	// worthListing is the number of objects of one kind from which a list is quicker than a request for each.
	worthListing = 10
)

// CompareAll is [Client.Compare] for many objects at once. The result is by each object's Key.
func CompareAll(ctx context.Context, c *Client, objects []templates.Object) (map[string]Seen, error) {
	all := map[string]Seen{}
	var mu sync.Mutex
	var comparing errgroup.Group
	comparing.SetLimit(mostRequests)
	var listing sync.WaitGroup
	for kind, ofKind := range byKind(objects) {
		listing.Go(func() {
			listed := listLikely(ctx, c, kind, ofKind)
			for _, o := range ofKind {
				comparing.Go(func() error {
					seen, err := c.compareListed(ctx, o, listed[o.Key()])
					mu.Lock()
					defer mu.Unlock()
					all[o.Key()] = seen
					return err
				})
			}
		})
	}
	listing.Wait()
	return all, comparing.Wait()
}

func byKind(objects []templates.Object) map[templates.Ref][]templates.Object {
	kinds := map[templates.Ref][]templates.Object{}
	for _, o := range objects {
		kind := templates.Ref{APIVersion: o.APIVersion, Kind: o.Kind}
		kinds[kind] = append(kinds[kind], o)
	}
	return kinds
}

// listLikely reads one page that probably has these objects, and returns its items by Key. The page is short, since
// the cluster may have far more objects of the kind. Any object that it lacks must be asked for by name.
func listLikely(
	ctx context.Context, c *Client, kind templates.Ref, objects []templates.Object,
) map[string]*unstructured.Unstructured {
	if len(objects) < worthListing {
		return nil
	}
	listed := map[string]*unstructured.Unstructured{}
	options := metav1.ListOptions{Limit: int64(2*len(objects) + 100)}
	if kind.Kind == "Secret" && kind.APIVersion == "v1" {
		options.FieldSelector = "type!=helm.sh/release.v1" // these are large
	}
	// After a failure, the requests for the single objects say what is wrong.
	_ = c.try(ctx, func(ctx context.Context) error {
		resource, err := c.resourceIn(ctx, kind, commonNamespace(objects))
		if err != nil {
			return err
		}
		page, err := resource.List(ctx, options)
		if err != nil {
			return err
		}
		for i, item := range page.Items {
			kind.Namespace, kind.Name = item.GetNamespace(), item.GetName()
			listed[kind.Key()] = &page.Items[i]
		}
		return nil
	})
	return listed
}

func commonNamespace(objects []templates.Object) string {
	first := cmp.Or(objects[0].Namespace, metav1.NamespaceDefault)
	for _, o := range objects {
		if cmp.Or(o.Namespace, metav1.NamespaceDefault) != first {
			return metav1.NamespaceAll
		}
	}
	return first
}
