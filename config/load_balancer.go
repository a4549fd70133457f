package config

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
)

// LoadBalancer is MetalLB, which announces addresses on the hosts' own network.
type LoadBalancer struct {
	Addresses      []string          `json:"addresses" doc:"Free addresses on the hosts' network, for Services of the type LoadBalancer. Each item is an address, FIRST-LAST or a CIDR."`
	APIAddress     string            `json:"api_address" doc:"One more free address, for the API. It goes into the API servers' certificates and the kubeconfig."`
	IngressAddress string            `json:"ingress_address" doc:"One more free address, for the ingress controller. It goes into the status of each Ingress and Gateway."`
	NodeSelector   map[string]string `json:"node_selector" doc:"Labels of the nodes that announce addresses and ingress_address, if not every node is on that network."`
}

// Enabled reports whether MetalLB runs.
func (l LoadBalancer) Enabled() bool {
	return len(l.Addresses) > 0 || l.APIAddress != "" || l.IngressAddress != ""
}

// An AddressRange is one or more consecutive IP addresses.
type AddressRange struct {
	First, Last netip.Addr
	// Key is where cluster.yml has the range.
	Key string
}

func (r AddressRange) String() string {
	if r.First == r.Last {
		return r.First.String()
	}
	return r.First.String() + "-" + r.Last.String()
}

// Contains reports whether an address is in the range.
func (r AddressRange) Contains(ip netip.Addr) bool {
	return r.First.Compare(ip) <= 0 && ip.Compare(r.Last) <= 0
}

// Usable yields the addresses that MetalLB gives out. In a range, it avoids the IPv4 addresses that end in 0 or 255.
func (r AddressRange) Usable(yield func(netip.Addr) bool) {
	for ip := r.First; r.Contains(ip); ip = ip.Next() {
		avoided := r.Shared() && ip.Is4() && (ip.As4()[3] == 0 || ip.As4()[3] == 255)
		if !avoided && !yield(ip) {
			return
		}
	}
}

// Shared is true of a range from which any Service may get an address.
func (r AddressRange) Shared() bool { return r.Key != APIAddressKey && r.Key != IngressAddressKey }

func (r AddressRange) overlaps(other AddressRange) bool {
	return r.Contains(other.First) || other.Contains(r.First)
}

// The keys of the two single addresses.
const (
	APIAddressKey     = "load_balancer.api_address"
	IngressAddressKey = "load_balancer.ingress_address"
)

// Ranges lists addresses, then api_address and ingress_address.
func (l LoadBalancer) Ranges() []AddressRange {
	var ranges []AddressRange
	add := func(key, text string) {
		if first, last := parseRange(text); first.IsValid() {
			ranges = append(ranges, AddressRange{first, last, key})
		}
	}
	for i, text := range l.Addresses {
		add(item("load_balancer.addresses", i), text)
	}
	add(APIAddressKey, l.APIAddress)
	add(IngressAddressKey, l.IngressAddress)
	return ranges
}

// parseRange returns addresses that are not valid if the text is not a range.
func parseRange(text string) (first, last netip.Addr) {
	if prefix, err := netip.ParsePrefix(strings.TrimSpace(text)); err == nil && prefix == prefix.Masked() {
		return prefix.Addr(), lastOf(prefix)
	}
	from, to, isRange := strings.Cut(text, "-")
	if !isRange {
		to = from
	}
	from, to = canonicalAddress(from), canonicalAddress(to)
	if !isReachableIP(from) || !isReachableIP(to) {
		return first, last
	}
	first, last = netip.MustParseAddr(from), netip.MustParseAddr(to)
	if first.Is4() != last.Is4() || last.Less(first) {
		return netip.Addr{}, netip.Addr{}
	}
	return first, last
}

func lastOf(prefix netip.Prefix) netip.Addr {
	bytes := prefix.Addr().AsSlice()
	for bit := prefix.Bits(); bit < len(bytes)*8; bit++ {
		bytes[bit/8] |= 0x80 >> (bit % 8)
	}
	last, _ := netip.AddrFromSlice(bytes) // it has the length of an address
	return last
}

func (c *Config) validateLoadBalancer(r *report) {
	l := c.LoadBalancer
	for i, text := range l.Addresses {
		at := item("load_balancer.addresses", i)
		if prefix, err := netip.ParsePrefix(strings.TrimSpace(text)); err == nil && prefix != prefix.Masked() {
			r.errorf(at, "%q could mean one address or all of %s: write one of the two", text, prefix.Masked())
		} else if first, _ := parseRange(text); !first.IsValid() {
			r.errorf(at, "%q is not an address or a range, such as 192.168.1.240-192.168.1.250 or 192.168.1.224/28", text)
		}
	}
	for key, text := range map[string]string{APIAddressKey: l.APIAddress, IngressAddressKey: l.IngressAddress} {
		if text != "" && !isReachableIP(text) {
			r.errorf(key, "%q is not one IP address, such as 192.168.1.239", text)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(l.NodeSelector)) {
		validateLabel(r, "load_balancer.node_selector."+key, key, l.NodeSelector[key])
	}
	if l.APIAddress != "" && c.Hosted != nil {
		r.errorf(APIAddressKey, "a hosted control plane has its address from the host cluster: remove this key")
	}
	if l.IngressAddress != "" && c.Ingress.Provider == None {
		r.errorf(IngressAddressKey, "is for the built-in ingress controller, and ingress.provider is none: "+
			"move the address to load_balancer.addresses")
	}
	ranges := l.Ranges()
	for i, one := range ranges {
		c.validateRange(r, one, ranges[:i])
	}
}

func (c *Config) validateRange(r *report, one AddressRange, earlier []AddressRange) {
	if i := slices.IndexFunc(earlier, one.overlaps); i >= 0 {
		r.errorf(one.Key, "%s overlaps %s in %s: list each address only once", one, earlier[i], earlier[i].Key)
	}
	services := c.ServiceCIDRs()
	sameFamily := func(p netip.Prefix) bool { return p.Addr().Is4() == one.First.Is4() }
	if len(services) > 0 && !slices.ContainsFunc(services, sameFamily) {
		r.errorf(one.Key, "%s is of an IP family that the Service network does not have: use the other family", one)
	}
	for _, inner := range slices.Concat(c.PodCIDRs(), services) {
		if one.overlaps(AddressRange{First: inner.Addr(), Last: lastOf(inner)}) {
			r.errorf(one.Key, "%s overlaps the pod or Service network %s: use addresses of the hosts' network", one, inner)
		}
	}
	for _, n := range c.Nodes {
		for _, address := range slices.Compact([]string{n.Address, n.InternalAddress}) {
			if ip, err := netip.ParseAddr(address); err == nil && !n.Edge && one.Contains(ip) {
				r.errorf(one.Key, "%s is the address of the node %s: use addresses that no machine has", ip, n.Name)
			}
		}
	}
}
