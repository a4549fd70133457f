package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/slipway-k8s/slipway/templates"
)

// rootCA is the ConfigMap in each namespace from which pods get the cluster's CA.
const rootCA = "kube-root-ca.crt"

// SetAuthenticationCAs sets the CAs that aggregated API servers accept. The API servers only ever add to these lists.
func (c *Client) SetAuthenticationCAs(ctx context.Context, client, frontProxy string) error {
	const name = "extension-apiserver-authentication"
	patch, err := json.Marshal(corev1.ConfigMap{
		Data: map[string]string{"client-ca-file": client, "requestheader-client-ca-file": frontProxy},
	})
	if err != nil {
		return fmt.Errorf("encode the ConfigMap %s: %w", name, err)
	}
	return c.retry(ctx, func(ctx context.Context) error {
		configMaps := c.typed.CoreV1().ConfigMaps(metav1.NamespaceSystem)
		_, err := configMaps.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
		if apierrors.IsNotFound(err) {
			return nil // the API servers will create it from their own files
		}
		return err
	})
}

var errEnough = errors.New("enough examples were found")

// WithOtherRootCA names up to five namespaces whose kube-root-ca.crt differs from bundle.
func (c *Client) WithOtherRootCA(ctx context.Context, bundle string) (namespaces []string, err error) {
	const examples = 5
	options := metav1.ListOptions{FieldSelector: "metadata.name=" + rootCA}
	err = forEach(ctx, c, c.typed.CoreV1().ConfigMaps("").List, options, func(published *corev1.ConfigMap) error {
		// A ConfigMap whose namespace was deleted by force is never updated.
		if published.Data["ca.crt"] != bundle && !c.namespaceIsGone(ctx, published.Namespace) {
			namespaces = append(namespaces, published.Namespace)
		}
		if len(namespaces) == examples {
			return errEnough
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		return namespaces, nil
	}
	return namespaces, err
}

func (c *Client) namespaceIsGone(ctx context.Context, name string) bool {
	return apierrors.IsNotFound(c.try(ctx, func(ctx context.Context) error {
		_, err := c.typed.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
		return err
	}))
}

// A Consumer is a running pod that is given the cluster's CA or a token.
type Consumer struct {
	Name, UID, Node string
	Started         time.Time // of the pod's oldest container, on its node's clock
	CA, Token       bool
	AddOn           bool
}

// Consumers lists the consumers on a node, or on all nodes if node is empty.
func (c *Client) Consumers(ctx context.Context, node string) (consumers []Consumer, err error) {
	var options metav1.ListOptions
	if node != "" {
		options = onNode(node)
	}
	pods, err := c.Pods(ctx, "", options)
	for _, pod := range pods {
		consumer := consumerOf(pod)
		running := !consumer.Started.IsZero() && pod.DeletionTimestamp == nil
		if running && (consumer.CA || consumer.Token) {
			consumers = append(consumers, consumer)
		}
	}
	return consumers, err
}

func consumerOf(pod corev1.Pod) Consumer {
	c := Consumer{Name: pod.Namespace + "/" + pod.Name, UID: string(pod.UID), Node: pod.Spec.NodeName}
	_, c.AddOn = pod.Annotations[templates.StampAnnotation]
	var starts []time.Time
	for _, status := range containerStatuses(pod) {
		if running := status.State.Running; running != nil {
			starts = append(starts, running.StartedAt.Time)
		}
	}
	if len(starts) > 0 {
		c.Started = slices.MinFunc(starts, time.Time.Compare)
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.ConfigMap != nil && volume.ConfigMap.Name == rootCA {
			c.CA = true
		}
		if volume.Projected == nil {
			continue
		}
		for _, source := range volume.Projected.Sources {
			if source.ConfigMap != nil && source.ConfigMap.Name == rootCA {
				c.CA = true
			}
			if source.ServiceAccountToken != nil {
				c.Token = true
			}
		}
	}
	return c
}
