package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/probe"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

const readMetalLB = "see `kubectl -n " + templates.MetalLBNamespace + " get pods`, and the logs of those pods"

// A balanced is one address that MetalLB announces.
type balanced struct {
	what, ip string
	port     int
	// hosts are on the address's network.
	hosts   []string
	request func(from string) error
}

// checkLoadBalancer tries a new Service's address, and the addresses of the API and of the ingress controller.
func checkLoadBalancer(ctx context.Context, r *run, m mesh, found paths) Result {
	f := newFindings("load-balancer")
	if len(m.pods) == 0 {
		return f.skipAll(noNetwork)
	}
	l := r.Config.LoadBalancer
	selector := labels.SelectorFromSet(l.NodeSelector)
	var selected, controlPlane []string
	for _, p := range m.pods {
		if found.connect(p, m.backend) && selector.Matches(labels.Set(r.nodes[p.node.Name].Labels)) {
			selected = append(selected, p.node.Name)
		}
		if p.node.Is(config.ControlPlane) {
			controlPlane = append(controlPlane, p.node.Name)
		}
	}
	greeted := func(what, ip string, port int) balanced {
		return balanced{what, ip, port, selected, func(from string) error {
			err := requestGreeting(ctx, r, from, ip, port, ingressHost(r.namespace), m.backend.greeting)
			if errors.Is(err, errIntercepted) {
				return nil
			}
			return err
		}}
	}
	var all []balanced
	if ip := balanceService(ctx, r, f, m.backend); ip != "" {
		all = append(all, greeted("a new Service", ip, servicePort))
	}
	if l.APIAddress != "" {
		all = append(all, balanced{"the API", l.APIAddress, services.APIPort, controlPlane, func(from string) error {
			dial := func(ctx context.Context, address string) (net.Conn, error) { return r.Hosts.Dial(ctx, from, address) }
			_, err := probe.Answering(ctx, net.JoinHostPort(l.APIAddress, strconv.Itoa(services.APIPort)), []probe.Dial{dial})
			return err
		}})
	}
	if l.IngressAddress != "" {
		all = append(all, greeted("the ingress controller", l.IngressAddress, r.Config.Ingress.HTTPPort))
	}
	var tried []string
	for _, b := range all {
		if len(b.hosts) == 0 {
			f.skip(b.ip + " was not tried: no working node is on its network")
			continue
		}
		tried = append(tried, b.what+" at "+b.ip)
		tryBalanced(ctx, r, f, b)
	}
	return f.result(len(tried), strings.Join(tried, ", "))
}

// balanceService creates a Service of the type LoadBalancer, and returns its address. That is empty if it gets none.
func balanceService(ctx context.Context, r *run, f *findings, backend *pod) string {
	if len(r.Config.LoadBalancer.Addresses) == 0 {
		return ""
	}
	taken, err := r.API.BalancerAddresses(ctx)
	if err != nil {
		f.failWith(err)
		return ""
	}
	if !hasFreeAddress(r.Config.LoadBalancer, taken) {
		f.skip("no new Service was tried: Services have all of load_balancer.addresses")
		return ""
	}
	service := serviceObject(r.namespace, backend.name)
	service.Name, service.Spec.Type = "balanced", corev1.ServiceTypeLoadBalancer
	service.Spec.AllocateLoadBalancerNodePorts = new(false)
	if err := apply(ctx, r.API, service); err != nil {
		f.failWith(err)
		return ""
	}
	ip, err := waitForAddress(ctx, r, templates.Ref{APIVersion: "v1", Kind: "Service", Namespace: r.namespace, Name: service.Name})
	if err != nil {
		f.fail(Problem{Cause: "a Service of the type LoadBalancer stays pending: " + err.Error(), Fix: readMetalLB})
	}
	return ip
}

func hasFreeAddress(l config.LoadBalancer, taken []string) bool {
	for _, r := range l.Ranges() {
		for ip := range r.Usable {
			if r.Shared() && !slices.Contains(taken, ip.String()) {
				return true
			}
		}
	}
	return false
}

// waitForAddress returns the first address in the status of a Service or an Ingress.
func waitForAddress(ctx context.Context, r *run, ref templates.Ref) (address string, err error) {
	err = settle(ctx, r, func() error {
		seen, err := r.API.Compare(ctx, templates.Object{Ref: ref})
		if len(seen.Addresses) == 0 {
			return cmp.Or(err, fmt.Errorf("it has none after %s", r.limits.settle))
		}
		address = seen.Addresses[0]
		return nil
	})
	return address, err
}

// tryBalanced also asks the network for the address, since a node's own request never leaves that node's kube-proxy.
func tryBalanced(ctx context.Context, r *run, f *findings, b balanced) {
	from := b.hosts[0]
	if err := settle(ctx, r, func() error { return b.request(from) }); err != nil {
		f.fail(Problem{
			From: from, Port: tcpPort(b.port),
			Cause: fmt.Sprintf("%s does not answer at %s: %v", b.what, b.ip, err), Fix: readMetalLB,
		})
		return
	}
	if len(b.hosts) < 2 {
		f.skip("whether " + b.ip + " is announced was not tried: that takes two nodes on its network")
		return
	}
	// The node that announces the address does not hear itself.
	err := settle(ctx, r, func() error {
		var errs []error
		for _, host := range b.hosts[:2] {
			heard, err := r.Hosts.Hears(ctx, host, b.ip)
			if heard {
				return nil
			}
			errs = append(errs, err)
		}
		return cmp.Or(errors.Join(errs...), errors.New("no node answers for it by ARP or NDP"))
	})
	if err != nil {
		f.fail(Problem{
			From: from, Cause: fmt.Sprintf("%s cannot be reached from outside the cluster at %s: %v", b.what, b.ip, err),
			Fix: readMetalLB + "\na switch or a cloud that lets each machine use only its own address also causes this",
		})
	}
}
