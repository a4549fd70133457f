package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/templates"
)

// KubeletPods asks a node's kubelet for its pods. Unlike the API, it also has a static pod whose namespace is missing.
func (c *Client) KubeletPods(ctx context.Context, node string) ([]corev1.Pod, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var list corev1.PodList
	proxy := c.typed.CoreV1().RESTClient().Get().Resource("nodes").Name(node).SubResource("proxy")
	text, err := proxy.Suffix("pods").DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(text, &list)
	}
	if err != nil {
		return nil, fmt.Errorf("ask the kubelet of %s for its pods: %w", node, err)
	}
	return list.Items, nil
}

// NetworkPolicies lists the policies of every namespace.
func (c *Client) NetworkPolicies(ctx context.Context) ([]networkingv1.NetworkPolicy, error) {
	var policies []networkingv1.NetworkPolicy
	list := c.typed.NetworkingV1().NetworkPolicies(metav1.NamespaceAll).List
	err := forEach(ctx, c, list, metav1.ListOptions{}, func(policy *networkingv1.NetworkPolicy) error {
		policies = append(policies, *policy)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list the NetworkPolicies: %w", err)
	}
	return policies, nil
}

// LastHeartbeats says when each node's kubelet last renewed its lease, by that node's clock.
func (c *Client) LastHeartbeats(ctx context.Context) (map[string]time.Time, error) {
	times := map[string]time.Time{}
	list := c.typed.CoordinationV1().Leases(corev1.NamespaceNodeLease).List
	err := forEach(ctx, c, list, metav1.ListOptions{}, func(lease *coordinationv1.Lease) error {
		if renewed := lease.Spec.RenewTime; renewed != nil {
			times[lease.Name] = renewed.UTC().Truncate(time.Second)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list the nodes' leases: %w", err)
	}
	return times, nil
}

// WithoutEdgePolicy returns those of some edge nodes on which no ready pod enforces NetworkPolicy.
func (s Readiness) WithoutEdgePolicy(nodes []string) []string {
	enforced := map[string]bool{}
	for _, pod := range s.Pods {
		isLive := pod.DeletionTimestamp == nil && !Ended(pod)
		if pod.Labels["k8s-app"] == templates.EdgePolicyDaemonSet && isLive && PodTrouble(pod) == "" {
			enforced[pod.Spec.NodeName] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(nodes), func(node string) bool { return enforced[node] })
}
