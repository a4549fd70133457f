package kube

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/slipway-k8s/slipway/templates"
)

var errNoKind = errors.New("the cluster has no such kind: check apiVersion, and that its CustomResourceDefinition is installed")

// kinds are those that the server was last seen to have in one API version.
type kinds struct {
	sync.Mutex
	list metav1.APIResourceList
}

func (k *kinds) find(kind string) int {
	return slices.IndexFunc(k.list.APIResources, func(r metav1.APIResource) bool { return r.Kind == kind && !strings.Contains(r.Name, "/") })
}

func (c *Client) kindsOf(apiVersion string) *kinds {
	c.kindsLock.Lock()
	defer c.kindsLock.Unlock()
	if c.kinds[apiVersion] == nil {
		c.kinds[apiVersion] = new(kinds)
	}
	return c.kinds[apiVersion]
}

func (c *Client) resource(ctx context.Context, r templates.Ref) (dynamic.ResourceInterface, error) {
	version, err := schema.ParseGroupVersion(r.APIVersion)
	if err != nil {
		return nil, errNoKind
	}
	known := c.kindsOf(r.APIVersion)
	known.Lock()
	defer known.Unlock()
	if known.find(r.Kind) < 0 {
		var list metav1.APIResourceList
		err := c.typed.Discovery().RESTClient().Get().AbsPath(map[bool]string{true: "/api", false: "/apis"}[version.Group == ""], r.APIVersion).Do(ctx).Into(&list)
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
		known.list = list
	}
	i := known.find(r.Kind)
	if i < 0 {
		return nil, errNoKind
	}
	resource := known.list.APIResources[i]
	if resource.Namespaced {
		return c.dynamic.Resource(version.WithResource(resource.Name)).Namespace(cmp.Or(r.Namespace, metav1.NamespaceDefault)), nil
	}
	return c.dynamic.Resource(version.WithResource(resource.Name)), nil
}
