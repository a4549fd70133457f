package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
)

func (c *Client) secretsMetadata() metadata.Getter {
	return c.metadata.Resource(corev1.SchemeGroupVersion.WithResource("secrets"))
}

// RewriteSecrets has every Secret stored again, with the key that encrypts now. The values never leave the cluster.
func (c *Client) RewriteSecrets(ctx context.Context, progress func(done, total int64)) error {
	var listed, total atomic.Int64
	list := func(ctx context.Context, options metav1.ListOptions) (*metav1.PartialObjectMetadataList, error) {
		page, err := c.secretsMetadata().List(ctx, options)
		if err != nil {
			return nil, fmt.Errorf("list the Secrets: %w", err)
		}
		total.Store(listed.Add(int64(len(page.Items))) + *cmp.Or(page.RemainingItemCount, new(int64)))
		return page, nil
	}
	writes, ctx := errgroup.WithContext(ctx)
	writes.SetLimit(5)
	var started int64
	err := forEach(ctx, c, list, metav1.ListOptions{}, func(secret *metav1.PartialObjectMetadata) error {
		writes.Go(func() error { return c.rewriteSecret(ctx, secret.Namespace, secret.Name) })
		started++
		if started%pageSize == 0 {
			progress(started, total.Load())
		}
		return nil
	})
	if err := cmp.Or(writes.Wait(), err); err != nil {
		return err
	}
	progress(started, started)
	return nil
}

// rewriteSecret sends a patch that changes nothing. The server still stores a Secret that has another key.
func (c *Client) rewriteSecret(ctx context.Context, namespace, name string) error {
	err := c.retry(ctx, func(ctx context.Context) error {
		secrets := c.secretsMetadata().Namespace(namespace)
		_, err := secrets.Patch(ctx, name, types.MergePatchType, []byte("{}"), metav1.PatchOptions{})
		return err
	})
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsNotFound(err) {
		if details := status.ErrStatus.Details; details != nil && details.Kind == "secrets" {
			return nil
		}
		// The namespace was deleted by force, and the Secret is still stored.
		err = fmt.Errorf("%w: create the namespace again, or delete the Secret", err)
	}
	if err != nil {
		return fmt.Errorf("the Secret %s/%s: %w", namespace, name, err)
	}
	return nil
}

// TokenSecrets returns the header of the token in each service-account token Secret, by the Secret's name.
func (c *Client) TokenSecrets(ctx context.Context) (map[string]string, error) {
	headers := map[string]string{}
	options := metav1.ListOptions{FieldSelector: "type=" + string(corev1.SecretTypeServiceAccountToken)}
	err := forEach(ctx, c, c.typed.CoreV1().Secrets("").List, options, func(secret *corev1.Secret) error {
		if header, _, isToken := strings.Cut(string(secret.Data[corev1.ServiceAccountTokenKey]), "."); isToken {
			headers[secret.Namespace+"/"+secret.Name] = header
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list the token Secrets: %w", err)
	}
	return headers, nil
}
