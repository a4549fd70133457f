package kube

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Namespaces lists the namespaces that have some labels.
func (c *Client) Namespaces(ctx context.Context, selector string) ([]corev1.Namespace, error) {
	var namespaces []corev1.Namespace
	list, options := c.typed.CoreV1().Namespaces().List, metav1.ListOptions{LabelSelector: selector}
	err := forEach(ctx, c, list, options, func(namespace *corev1.Namespace) error {
		namespaces = append(namespaces, *namespace)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list the namespaces: %w", err)
	}
	return namespaces, nil
}

// AnnotateNamespace sets one annotation, and reports whether the namespace exists and is not being deleted.
func (c *Client) AnnotateNamespace(ctx context.Context, name, key, value string) (active bool, err error) {
	annotated := metav1.ObjectMeta{Annotations: map[string]string{key: value}}
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: annotated})
	if err != nil {
		return false, fmt.Errorf("encode an annotation: %w", err)
	}
	err = c.try(ctx, func(ctx context.Context) error {
		options := metav1.PatchOptions{FieldManager: fieldManager}
		live, err := c.typed.CoreV1().Namespaces().Patch(ctx, name, types.MergePatchType, patch, options)
		active = err == nil && live.DeletionTimestamp == nil
		return err
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return false, fmt.Errorf("annotate the namespace %s: %w", name, err)
	}
	return active, nil
}

// DeleteNamespace starts the deletion of a namespace. If resourceVersion is set, a namespace that has changed since
// that version stays. Neither that nor a missing namespace is an error.
func (c *Client) DeleteNamespace(ctx context.Context, name, resourceVersion string) error {
	var options metav1.DeleteOptions
	if resourceVersion != "" {
		options.Preconditions = &metav1.Preconditions{ResourceVersion: &resourceVersion}
	}
	err := c.retry(ctx, func(ctx context.Context) error {
		err := c.typed.CoreV1().Namespaces().Delete(ctx, name, options)
		hasChanged := resourceVersion != "" && apierrors.IsConflict(err)
		if hasChanged || apierrors.IsNotFound(err) {
			return nil
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("delete the namespace %s: %w", name, err)
	}
	return nil
}
