package prepare

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/firewall"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
)

// firewalls plans the hosts' firewalls.
type firewalls struct {
	needs     firewall.Needs
	peers     map[string]firewall.Peer
	addresses []netip.Addr // of all peers
	// mayClose is set if every node of the cluster, and each of its addresses, is known.
	mayClose bool
	// anyActive is set if some host has a firewall that is on.
	anyActive bool
}

// newFirewalls takes the nodes and roles of cluster.yml, and also those that the cluster has until the next `up`.
func newFirewalls(c *config.Config, seen Cluster) firewalls {
	f := firewalls{peers: map[string]firewall.Peer{}, mayClose: seen.Current}
	var all []firewall.Peer
	add := func(n config.Node) {
		known, _ := seen.State.Node(n.Name)
		peer := firewall.Peer{Name: n.Name, Roles: slices.Concat(n.Roles, known.Roles), Edge: n.Edge}
		if facts := seen.Hosts[n.Name]; facts != nil {
			peer.Addresses = facts.sourceAddresses(c, n.InternalAddress)
			f.anyActive = f.anyActive || len(facts.Firewalls) > 0
		} else {
			peer.Addresses = lastAddresses(c, known)
			f.mayClose = f.mayClose && n.Edge
		}
		f.peers[n.Name], all = peer, append(all, peer)
		f.addresses = append(f.addresses, peer.Addresses...)
	}
	for _, n := range c.Nodes {
		add(n)
	}
	if seen.State != nil && seen.State.Established {
		for _, n := range seen.State.Nodes {
			if _, listed := f.peers[n.Name]; !listed {
				add(config.Node{Name: n.Name, InternalAddress: n.InternalAddress, Edge: n.IsEdge()})
			}
		}
	}
	f.needs = firewall.NeedsOf(c, all)
	return f
}

// sourceAddresses lists the addresses that a host's packets to other nodes may have: its internal address, and the
// first address in each of the cluster's IP families on that address's device and on the pod network's device.
func (f *Facts) sourceAddresses(c *config.Config, internal string) []netip.Addr {
	named := f.Resolved
	if ip, err := netip.ParseAddr(internal); err == nil {
		named = []netip.Addr{ip}
	}
	var addresses []netip.Addr
	devices := f.DefaultDevices[:min(1, len(f.DefaultDevices))]
	if own := slices.IndexFunc(f.Addresses, func(a Address) bool { return slices.Contains(named, a.IP) }); own >= 0 {
		addresses, devices = []netip.Addr{f.Addresses[own].IP}, []string{f.Addresses[own].Device}
	} else if len(named) > 0 {
		addresses = []netip.Addr{named[0]} // a router translates this address
	}
	for _, device := range slices.Concat(devices, []string{c.Network.Iface()}) {
		var onDevice []netip.Addr
		for _, a := range f.Addresses {
			if a.Device == device {
				onDevice = append(onDevice, a.IP)
			}
		}
		addresses = withFirstOfEachFamily(c, addresses, onDevice)
	}
	return addresses
}

// lastAddresses is sourceAddresses for a host that was not read, from what the state has of that host.
// An address that only cluster.yml has may be a typo, and so another machine's.
func lastAddresses(c *config.Config, known state.Node) []netip.Addr {
	var addresses []netip.Addr
	if ip, err := netip.ParseAddr(known.InternalAddress); err == nil {
		addresses = []netip.Addr{ip}
	}
	return withFirstOfEachFamily(c, addresses, known.IPs)
}

func withFirstOfEachFamily(c *config.Config, addresses, candidates []netip.Addr) []netip.Addr {
	for _, pods := range c.PodCIDRs() {
		first := slices.IndexFunc(candidates, func(ip netip.Addr) bool { return ip.Is4() == pods.Addr().Is4() })
		if first >= 0 && !slices.Contains(addresses, candidates[first]) {
			addresses = append(addresses, candidates[first])
		}
	}
	return addresses
}

func (f firewalls) plan(h hostPlan) error {
	peer := f.peers[h.node.Name]
	if f.anyActive && len(peer.Addresses) == 0 && !peer.Edge {
		return fmt.Errorf("the firewalls cannot be opened to this host, since %s is not known as an IP address\n"+
			"set internal_address to the host's IP address", h.node.InternalAddress)
	}
	if err := f.checkRanges(h); err != nil {
		return err
	}
	for _, settings := range h.Firewalls {
		changes, err := settings.Changes(f.needs, peer, f.mayClose)
		if err != nil {
			return err
		}
		for _, change := range changes.List {
			h.add(firewallStep(settings.Kind, change))
		}
		if changes.Unresolved != nil {
			h.all.Unresolved = append(h.all.Unresolved, plan.Refuse(h.node.Name, changes.Unresolved))
		}
		if h.config.Network.Plugin == config.None && len(changes.List) > 0 {
			h.all.Warn("Slipway does not know the ports of your own pod network: open them in the firewalls yourself")
		}
	}
	return nil
}

// checkRanges keeps a firewall from being opened to a real network that lies in the pod or Service range.
func (f firewalls) checkRanges(h hostPlan) error {
	if len(h.Firewalls) == 0 || h.Marker.ClusterID != "" {
		return nil
	}
	for _, trusted := range f.needs.TrustedRanges(f.peers[h.node.Name]) {
		var inside string
		if i := slices.IndexFunc(f.addresses, trusted.Contains); i >= 0 {
			inside = "the node at " + f.addresses[i].String()
		}
		for _, route := range h.Routes {
			within := route.To.Bits() >= trusted.Bits() && trusted.Contains(route.To.Addr())
			if within && !route.OfPodNetwork(f.addresses) {
				inside = fmt.Sprintf("the network %s on %s", route.To, route.Device)
			}
		}
		if inside != "" {
			return fmt.Errorf("%s is inside the cluster's range %s, to which the firewall would open every port\n"+
				"set cluster_cidr and service_cluster_ip_range to ranges that your network does not use",
				inside, trusted)
		}
	}
	return nil
}

func firewallStep(kind firewall.Kind, change firewall.Change) (stage, Step) {
	var sources []string
	for _, source := range change.Sources {
		switch {
		case source.IsSingleIP():
			sources = append(sources, source.Addr().String())
		case source.Bits() > 0:
			sources = append(sources, source.String())
		case source.Addr().Is4():
			sources = append(sources, "everyone")
		default:
			sources = append(sources, "everyone on IPv6")
		}
	}
	step := newStep("open", change.Subject+" to "+plan.ShortList(sources), change.Purpose,
		fmt.Sprintf("check that %s works on the host", kind), change.Script, change.Args...)
	if !change.Closes {
		return openStage, step
	}
	step.Action, step.Destroys = "close", true
	return closeStage, step
}
