package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/slipway-k8s/slipway/templates"
)

const (
	rootCA   = "kube-root-ca.crt"
	pageSize = 250
)

// pages lists a page at a time. A list whose version is compacted away goes on from where it was.
func (c *Client) pages(ctx context.Context, options metav1.ListOptions, page func(context.Context, metav1.ListOptions) (next string, err error), between func() error) error {
	for options.Limit = pageSize; ; {
		var next string
		err := c.retry(ctx, func(ctx context.Context) (err error) { next, err = page(ctx, options); return err })
		if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsResourceExpired(err) && status.ErrStatus.Continue != "" {
			next, err = status.ErrStatus.Continue, nil
		} else if err == nil && between != nil {
			err = between()
		}
		if options.Continue = next; err != nil || next == "" {
			return err
		}
	}
}

// RewriteSecrets has every Secret stored again, with the key that writes now. Their values never leave the cluster.
func (c *Client) RewriteSecrets(ctx context.Context, progress func(done, total int64)) error {
	secrets := c.metadata.Resource(corev1.SchemeGroupVersion.WithResource("secrets"))
	var list *metav1.PartialObjectMetadataList
	var done int64
	return c.pages(ctx, metav1.ListOptions{}, func(ctx context.Context, options metav1.ListOptions) (_ string, err error) {
		if list, err = secrets.List(ctx, options); err != nil {
			return "", fmt.Errorf("list the Secrets: %w", err)
		}
		return list.Continue, nil
	}, func() error {
		g, ctx := errgroup.WithContext(ctx)
		g.SetLimit(5)
		for _, secret := range list.Items {
			g.Go(func() error {
				// A patch that changes nothing is still stored, if the Secret is under another key.
				err := c.retry(ctx, func(ctx context.Context) error {
					_, err := secrets.Namespace(secret.Namespace).Patch(ctx, secret.Name, types.MergePatchType, []byte("{}"), metav1.PatchOptions{})
					return err
				})
				if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsNotFound(err) {
					if details := status.ErrStatus.Details; details != nil && details.Kind == "secrets" {
						return nil
					}
					// Its namespace was deleted by force, and it is still stored.
					err = fmt.Errorf("%w: create the namespace again, or delete the Secret", err)
				}
				if err != nil {
					return fmt.Errorf("the Secret %s/%s: %w", secret.Namespace, secret.Name, err)
				}
				return nil
			})
		}
		done += int64(len(list.Items))
		defer progress(done, done+*cmp.Or(list.RemainingItemCount, new(int64)))
		return g.Wait()
	})
}

// SetAuthenticationCAs sets the CAs that aggregated API servers accept. The API servers only ever add to these lists.
func (c *Client) SetAuthenticationCAs(ctx context.Context, client, frontProxy string) error {
	patch, _ := json.Marshal(corev1.ConfigMap{Data: map[string]string{"client-ca-file": client, "requestheader-client-ca-file": frontProxy}}) // strings always encode
	return c.retry(ctx, func(ctx context.Context) error {
		_, err := c.typed.CoreV1().ConfigMaps(metav1.NamespaceSystem).Patch(ctx, "extension-apiserver-authentication", types.MergePatchType, patch, metav1.PatchOptions{})
		if apierrors.IsNotFound(err) {
			return nil // it will be made from the servers' own files
		}
		return err
	})
}

// WithOtherRootCA names some namespaces whose kube-root-ca.crt is not this.
func (c *Client) WithOtherRootCA(ctx context.Context, bundle string) (namespaces []string, err error) {
	err = c.pages(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + rootCA}, func(ctx context.Context, options metav1.ListOptions) (string, error) {
		list, err := c.typed.CoreV1().ConfigMaps("").List(ctx, options)
		if err != nil {
			return "", err
		}
		for _, published := range list.Items {
			if published.Data["ca.crt"] == bundle {
				continue
			}
			// One whose namespace was deleted by force is never updated. A few are enough to show that there are some.
			if _, err := c.typed.CoreV1().Namespaces().Get(ctx, published.Namespace, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
				if namespaces = append(namespaces, published.Namespace); len(namespaces) == 5 {
					return "", nil
				}
			}
		}
		return list.Continue, nil
	}, nil)
	return namespaces, err
}

// A Consumer is a running pod that is given the cluster's CA or a token.
type Consumer struct {
	Name, UID, Node string
	Started         time.Time // of its oldest container, on its node's clock
	CA, Token       bool
	AddOn           bool
}

// Consumers lists those on a node, or on all if it is empty.
func (c *Client) Consumers(ctx context.Context, node string) (consumers []Consumer, err error) {
	var options metav1.ListOptions
	if node != "" {
		options.FieldSelector = "spec.nodeName=" + node
	}
	pods, err := c.Pods(ctx, "", options)
	for _, pod := range pods {
		if consumer := consumerOf(pod); (consumer.CA || consumer.Token) && !consumer.Started.IsZero() && pod.DeletionTimestamp == nil {
			consumers = append(consumers, consumer)
		}
	}
	return consumers, err
}

func consumerOf(pod corev1.Pod) Consumer {
	c := Consumer{Name: pod.Namespace + "/" + pod.Name, UID: string(pod.UID), Node: pod.Spec.NodeName}
	_, c.AddOn = pod.Annotations[templates.StampAnnotation]
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if running := status.State.Running; running != nil && (c.Started.IsZero() || running.StartedAt.Time.Before(c.Started)) {
			c.Started = running.StartedAt.Time
		}
	}
	for _, volume := range pod.Spec.Volumes {
		c.CA = c.CA || volume.ConfigMap != nil && volume.ConfigMap.Name == rootCA
		for _, source := range cmp.Or(volume.Projected, &corev1.ProjectedVolumeSource{}).Sources {
			c.CA = c.CA || source.ConfigMap != nil && source.ConfigMap.Name == rootCA
			c.Token = c.Token || source.ServiceAccountToken != nil
		}
	}
	return c
}

// TokenSecrets returns the header of the token in each Secret that holds one, by the Secret's name.
func (c *Client) TokenSecrets(ctx context.Context) (map[string]string, error) {
	headers := map[string]string{}
	options := metav1.ListOptions{FieldSelector: "type=" + string(corev1.SecretTypeServiceAccountToken)}
	return headers, c.pages(ctx, options, func(ctx context.Context, options metav1.ListOptions) (string, error) {
		list, err := c.typed.CoreV1().Secrets("").List(ctx, options)
		if err != nil {
			return "", fmt.Errorf("list the token Secrets: %w", err)
		}
		for _, secret := range list.Items {
			if header, _, isToken := strings.Cut(string(secret.Data[corev1.ServiceAccountTokenKey]), "."); isToken {
				headers[secret.Namespace+"/"+secret.Name] = header
			}
		}
		return list.Continue, nil
	}, nil)
}
