package kube

import (
	"cmp"
	"context"
	"errors"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/restmapper"

	"github.com/slipway-k8s/slipway/templates"
)

var errNoKind = errors.New("the cluster has no such kind: " +
	"check apiVersion, and that its CustomResourceDefinition is installed")

// A versionMapper maps the kinds of one API version. Each version is discovered by itself, since the discovery of a
// whole cluster leaves out a group whose server fails, and that group's objects would then look deleted.
type versionMapper struct {
	mu     sync.Mutex
	mapper meta.RESTMapper
}

func (c *Client) mapperOf(version schema.GroupVersion) *versionMapper {
	c.mappersLock.Lock()
	defer c.mappersLock.Unlock()
	if c.mappers[version] == nil {
		c.mappers[version] = &versionMapper{mapper: meta.MultiRESTMapper{}}
	}
	return c.mappers[version]
}

// mapping asks the server again for a kind that it does not know, since the kind may have been defined since.
func (c *Client) mapping(ctx context.Context, kind schema.GroupVersionKind) (*meta.RESTMapping, error) {
	known := c.mapperOf(kind.GroupVersion())
	known.mu.Lock()
	defer known.mu.Unlock()
	if mapping, err := known.mapper.RESTMapping(kind.GroupKind(), kind.Version); err == nil {
		return mapping, nil
	}
	list, err := c.typed.Discovery().ServerResourcesForGroupVersionWithContext(ctx, kind.GroupVersion().String())
	if apierrors.IsNotFound(err) {
		return nil, errNoKind
	}
	if err != nil {
		return nil, err
	}
	known.mapper = restmapper.NewDiscoveryRESTMapper([]*restmapper.APIGroupResources{{
		Group:              metav1.APIGroup{Name: kind.Group, Versions: []metav1.GroupVersionForDiscovery{{Version: kind.Version}}},
		VersionedResources: map[string][]metav1.APIResource{kind.Version: list.APIResources},
	}})
	mapping, err := known.mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if meta.IsNoMatchError(err) {
		return nil, errNoKind
	}
	return mapping, err
}

// Discover learns the built-in kinds of some objects ahead of time. A failure shows when an object is read.
func (c *Client) Discover(ctx context.Context, objects []templates.Ref) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	begun := map[string]bool{}
	var discovering sync.WaitGroup
	for _, r := range objects {
		if Native(r) && !begun[r.APIVersion] {
			begun[r.APIVersion] = true
			discovering.Go(func() { _, _ = c.resource(ctx, r) })
		}
	}
	discovering.Wait()
}

// resource returns the client for an object's kind and namespace.
func (c *Client) resource(ctx context.Context, r templates.Ref) (dynamic.ResourceInterface, error) {
	return c.resourceIn(ctx, r, cmp.Or(r.Namespace, metav1.NamespaceDefault))
}

// resourceIn returns the client for an object's kind in one namespace, or with no name in all of them.
func (c *Client) resourceIn(ctx context.Context, r templates.Ref, namespace string) (dynamic.ResourceInterface, error) {
	version, err := schema.ParseGroupVersion(r.APIVersion)
	if err != nil {
		return nil, errNoKind
	}
	mapping, err := c.mapping(ctx, version.WithKind(r.Kind))
	if err != nil {
		return nil, err
	}
	if mapping.Scope.Name() == meta.RESTScopeNameNamespace {
		return c.dynamic.Resource(mapping.Resource).Namespace(namespace), nil
	}
	return c.dynamic.Resource(mapping.Resource), nil
}
