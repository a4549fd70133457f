package firewall

import (
	"fmt"
	"net/netip"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/services"
)

// A Block is traffic that the cluster needs, and that a firewall is certain to block.
type Block struct {
	Traffic string   // such as "2379/tcp"
	From    []string // the nodes that it comes from; empty for the traffic of pods
	// Rule is the admin's own rule that blocks the traffic. It is empty if only a rule that allows it is missing.
	Rule string
}

// Blocked lists what a node's firewall would keep the cluster from doing.
func (f Firewall) Blocked(needs Needs, node Peer) []Block {
	if len(node.Addresses) == 0 {
		return nil
	}
	var blocks []Block
	for _, o := range needs.openings(node) {
		if block := f.blockedPeers(needs, node, o); len(block.From) > 0 {
			blocks = append(blocks, block)
		}
	}
	// A NetworkPolicy controller accepts the pods' traffic before any other rule in iptables sees that traffic.
	// But kube-router's rules are always in nftables, and a packet must also pass a host's legacy rules.
	network := needs.config.Network
	hasOnlyFlannel := network.Plugin == config.Flannel && (!*network.Policy || f.legacy)
	if f.inIptables && (node.Edge || !hasOnlyFlannel) {
		return blocks
	}
	seen := map[string]bool{}
	for _, flow := range f.podFlows(needs, node) {
		if blocked, rule := f.blocks(flow.packet); blocked && !seen[flow.name] {
			seen[flow.name] = true
			blocks = append(blocks, Block{Traffic: flow.name, Rule: rule})
		}
	}
	return blocks
}

func (f Firewall) blocks(p packet) (blocked bool, rule string) {
	if p.ipv6 {
		return f.ipv6.blocks(p)
	}
	return f.ipv4.blocks(p)
}

func (f Firewall) blockedPeers(needs Needs, node Peer, o opening) Block {
	block := Block{Traffic: o.port.String()}
	if o.port.Protocol == ipInIP {
		return block // hosts have too many names for this protocol to be sure
	}
	// The pod network may have an interface of its own, whose addresses are not known here.
	var ownDevice string
	if o.port.Protocol == udp || o.port.Number == bgpPort {
		ownDevice = needs.config.Network.Iface()
	}
	for _, peer := range o.from {
		if peer.Name == node.Name {
			continue
		}
		packets := f.packetsBetween(peer, node, o.port)
		if ownDevice != "" {
			packets = []packet{{ipv6: node.Addresses[0].Is6(), in: ownDevice, port: o.port}}
		}
		if blocked, rule := f.blocksAll(packets); blocked {
			block.From, block.Rule = append(block.From, peer.Name), max(block.Rule, rule)
		}
	}
	return block
}

// packetsBetween lists the ways that a connection between two nodes may look to the firewall.
func (f Firewall) packetsBetween(from, to Peer, port Port) []packet {
	var packets []packet
	ipv6 := to.Addresses[0].Is6()
	for _, own := range to.Addresses {
		if f.devices[own] == "" || own.Is6() != ipv6 {
			continue
		}
		for _, source := range from.Addresses {
			if source.Is6() == ipv6 {
				packets = append(packets, packet{
					ipv6: ipv6, in: f.devices[own], source: single(source), destination: single(own), port: port,
				})
			}
		}
	}
	return packets
}

func (f Firewall) blocksAll(packets []packet) (blocked bool, rule string) {
	for _, p := range packets {
		blocked, rule = f.blocks(p)
		if !blocked {
			break
		}
	}
	return blocked, rule
}

// A flow is a kind of traffic, with a packet that stands for it.
type flow struct {
	name string
	packet
}

// podFlows lists the traffic of a node's pods that passes its firewall. What a pod sends to another host comes from
// the address of the pod's own host.
func (f Firewall) podFlows(needs Needs, node Peer) []flow {
	const betweenPods, toPods = "traffic between pods", "traffic from other hosts to pods"
	dns := Port{udp, 53}
	var flows []flow
	for _, pods := range needs.podRanges(node) {
		ipv6 := pods.Addr().Is6()
		local, tunnel := podDevices(needs.config.Network, node, ipv6)
		forward := func(name string, source netip.Prefix, in, out string) {
			flows = append(flows, flow{name, packet{
				ipv6: ipv6, forwarded: true, in: in, out: out, source: source, destination: pods, port: dns,
			}})
		}
		forward(betweenPods, pods, local, local)
		if len(needs.all) > 1 && !node.Edge {
			forward(betweenPods, pods, local, tunnel)
			forward(betweenPods, pods, tunnel, local)
		}
		if node.Edge || ipv6 != node.Addresses[0].Is6() {
			continue
		}
		if other, found := anotherHost(needs, node); found && needs.routesToPods(node) {
			forward(toPods, single(other), f.devices[node.Addresses[0]], local)
		}
		for _, port := range portsForPods(needs, node) {
			flows = append(flows, flow{port.String() + " from pods", packet{
				ipv6: ipv6, in: local, source: pods, destination: single(node.Addresses[0]), port: port,
			}})
		}
	}
	return flows
}

func portsForPods(needs Needs, node Peer) []Port {
	var ports []Port
	if node.is(config.ControlPlane) {
		ports = append(ports, Port{tcp, services.APIPort})
	}
	if needs.hasMetrics() {
		ports = append(ports, Port{tcp, services.KubeletPort})
	}
	return ports
}

func anotherHost(needs Needs, node Peer) (netip.Addr, bool) {
	for _, peer := range needs.all {
		if peer.Name != node.Name && len(peer.Addresses) > 0 {
			return peer.Addresses[0], true
		}
	}
	return netip.Addr{}, false
}

// podDevices names a device that leads to a node's own pods, and the device that leads to other nodes' pods.
// A name that is not known is empty.
func podDevices(network config.Network, node Peer, ipv6 bool) (local, tunnel string) {
	switch {
	case node.Edge || network.Plugin == config.Flannel:
		local = "cni0"
	case network.Plugin != config.None:
		local = "cali0"
	}
	switch backend := network.Backend(); {
	case backend.Type == "vxlan" && ipv6:
		tunnel = fmt.Sprint("flannel-v6.", backend.VNI)
	case backend.Type == "vxlan":
		tunnel = fmt.Sprint("flannel.", backend.VNI)
	}
	return local, tunnel
}
