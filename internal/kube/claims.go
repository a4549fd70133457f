package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/templates"
)

func isAllocated(err error) bool {
	return apierrors.IsInvalid(err) && strings.Contains(err.Error(), "is already allocated")
}

// explainAllocation says why a Service was refused its address or port. The server allocates these before it stores
// the Service, so an interrupted request can leave an allocation behind. The server frees that after a minute, or,
// for a port and before Kubernetes 1.33, after up to twelve minutes.
func (c *Client) explainAllocation(ctx context.Context, o templates.Object, refusal error) error {
	var ours corev1.Service
	if json.Unmarshal(o.JSON, &ours) != nil {
		return refusal
	}
	var all *corev1.ServiceList
	err := c.try(ctx, func(ctx context.Context) (err error) {
		all, err = c.typed.CoreV1().Services("").List(ctx, metav1.ListOptions{})
		return err
	})
	if err != nil {
		return poll.NotYet(refusal)
	}
	for _, other := range all.Items {
		if other.Name == o.Name && other.Namespace == cmp.Or(o.Namespace, metav1.NamespaceDefault) {
			continue
		}
		for _, claim := range claimsOf(other.Spec) {
			if slices.Contains(claimsOf(ours.Spec), claim) {
				return fmt.Errorf("%w\nService %s/%s has %s: change it in one of the two Services",
					refusal, other.Namespace, other.Name, claim)
			}
		}
	}
	return poll.NotYet(fmt.Errorf("%w\nno Service has that address or port, "+
		"and the API server frees it within 15 minutes; run the command again then", refusal))
}

func claimsOf(spec corev1.ServiceSpec) []string {
	claims := append([]string{spec.ClusterIP, strconv.Itoa(int(spec.HealthCheckNodePort))}, spec.ClusterIPs...)
	for _, port := range spec.Ports {
		claims = append(claims, strconv.Itoa(int(port.NodePort)))
	}
	isUnset := func(claim string) bool { return claim == "" || claim == "0" || claim == corev1.ClusterIPNone }
	return slices.DeleteFunc(claims, isUnset)
}
