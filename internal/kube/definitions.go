package kube

import (
	"context"
	"fmt"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/slipway-k8s/slipway/templates"
)

// A Definition is a CustomResourceDefinition.
type Definition struct {
	templates.Ref
	// Defines is the kind of its objects, in the version in which they are stored.
	Defines  string
	Resource schema.GroupVersionResource
}

// Definitions lists the CustomResourceDefinitions of some API groups.
func Definitions(ctx context.Context, c *Client, wanted func(group string) bool) ([]Definition, error) {
	var found []Definition
	list := c.dynamic.Resource(apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions")).List
	err := forEach(ctx, c, list, metav1.ListOptions{}, func(live *unstructured.Unstructured) error {
		var d apiextensionsv1.CustomResourceDefinition
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &d); err != nil {
			return err
		}
		for _, version := range d.Spec.Versions {
			if version.Storage && wanted(d.Spec.Group) {
				resource := schema.GroupVersionResource{
					Group: d.Spec.Group, Version: version.Name, Resource: d.Spec.Names.Plural,
				}
				found = append(found, Definition{refOf(live), d.Spec.Names.Kind, resource})
			}
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list the CustomResourceDefinitions: %w", err)
	}
	return found, nil
}

// Instances names the objects of a definition, in all namespaces.
func Instances(ctx context.Context, c *Client, d Definition) ([]templates.Ref, error) {
	var found []templates.Ref
	list := c.dynamic.Resource(d.Resource).List
	err := forEach(ctx, c, list, metav1.ListOptions{}, func(live *unstructured.Unstructured) error {
		found = append(found, refOf(live))
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list the %s: %w", d.Name, err)
	}
	return found, nil
}

func refOf(live *unstructured.Unstructured) templates.Ref {
	return templates.Ref{
		APIVersion: live.GetAPIVersion(), Kind: live.GetKind(), Namespace: live.GetNamespace(), Name: live.GetName(),
	}
}
