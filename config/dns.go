package config

import (
	"math"
	"net/netip"
)

// DNS is cluster DNS.
type DNS struct {
	Provider     string              `json:"provider" default:"coredns" doc:"coredns or none."`
	Upstream     []string            `json:"upstreamnameservers" doc:"Servers for other names, as IP or IP:PORT. Default: the host's."`
	StubDomains  map[string][]string `json:"stubdomains" doc:"Servers for certain domains."`
	ReverseCIDRs []string            `json:"reversecidrs" doc:"Ranges for which it answers reverse lookups. Default: all."`
	Scale        DNSScale            `json:"linear_autoscaler_params" doc:"How many replicas there are. Each up works that out from the workers."`
	NodeLocal    NodeLocal           `json:"nodelocal" doc:"A cache on each node."`
	Options      map[string]string   `json:"options" doc:"coredns_priority_class_name."`
	Placement
}

// DNSScale makes the number of replicas follow the size of the cluster.
type DNSScale struct {
	CoresPerReplica float64 `json:"cores_per_replica" default:"128" doc:"One replica for so many cores, if that gives more."`
	NodesPerReplica float64 `json:"nodes_per_replica" default:"4" doc:"One replica for so many nodes, if that gives more."`
	Min             int     `json:"min" default:"1" doc:"At least."`
	Max             int     `json:"max" doc:"At most."`
	TwoAtLeast      *bool   `json:"prevent_single_point_failure" default:"true" doc:"At least two, if there are two nodes."`
}

// Replicas is how many serve so many nodes and cores.
func (s DNSScale) Replicas(nodes, cores int) int {
	n := max(s.Min, int(math.Ceil(float64(cores)/s.CoresPerReplica)), int(math.Ceil(float64(nodes)/s.NodesPerReplica)))
	if s.Max > 0 {
		n = min(n, s.Max)
	}
	if *s.TwoAtLeast && nodes > 1 {
		return max(n, 2)
	}
	return n
}

// NodeLocal is a DNS cache on each node.
type NodeLocal struct {
	Address       string `json:"ip_address" doc:"An unused IPv4 address, such as 169.254.20.10. It turns the cache on, and new pods ask there."`
	PriorityClass string `json:"node_local_dns_priority_class_name" doc:"Of its pods."`
	Placement
}

func (c *Config) validateDNS(r *report) {
	d := c.DNS
	if d.Provider == "kube-dns" {
		r.warnf("dns.provider", "kube-dns is obsolete: an adopted cluster keeps it until you write coredns, and any other gets CoreDNS")
	} else {
		oneOf(r, "dns.provider", d.Provider, "coredns", None)
	}
	// These go into CoreDNS's own file format, so nothing else may pass.
	servers := func(at string, list []string) {
		if len(list) > 15 {
			r.errorf(at, "has %d servers, and CoreDNS takes 15 at the most", len(list))
		}
		for i, text := range list {
			withPort, err := netip.ParseAddrPort(text)
			if ip, bareErr := netip.ParseAddr(text); err != nil && bareErr != nil || ip.Zone()+withPort.Addr().Zone() != "" {
				r.errorf(item(at, i), "%q is not IP or IP:PORT", text)
			}
		}
	}
	servers("dns.upstreamnameservers", d.Upstream)
	for domain, list := range d.StubDomains {
		if servers(child("dns.stubdomains", domain), list); !isHost(domain) || len(list) == 0 {
			r.errorf(child("dns.stubdomains", domain), "must be a domain, with a list of its servers")
		}
	}
	for i, text := range d.ReverseCIDRs {
		if _, err := netip.ParsePrefix(text); err != nil && !isDomain(text) {
			r.errorf(item("dns.reversecidrs", i), "%q is not an address range, such as 10.0.0.0/8", text)
		}
	}
	if s := d.Scale; s.CoresPerReplica < 0.01 || s.NodesPerReplica < 0.01 || s.Min < 0 || s.Max < 0 {
		r.errorf("dns.linear_autoscaler_params", "takes numbers above zero")
	}
	if text := d.NodeLocal.Address; text != "" {
		if ip, err := netip.ParseAddr(text); err != nil || !ip.Is4() || ip.IsLoopback() || overlaps(append(c.PodCIDRs(), c.ServiceCIDRs()...), netip.PrefixFrom(ip, 32)) {
			r.errorf("dns.nodelocal.ip_address", "%q is not an IPv4 address outside the pod and Service networks, such as 169.254.20.10", text)
		}
	}
	r.checkOptions("dns.options", d.Options, []string{"coredns_priority_class_name"})
	d.validatePlacement(r, "dns")
	d.NodeLocal.validatePlacement(r, "dns.nodelocal")
}
