package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/templates"
)

func addressesIn(kind string, encoded []byte) []string {
	var object struct{ Status corev1.ServiceStatus } // an Ingress has its addresses in the same place
	if kind != "Service" && kind != "Ingress" || json.Unmarshal(encoded, &object) != nil {
		return nil
	}
	return addressesOf(object.Status)
}

func addressesOf(status corev1.ServiceStatus) []string {
	var addresses []string
	for _, ingress := range status.LoadBalancer.Ingress {
		addresses = append(addresses, cmp.Or(ingress.IP, ingress.Hostname))
	}
	return addresses
}

// BalancerAddresses lists the addresses that load balancers have given to Services.
func (c *Client) BalancerAddresses(ctx context.Context) ([]string, error) {
	services, err := listAll[corev1.Service](ctx, c, "Services", c.typed.CoreV1().Services("").List)
	var addresses []string
	for _, service := range services {
		addresses = append(addresses, addressesOf(service.Status)...)
	}
	return addresses, err
}

// PublishAddresses writes addresses into the status of a Service. kube-proxy makes no rules for them.
func PublishAddresses(ctx context.Context, c *Client, r templates.Ref, addresses []string) error {
	var published []corev1.LoadBalancerIngress
	for _, ip := range addresses {
		published = append(published, corev1.LoadBalancerIngress{IP: ip, IPMode: new(corev1.LoadBalancerIPModeProxy)})
	}
	services := c.typed.CoreV1().Services(r.Namespace)
	err := c.retry(ctx, func(ctx context.Context) error {
		service, err := services.Get(ctx, r.Name, metav1.GetOptions{})
		if err == nil {
			service.Status.LoadBalancer.Ingress = published
			_, err = services.UpdateStatus(ctx, service, metav1.UpdateOptions{FieldManager: fieldManager})
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("write the status of %s: %w", r, err)
	}
	return nil
}
