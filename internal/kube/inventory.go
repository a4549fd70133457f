package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Pods lists the pods of a namespace, or of all namespaces if it is empty.
func (c *Client) Pods(ctx context.Context, namespace string, options metav1.ListOptions) ([]corev1.Pod, error) {
	var pods []corev1.Pod
	err := forEach(ctx, c, c.typed.CoreV1().Pods(namespace).List, options, func(pod *corev1.Pod) error {
		pods = append(pods, *pod)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list the pods: %w", err)
	}
	return pods, nil
}

// onNode selects the pods of a node.
func onNode(name string) metav1.ListOptions {
	return metav1.ListOptions{FieldSelector: "spec.nodeName=" + name}
}

// Volumes lists the PersistentVolumes.
func (c *Client) Volumes(ctx context.Context) ([]corev1.PersistentVolume, error) {
	var volumes []corev1.PersistentVolume
	list := c.typed.CoreV1().PersistentVolumes().List
	err := forEach(ctx, c, list, metav1.ListOptions{}, func(volume *corev1.PersistentVolume) error {
		volumes = append(volumes, *volume)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list the PersistentVolumes: %w", err)
	}
	return volumes, nil
}

// Ingresses lists the Ingresses of all namespaces.
func (c *Client) Ingresses(ctx context.Context) ([]networkingv1.Ingress, error) {
	var ingresses []networkingv1.Ingress
	list := c.typed.NetworkingV1().Ingresses("").List
	err := forEach(ctx, c, list, metav1.ListOptions{}, func(ingress *networkingv1.Ingress) error {
		ingresses = append(ingresses, *ingress)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list the Ingresses: %w", err)
	}
	return ingresses, nil
}

// ConfigMap returns the data of a ConfigMap. The data is nil if the ConfigMap does not exist.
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
