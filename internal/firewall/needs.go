package firewall

import (
	"net/netip"
	"slices"
	"strconv"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/services"
)

// The protocols. IP-in-IP has no ports, and not every host knows a name for its number.
const tcp, udp, ipInIP = "tcp", "udp", "4"

const bgpPort = 179

// A Port is a TCP or UDP port, or with no number another IP protocol.
type Port struct {
	Protocol string
	Number   int
}

func (p Port) String() string {
	if p.Protocol == ipInIP {
		return "IP-in-IP"
	}
	return strconv.Itoa(p.Number) + "/" + p.Protocol
}

// A Peer is a node, as the firewalls of the other nodes see it.
type Peer struct {
	Name  string
	Roles []config.Role
	Edge  bool
	// Addresses are those that the node's packets may come from. The first is in the IP family that the nodes use.
	Addresses []netip.Addr
}

func (p Peer) is(role config.Role) bool { return slices.Contains(p.Roles, role) }

// An opening is a port that a node must accept connections on.
type opening struct {
	port    Port
	purpose string
	from    []Peer // may include the node itself
	public  bool   // its clients are not only nodes, and their addresses are not known
}

// Needs says what each node of a cluster needs of its firewall.
type Needs struct {
	config *config.Config
	// These hold no edge node, whose address is not known behind its NAT.
	all, etcd, controlPlane []Peer
	hasEdge                 bool
}

// NeedsOf returns the needs of a cluster that has these nodes.
func NeedsOf(c *config.Config, peers []Peer) Needs {
	n := Needs{config: c}
	for _, p := range peers {
		if p.Edge {
			n.hasEdge = true
			continue
		}
		n.all = append(n.all, p)
		if p.is(config.Etcd) {
			n.etcd = append(n.etcd, p)
		}
		if p.is(config.ControlPlane) {
			n.controlPlane = append(n.controlPlane, p)
		}
	}
	return n
}

// openings is the table of ports in docs/hosts.md, for one node.
func (n Needs) openings(node Peer) []opening {
	if node.Edge {
		return nil
	}
	c := n.config
	kubeletClients := n.controlPlane
	if n.hasMetrics() {
		kubeletClients = n.all // metrics-server may move to any node
	}
	hasIngress := c.Ingress.Provider != config.None && c.Ingress.NetworkMode != config.None
	// With a selector, or with no workers, the ingress controller may run on any node.
	ingressAnywhere := len(c.Ingress.NodeSelector) > 0 || !slices.ContainsFunc(n.all, isWorker)
	runsIngress := hasIngress && (isWorker(node) || ingressAnywhere)
	isEtcd, isControlPlane := node.is(config.Etcd), node.is(config.ControlPlane)
	vxlanPort, isCalico := c.Network.Backend().Port, c.Network.Plugin == config.Calico

	hasSpeakers, exposes := c.LoadBalancer.Enabled(), c.Monitoring.ExposeComponents

	var openings []opening
	for _, row := range []struct {
		applies bool
		opening
	}{
		{isControlPlane, opening{Port{tcp, services.APIPort}, "the API server", n.all, true}},
		{isEtcd, opening{Port{tcp, services.EtcdPort}, "etcd's clients", n.controlPlane, false}},
		{isEtcd, opening{Port{tcp, services.EtcdPeerPort}, "etcd's peers", n.etcd, false}},
		{true, opening{Port{tcp, services.KubeletPort}, "the kubelet", kubeletClients, false}},
		{vxlanPort != 0, opening{Port{udp, vxlanPort}, "VXLAN", n.all, false}},
		{isCalico, opening{Port{tcp, bgpPort}, "Calico's BGP", n.all, false}},
		{isCalico, opening{Port{ipInIP, 0}, "Calico's tunnels", n.all, false}},
		{hasSpeakers, opening{Port{tcp, services.SpeakerPort}, "MetalLB", n.all, false}},
		{hasSpeakers, opening{Port{udp, services.SpeakerPort}, "MetalLB", n.all, false}},
		{exposes && isEtcd, opening{Port{tcp, services.EtcdMetricsPort}, "metrics", n.all, false}},
		{exposes && isControlPlane, opening{Port{tcp, services.ControllerManagerPort}, "metrics", n.all, false}},
		{exposes && isControlPlane, opening{Port{tcp, services.SchedulerPort}, "metrics", n.all, false}},
		{exposes, opening{Port{tcp, services.KubeProxyMetricsPort}, "metrics", n.all, false}},
		{isControlPlane && n.hasEdge, opening{Port{tcp, c.Konnectivity.Port}, "edge nodes", nil, true}},
		{runsIngress, opening{Port{tcp, c.Ingress.HTTPPort}, "the ingress", nil, true}},
		{runsIngress, opening{Port{tcp, c.Ingress.HTTPSPort}, "the ingress", nil, true}},
	} {
		if row.applies {
			openings = append(openings, row.opening)
		}
	}
	return openings
}

func isWorker(p Peer) bool { return p.is(config.Worker) }

func (n Needs) hasMetrics() bool { return n.config.Monitoring.Provider != config.None }

// podRanges lists the ranges that a node's pods have their addresses from.
func (n Needs) podRanges(node Peer) []netip.Prefix {
	if !node.Edge {
		return n.config.PodCIDRs()
	}
	edge, err := netip.ParsePrefix(n.config.Network.EdgeCIDR)
	if err != nil {
		return nil // only the state has this edge node, so the range was not validated
	}
	return []netip.Prefix{edge.Masked()}
}

// TrustedRanges lists the ranges that a node's firewall is wholly opened to.
func (n Needs) TrustedRanges(node Peer) []netip.Prefix {
	return slices.Concat(n.podRanges(node), n.config.ServiceCIDRs())
}

// routesToPods is true if a host reaches the pods of another host from its own address. Through a tunnel, a host
// uses an address from the pod range.
func (n Needs) routesToPods(node Peer) bool {
	network := n.config.Network
	hasIPv6 := slices.ContainsFunc(n.config.PodCIDRs(), func(pods netip.Prefix) bool { return pods.Addr().Is6() })
	routed := network.Backend().Type == "host-gw" || network.Plugin == config.Calico && hasIPv6
	return routed && !node.Edge && len(n.all) > 1
}

// everywhere returns the range of all addresses, for each IP family that a node has.
func everywhere(node Peer) []netip.Prefix {
	var ranges []netip.Prefix
	for _, address := range node.Addresses {
		if all := netip.PrefixFrom(address, 0).Masked(); !slices.Contains(ranges, all) {
			ranges = append(ranges, all)
		}
	}
	return ranges
}

// single returns the range that holds one address.
func single(address netip.Addr) netip.Prefix { return netip.PrefixFrom(address, address.BitLen()) }

// parseRange reads a range, or one address.
func parseRange(text string) (netip.Prefix, bool) {
	if address, err := netip.ParseAddr(text); err == nil {
		return single(address), true
	}
	prefix, err := netip.ParsePrefix(text)
	return prefix.Masked(), err == nil
}

func holds(outer, inner netip.Prefix) bool {
	return outer.Bits() <= inner.Bits() && outer.Contains(inner.Addr())
}
