// Package address plans the addresses at which the cluster is reached from outside: those of load_balancer, and those
// in the status of each Ingress.
package address

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/services"
)

// nodeAfterRun has the labels that a node will have, and the taints of cluster.yml.
func nodeAfterRun(in phase.Input, n config.Node) *corev1.Node {
	node := &corev1.Node{}
	if live := in.Actual.API.Node(n.Name); live != nil {
		node.ObjectMeta = live.ObjectMeta
	} else {
		node.Name, node.Labels = n.Name, map[string]string{corev1.LabelHostname: n.Name, corev1.LabelOSStable: "linux"}
	}
	node, _ = kube.Marks{Labels: services.Labels(n), Taints: services.Taints(n)}.Onto(node)
	return node
}

// announcers returns the nodes that MetalLB may choose to answer for a range.
func announcers(in phase.Input, r config.AddressRange) phase.Nodes {
	all := phase.Nodes(in.Desired.Nodes).Edge(false)
	if r.Key == config.APIAddressKey {
		return all.With(config.ControlPlane)
	}
	selector := labels.SelectorFromSet(in.Config.LoadBalancer.NodeSelector)
	return all.Where(func(n config.Node) bool { return selector.Matches(labels.Set(nodeAfterRun(in, n).Labels)) })
}

// wasRead is false of a host that is down, and of a new host in a preview.
func wasRead(in phase.Input, n config.Node) bool {
	h := in.Host(n.Name)
	return h != nil && h.Facts != nil
}

// Check refuses addresses that a host has itself, or that some host could not announce.
func Check(_ *plan.Builder, in phase.Input) error {
	if in.State.Rehearsal {
		return nil
	}
	var errs []error
	for _, r := range in.Config.LoadBalancer.Ranges() {
		errs = append(errs, checkNetworks(in, r), checkNotOnHosts(in, r))
	}
	return errors.Join(errs...)
}

func checkNetworks(in phase.Input, r config.AddressRange) error {
	nodes := announcers(in, r)
	// Someone else may have given nodes the labels, which only the API shows.
	if len(nodes) == 0 && !in.APIUnseen() {
		return errors.New("load_balancer.node_selector matches no node\ngive the labels to a node in cluster.yml")
	}
	nodes = nodes.Where(func(n config.Node) bool { return wasRead(in, n) })
	outside := nodes.Where(func(n config.Node) bool {
		holds := func(network netip.Prefix) bool { return network.Contains(r.First) && network.Contains(r.Last) }
		return !slices.ContainsFunc(in.Host(n.Name).Facts.Networks, holds)
	})
	switch names := plan.ShortList(outside.Names()); {
	case len(outside) == 0:
		return nil
	case len(outside) == len(nodes):
		first := nodes[0].Name
		return fmt.Errorf("%s: %s is on the network of no host that would announce it\n"+
			"choose free addresses in a network of the hosts; %s is on %v", r.Key, r, first, in.Host(first).Facts.Networks)
	case r.Key == config.APIAddressKey:
		return fmt.Errorf("%s: %s is not on the network of %s\nthe address must be on a network that all control-plane "+
			"hosts share; otherwise, put a load balancer of your own in api_endpoint", r.Key, r, names)
	default:
		return fmt.Errorf("%s: %s is not on the network of %s\n"+
			"set load_balancer.node_selector to labels that only the nodes on that network have", r.Key, r, names)
	}
}

func checkNotOnHosts(in phase.Input, r config.AddressRange) error {
	for _, name := range slices.Sorted(maps.Keys(in.Actual.Hosts)) {
		facts := in.Host(name).Facts
		if facts == nil || slices.Contains(in.Online.Edge(true).Names(), name) {
			continue
		}
		if i := slices.IndexFunc(facts.Networks, func(n netip.Prefix) bool { return r.Contains(n.Addr()) }); i >= 0 {
			return fmt.Errorf("%s: %s is in use on %s\nchoose addresses that no machine has; "+
				"if a program such as keepalived holds the address, stop that first", r.Key, facts.Networks[i].Addr(), name)
		}
	}
	return nil
}
