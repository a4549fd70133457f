package kube

import (
	"context"
	"fmt"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ClusterIP returns the first address of a Service.
func (c *Client) ClusterIP(ctx context.Context, namespace, name string) (string, error) {
	var service *corev1.Service
	err := c.retry(ctx, func(ctx context.Context) (err error) {
		service, err = c.typed.CoreV1().Services(namespace).Get(ctx, name, metav1.GetOptions{})
		return err
	})
	if err != nil {
		return "", fmt.Errorf("read the Service %s/%s: %w", namespace, name, err)
	}
	return service.Spec.ClusterIP, nil
}

// APIEndpoints lists the addresses behind the Service default/kubernetes, at which pods reach the API servers.
func (c *Client) APIEndpoints(ctx context.Context) ([]netip.AddrPort, error) {
	var endpoints []netip.AddrPort
	list := c.typed.DiscoveryV1().EndpointSlices(metav1.NamespaceDefault).List
	options := metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=kubernetes"}
	err := forEach(ctx, c, list, options, func(slice *discoveryv1.EndpointSlice) error {
		if len(slice.Ports) == 0 || slice.Ports[0].Port == nil {
			return nil
		}
		for _, endpoint := range slice.Endpoints {
			for _, text := range endpoint.Addresses {
				address, err := netip.ParseAddr(text)
				if err != nil {
					return err
				}
				endpoints = append(endpoints, netip.AddrPortFrom(address, uint16(*slice.Ports[0].Port)))
			}
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("read the endpoints of the Service default/kubernetes: %w", err)
	}
	return endpoints, nil
}
