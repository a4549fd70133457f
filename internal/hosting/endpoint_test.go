package hosting

import (
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/services"
)

func TestEndpoint(t *testing.T) {
	service := func(kind corev1.ServiceType, balancers ...corev1.LoadBalancerIngress) *corev1.Service {
		s := &corev1.Service{Spec: corev1.ServiceSpec{
			Type: kind,
			Ports: []corev1.ServicePort{
				{Name: apiPort, Port: 6443, NodePort: 30001}, {Name: tunnelPort, Port: 8132, NodePort: 30002},
			},
		}}
		s.Status.LoadBalancer.Ingress = balancers
		return s
	}
	named, was := service("LoadBalancer",
		corev1.LoadBalancerIngress{Hostname: "lb.example"}), services.Endpoint{Address: "192.0.2.2"}
	for _, c := range []struct {
		service    *corev1.Service
		advertised string
		nodes      []string
		want       string
		err        error
	}{
		{service: service("LoadBalancer"), err: ErrNoAddress},
		{service: named, err: ErrOnlyName},
		{service: named, advertised: "192.0.2.9", want: "{192.0.2.9 lb.example 6443 8132}"},
		{service: service("NodePort"), nodes: []string{"192.0.2.1", "192.0.2.2"}, want: "{192.0.2.2  30001 30002}"},
		{service: service("NodePort"), nodes: []string{"192.0.2.1"}, want: "{192.0.2.1  30001 30002}"},
	} {
		if got, err := endpointOf(c.service, c.advertised, c.nodes, was); !errors.Is(err, c.err) || err == nil &&
			fmt.Sprint(got) != c.want {
			t.Errorf("want %s %v, got %v %v", c.want, c.err, got, err)
		}
	}
}

func TestTheUsersTextIsNotExpanded(t *testing.T) {
	if got := literal("--a=$(HOME)$$x " + services.PodName); got != "--a=$$(HOME)$$$$x $(POD_NAME)" {
		t.Error(got)
	}
}
