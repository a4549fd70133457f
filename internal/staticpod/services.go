package staticpod

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/slipway-k8s/slipway/services"
)

// maxServices is how many addresses [services.StaticServiceRange] has for Services.
const maxServices = 254

// expose gives each Service an address of the node, and the Service's pod a host port at that address. So a Service
// needs no kube-proxy, which has no rules after a boot with no link. It returns the names in the format of /etc/hosts.
func (b builder) expose(pods map[name]*corev1.Pod) string {
	var names strings.Builder
	taken := map[netip.Addr]bool{}
	for i, id := range sortedNames(b.services) {
		service := b.services[id]
		if i == maxServices {
			b.fail(service.key, "the Service "+id.String(), fmt.Errorf("a node can have only %d Services", maxServices))
			break
		}
		address := freeAddress(id, taken)
		b.fail(service.key, "the Service "+id.String(), b.publish(service.value, address, pods))
		fmt.Fprintf(&names, "%s %s.%s.svc.%s\n", address, id.name, id.namespace, b.config.Services.Kubelet.ClusterDomain)
	}
	return names.String()
}

// freeAddress starts from the Service's name, so that adding a Service seldom moves another and restarts its pod.
func freeAddress(id name, taken map[netip.Addr]bool) netip.Addr {
	bytes := services.StaticServiceRange().Addr().As4()
	for n := crc32.ChecksumIEEE([]byte(id.String())) % maxServices; ; n++ {
		bytes[3] = byte(1 + n%maxServices)
		if address := netip.AddrFrom4(bytes); !taken[address] {
			taken[address] = true
			return address
		}
	}
}

func (b builder) publish(service *corev1.Service, address netip.Addr, pods map[name]*corev1.Pod) error {
	spec := service.Spec
	isPlain := cmp.Or(spec.Type, corev1.ServiceTypeClusterIP) == corev1.ServiceTypeClusterIP
	switch {
	case !b.node.Edge:
		return fmt.Errorf("%s is no edge node, and only an edge node has Services of its own: "+
			"move the Service to addons", b.node.Name)
	case !isPlain || spec.ClusterIP != "" || len(spec.ExternalIPs) > 0:
		return errors.New("it can have no type and no address of its own: remove those; " +
			"other machines reach the pod at a hostPort")
	case len(spec.Ports) == 0 || len(spec.Selector) == 0:
		return errors.New("it needs ports and a selector")
	}
	var selected []*corev1.Pod
	for _, pod := range pods {
		if pod.Namespace == service.Namespace && labels.SelectorFromSet(spec.Selector).Matches(labels.Set(pod.Labels)) {
			selected = append(selected, pod)
		}
	}
	if len(selected) != 1 {
		return fmt.Errorf("it selects %d of the static pods of %s: give exactly one pod in its namespace these labels",
			len(selected), b.node.Name)
	}
	for _, port := range spec.Ports {
		if err := addHostPort(selected[0], port, address); err != nil {
			return err
		}
	}
	return nil
}

func addHostPort(pod *corev1.Pod, port corev1.ServicePort, address netip.Addr) error {
	target, protocol := targetOf(pod, port), cmp.Or(port.Protocol, corev1.ProtocolTCP)
	switch {
	case port.Port < 1 || port.Port > 65535 || target == 0:
		return fmt.Errorf("the port %d leads to no port of the pod: correct port or targetPort", port.Port)
	case pod.Spec.HostNetwork && target != port.Port:
		return fmt.Errorf("the pod has the host's network, so targetPort must equal the port %d", port.Port)
	// Such a pod answers at every address of the node already.
	case pod.Spec.HostNetwork, isOnEveryAddress(pod, port.Port, target, protocol), len(pod.Spec.Containers) == 0:
		return nil
	}
	first := &pod.Spec.Containers[0]
	first.Ports = append(first.Ports, corev1.ContainerPort{
		HostIP: address.String(), HostPort: port.Port, ContainerPort: target, Protocol: protocol,
	})
	return nil
}

func targetOf(pod *corev1.Pod, port corev1.ServicePort) int32 {
	if port.TargetPort.Type == intstr.Int {
		return cmp.Or(port.TargetPort.IntVal, port.Port)
	}
	for _, container := range containersOf(pod) {
		for _, own := range container.Ports {
			if own.Name == port.TargetPort.StrVal {
				return own.ContainerPort
			}
		}
	}
	return 0
}

func isOnEveryAddress(pod *corev1.Pod, port, target int32, protocol corev1.Protocol) bool {
	return slices.ContainsFunc(containersOf(pod), func(c *corev1.Container) bool {
		return slices.ContainsFunc(c.Ports, func(own corev1.ContainerPort) bool {
			sameWay := own.HostPort == port && own.ContainerPort == target
			return sameWay && own.HostIP == "" && cmp.Or(own.Protocol, corev1.ProtocolTCP) == protocol
		})
	})
}
