package kube

import (
	"context"
	"fmt"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// DefaultStorageClass returns the class that a claim gets if it names none. It is nil if there is no such class.
func (c *Client) DefaultStorageClass(ctx context.Context) (*storagev1.StorageClass, error) {
	var newest *storagev1.StorageClass
	list := c.typed.StorageV1().StorageClasses().List
	err := forEach(ctx, c, list, metav1.ListOptions{}, func(class *storagev1.StorageClass) error {
		isDefault := class.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" ||
			class.Annotations["storageclass.beta.kubernetes.io/is-default-class"] == "true"
		// Of several default classes, Kubernetes uses the newest.
		if isDefault && (newest == nil || newest.CreationTimestamp.Before(&class.CreationTimestamp)) {
			newest = class
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list the StorageClasses: %w", err)
	}
	return newest, nil
}
