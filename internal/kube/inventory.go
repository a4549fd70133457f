package kube

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Pods lists those of a namespace, or of all if it is empty.
func (c *Client) Pods(ctx context.Context, namespace string, options metav1.ListOptions) (pods []corev1.Pod, err error) {
	err = c.pages(ctx, options, func(ctx context.Context, options metav1.ListOptions) (string, error) {
		list, err := c.typed.CoreV1().Pods(namespace).List(ctx, options)
		if err != nil {
			return "", fmt.Errorf("list the pods: %w", err)
		}
		pods = append(pods, list.Items...)
		return list.Continue, nil
	}, nil)
	return pods, err
}

// ImagesOf lists the images of some pods, each once.
func ImagesOf(pods ...corev1.Pod) []string {
	var images []string
	for _, pod := range pods {
		for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			images = append(images, c.Image)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(images)))
}

// Volumes lists the PersistentVolumes.
func (c *Client) Volumes(ctx context.Context) (volumes []corev1.PersistentVolume, err error) {
	err = c.pages(ctx, metav1.ListOptions{}, func(ctx context.Context, options metav1.ListOptions) (string, error) {
		list, err := c.typed.CoreV1().PersistentVolumes().List(ctx, options)
		if err != nil {
			return "", fmt.Errorf("list the volumes: %w", err)
		}
		volumes = append(volumes, list.Items...)
		return list.Continue, nil
	}, nil)
	return volumes, err
}

// Ingresses lists them all.
func (c *Client) Ingresses(ctx context.Context) (ingresses []networkingv1.Ingress, err error) {
	err = c.pages(ctx, metav1.ListOptions{}, func(ctx context.Context, options metav1.ListOptions) (string, error) {
		list, err := c.typed.NetworkingV1().Ingresses("").List(ctx, options)
		if err != nil {
			return "", fmt.Errorf("list the Ingresses: %w", err)
		}
		ingresses = append(ingresses, list.Items...)
		return list.Continue, nil
	}, nil)
	return ingresses, err
}

// ConfigMap returns one's data, which is nil if there is none.
func (c *Client) ConfigMap(ctx context.Context, namespace, name string) (data map[string]string, err error) {
	err = c.retry(ctx, func(ctx context.Context) error {
		found, err := c.typed.CoreV1().ConfigMaps(namespace).Get(ctx, name, metav1.GetOptions{})
		if err == nil {
			data = found.Data
		} else if !apierrors.IsNotFound(err) {
			return fmt.Errorf("read the ConfigMap %s/%s: %w", namespace, name, err)
		}
		return nil
	})
	return data, err
}

// Stored returns what a Secret or a ConfigMap in kube-system has under its own name.
// It asks once, since the API may well be down.
func (c *Client) Stored(ctx context.Context, kind, name string) (value []byte, err error) {
	err = c.try(ctx, func(ctx context.Context) error {
		if kind == "Secret" {
			found, err := c.typed.CoreV1().Secrets(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{})
			value = found.Data[name]
			return err
		}
		found, err := c.typed.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{})
		value = []byte(found.Data[name])
		return err
	})
	return value, err
}
