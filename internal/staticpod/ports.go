package staticpod

import (
	"cmp"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/services"
)

// A hostPort is a port of the node. With no address, it is on every address.
type hostPort struct {
	address  string
	number   int
	protocol corev1.Protocol
}

// hostPorts says who has each port.
type hostPorts map[hostPort]string

// nodePorts lists the ports by which a node is managed. A host port would take their traffic, even from a program that
// listens there, and nobody could then reach the node to remove the pod.
func nodePorts(c *config.Config, n config.Node) hostPorts {
	ports := hostPorts{}
	add := func(number int, user string) { ports[hostPort{"", number, corev1.ProtocolTCP}] = user }
	add(22, "SSH")
	if port, err := strconv.Atoi(n.Port); err == nil {
		add(port, "SSH")
	}
	add(services.APIPort, "the API")
	add(services.KubeletPort, "the kubelet")
	if c.Tunnels() {
		add(c.Konnectivity.Port, "the tunnel")
		for i := range 4 {
			add(c.Konnectivity.LocalPort+i, "the tunnel")
		}
	}
	return ports
}

// claim adds the host ports that a pod asks for, and refuses a port that is taken.
func (taken hostPorts) claim(pod *corev1.Pod) error {
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			own := hostPort{port.HostIP, int(port.HostPort), cmp.Or(port.Protocol, corev1.ProtocolTCP)}
			if pod.Spec.HostNetwork {
				own.number = int(port.ContainerPort)
			}
			if own.address == "0.0.0.0" {
				own.address = ""
			}
			if user := taken.userOf(own); user != "" {
				return fmt.Errorf("the node's port %d is taken by %s: choose another port", own.number, user)
			}
			if own.number != 0 {
				taken[own] = "the Pod " + pod.Namespace + "/" + pod.Name
			}
		}
	}
	return nil
}

func (taken hostPorts) userOf(port hostPort) string {
	for other, user := range taken {
		sameAddress := other.address == port.address || other.address == "" || port.address == ""
		if sameAddress && other.number == port.number && other.protocol == port.protocol {
			return user
		}
	}
	return ""
}
