package health

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/probe"
)

// A Path is a connection that the pod network must carry from one host to another.
type Path struct {
	From, To, Address string
}

// Paths connects each node to the next node, so that one connection for each node tests every node in both directions.
// The add-ons' pods are the targets on nodes where the pod network has no address of its own.
func Paths(nodes []*corev1.Node, pods []corev1.Pod) (paths []Path) {
	for i, from := range nodes {
		for step := 1; step < len(nodes); step++ {
			to := nodes[(i+step)%len(nodes)]
			if address := addressOn(to, pods); address != "" {
				paths = append(paths, Path{from.Name, to.Name, address})
				break
			}
		}
	}
	return paths
}

func addressOn(node *corev1.Node, pods []corev1.Pod) string {
	const kubeletPort, dnsPort = "10250", "53"
	notes := node.Annotations
	// Flannel's end of the tunnel has the first address of the node's range.
	own, err := netip.ParsePrefix(node.Spec.PodCIDR)
	if err == nil && notes["flannel.alpha.coreos.com/backend-type"] == "vxlan" {
		return net.JoinHostPort(own.Addr().String(), kubeletPort)
	}
	for _, pod := range pods {
		if pod.Spec.NodeName == node.Name && pod.Labels["k8s-app"] == "kube-dns" && kube.Serves(pod) {
			return net.JoinHostPort(pod.Status.PodIP, dnsPort)
		}
	}
	return ""
}

// Try says why a path does not work. The result is empty if the path works.
// A port of zero means that the pod network has no tunnel.
func (p Path) Try(ctx context.Context, from probe.Dial, tunnelPort int) string {
	ctx, cancel := context.WithTimeout(ctx, probe.DialTimeout)
	defer cancel()
	conn, err := from(ctx, p.Address)
	if err == nil {
		_ = conn.Close() // nothing was sent
		return ""
	}
	// A refused connection has also crossed the pod network.
	if strings.Contains(strings.ToLower(err.Error()), "refused") {
		return ""
	}
	fix := "check the routes and any firewall between them"
	if tunnelPort != 0 {
		fix = fmt.Sprintf("open port %d/udp between them", tunnelPort)
	}
	return fmt.Sprintf("the pod network does not carry traffic from %s to %s: %s", p.From, p.To, fix)
}
