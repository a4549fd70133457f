package hosting

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/services"
)

// ErrNoAddress means that the Service has no address yet, but may get an address later.
var ErrNoAddress = errors.New("the Service " + services.APIServer + " has no address")

// Endpoint works out where the API's Service is reached.
func (c *Client) Endpoint(ctx context.Context, was services.Endpoint) (services.Endpoint, error) {
	service, err := kube.Read[corev1.Service](ctx, c.Client, c.ref("v1", "Service", services.APIServer))
	if service == nil || err != nil || string(service.Spec.Type) != c.settings.ServiceType {
		return services.Endpoint{}, cmp.Or(err, ErrNoAddress)
	}
	var addresses []string
	if c.settings.ServiceType == config.NodePort && c.settings.AdvertiseAddress == "" {
		cluster, err := c.Readiness(ctx)
		if err != nil {
			return services.Endpoint{}, fmt.Errorf("%w\nto do without the nodes' addresses, "+
				"set hosted.advertise_address", err)
		}
		addresses = nodeAddresses(cluster.Nodes)
	}
	return endpointOf(service, c.settings.AdvertiseAddress, addresses, was)
}

// nodeAddresses lists the internal addresses of the Ready nodes, without edge nodes.
func nodeAddresses(nodes map[string]*corev1.Node) (addresses []string) {
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		usable := kube.NotReady(nodes[name]) == "" && nodes[name].Labels[config.EdgeLabel] == ""
		for _, a := range nodes[name].Status.Addresses {
			if usable && a.Type == corev1.NodeInternalIP {
				addresses = append(addresses, a.Address)
			}
		}
	}
	return addresses
}

func endpointOf(
	service *corev1.Service, advertised string, addresses []string, was services.Endpoint,
) (services.Endpoint, error) {
	e := services.Endpoint{Address: advertised}
	for _, port := range service.Spec.Ports {
		number := int(port.Port)
		if service.Spec.Type == corev1.ServiceTypeNodePort {
			number = int(port.NodePort)
		}
		switch port.Name {
		case apiPort:
			e.APIPort = number
		case tunnelPort:
			e.TunnelPort = number
		}
	}
	for _, balancer := range service.Status.LoadBalancer.Ingress {
		e.Name = cmp.Or(e.Name, balancer.Hostname)
		if balancer.IP != "" {
			addresses = append(addresses, balancer.IP)
		}
	}
	switch {
	case e.APIPort == 0 || e.TunnelPort == 0:
		return services.Endpoint{}, ErrNoAddress
	case e.Address != "":
	case slices.Contains(addresses, was.Address):
		e.Address = was.Address
	case len(addresses) > 0:
		e.Address = addresses[0]
	case e.Name != "":
		return services.Endpoint{}, fmt.Errorf("%w, only the name %s, "+
			"and the kubernetes Service needs an IP address\n"+
			"set hosted.advertise_address to an IP address of the load balancer", ErrOnlyName, e.Name)
	default:
		return services.Endpoint{}, ErrNoAddress
	}
	return e, nil
}

// ErrOnlyName means that the load balancer has a DNS name, and will get no IP address.
var ErrOnlyName = errors.New("the load balancer has no address")
