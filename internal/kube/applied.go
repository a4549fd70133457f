package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/templates"
)

// Applied is what a cluster says of itself.
type Applied struct {
	File       string // cluster.yml, as of the last `up`
	Nodes      []corev1.Node
	APIServers []string // their addresses
}

// ReadApplied asks the cluster of a kubeconfig, directly. An empty path is kubectl's default.
func ReadApplied(ctx context.Context, kubeconfig string) (Applied, error) {
	c, err := Open(kubeconfig, "", nil)
	if err != nil {
		return Applied{}, err
	}
	var a Applied
	err = c.retryFor(ctx, 2*requestTimeout, func(ctx context.Context) error {
		file, err := c.appliedFile(ctx)
		if err != nil {
			return err
		}
		nodes, err := c.typed.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		servers, err := c.typed.DiscoveryV1().EndpointSlices("default").Get(ctx, "kubernetes", metav1.GetOptions{})
		if err != nil {
			return err
		}
		a = Applied{File: file, Nodes: nodes.Items}
		for _, endpoint := range servers.Endpoints {
			a.APIServers = append(a.APIServers, endpoint.Addresses...)
		}
		return nil
	})
	if err != nil {
		return Applied{}, fmt.Errorf("read the configuration that `slipway up` keeps in the cluster: %w", err)
	}
	return a, nil
}

// AppliedFile returns the cluster.yml of the last `up`. It asks once, since the API may well be down.
func (c *Client) AppliedFile(ctx context.Context) (text string, err error) {
	err = c.try(ctx, func(ctx context.Context) (err error) {
		text, err = c.appliedFile(ctx)
		return err
	})
	return text, err
}

func (c *Client) appliedFile(ctx context.Context) (string, error) {
	stored, err := c.typed.CoreV1().ConfigMaps(templates.Namespace).Get(ctx, templates.ConfigMap, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	return stored.Data["cluster.yml"], nil
}
