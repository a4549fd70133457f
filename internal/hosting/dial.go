package hosting

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
)

// Dial opens a connection to a port of a pod.
func (c *Client) Dial(ctx context.Context, pod string, port int) (net.Conn, error) {
	return c.Forward(ctx, c.pod(pod), port)
}

// DialAPI opens a connection to the newest API server that is ready.
func (c *Client) DialAPI(ctx context.Context) (net.Conn, error) {
	return c.dialReplica(ctx, 0, apiPort)
}

// DialTunnel opens a connection to the Konnectivity server beside one of the API servers that are ready.
func (c *Client) DialTunnel(ctx context.Context, replica int, keys pki.Bundle) (net.Conn, error) {
	settings, err := keys.ClientTLS(pki.FrontProxyCA, pki.FrontProxyClient)
	if err != nil {
		return nil, err
	}
	settings.ServerName = "localhost"
	plain, err := c.dialReplica(ctx, replica, tunnelDoorPort)
	if err != nil {
		return nil, err
	}
	conn := tls.Client(plain, settings)
	if err := conn.HandshakeContext(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("log in to the hosted Konnectivity server: %w", err), plain.Close())
	}
	return conn, nil
}

// dialReplica counts the API servers' pods that are ready from the newest, and begins again after the oldest.
func (c *Client) dialReplica(ctx context.Context, replica int, portName string) (net.Conn, error) {
	pods, err := c.PodsOf(ctx, services.APIServer)
	pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return !kube.Serves(pod) })
	if len(pods) == 0 {
		return nil, cmp.Or(err, errors.New("no API server's pod is ready"))
	}
	slices.SortFunc(pods, func(a, b corev1.Pod) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	pod := pods[replica%len(pods)]
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			if port.Name == portName {
				return c.Dial(ctx, pod.Name, int(port.ContainerPort))
			}
		}
	}
	return nil, fmt.Errorf("the pod %s has no port %s until `slipway up` has replaced it", pod.Name, portName)
}
