package config

import (
	"math"
	"net/netip"
)

// DNS is cluster DNS.
type DNS struct {
	Provider     string              `json:"provider" default:"coredns" doc:"coredns or none."`
	Upstream     []string            `json:"upstreamnameservers" doc:"DNS servers for names outside the cluster, as IP or IP:PORT. Default: the host's DNS servers."`
	StubDomains  map[string][]string `json:"stubdomains" doc:"DNS servers for specific domains."`
	ReverseCIDRs []string            `json:"reversecidrs" doc:"Ranges for which CoreDNS answers reverse lookups. Default: all."`
	Scale        DNSScale            `json:"linear_autoscaler_params" doc:"The number of CoreDNS replicas. Each slipway up calculates it from the workers."`
	NodeLocal    NodeLocal           `json:"nodelocal" doc:"A DNS cache on each node."`
	Options      map[string]string   `json:"options" doc:"The only option is coredns_priority_class_name."`
	Placement
}

// DNSScale makes the number of replicas follow the size of the cluster.
type DNSScale struct {
	CoresPerReplica float64 `json:"cores_per_replica" default:"128" doc:"CPU cores per replica. The larger of the results for cores and for nodes is used."`
	NodesPerReplica float64 `json:"nodes_per_replica" default:"4" doc:"Nodes per replica."`
	Min             int     `json:"min" default:"1" doc:"Minimum number of replicas."`
	Max             int     `json:"max" doc:"Maximum number of replicas."`
	TwoAtLeast      *bool   `json:"prevent_single_point_failure" default:"true" doc:"Run at least two replicas if there are two or more nodes."`
}

// Replicas returns the number of replicas for a cluster with this many nodes and cores.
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
	Address       string `json:"ip_address" doc:"An unused IPv4 address, such as 169.254.20.10. Setting it turns the cache on, and new pods use it as their DNS server."`
	PriorityClass string `json:"node_local_dns_priority_class_name" doc:"Priority class of the cache's pods."`
	Placement
}

// isDNSServer reports whether text is IP or IP:PORT, with no IPv6 zone.
func isDNSServer(text string) bool {
	if withPort, err := netip.ParseAddrPort(text); err == nil {
		return withPort.Addr().Zone() == ""
	}
	ip, err := netip.ParseAddr(text)
	return err == nil && ip.Zone() == ""
}

func (c *Config) validateDNS(r *report) {
	d := c.DNS
	if d.Provider == "kube-dns" {
		r.warnf("dns.provider", "kube-dns is obsolete: an adopted cluster keeps it until you set coredns, "+
			"and any other cluster gets CoreDNS")
	} else {
		oneOf(r, "dns.provider", d.Provider, "coredns", None)
	}
	// These values are pasted into the Corefile, so only addresses are accepted.
	servers := func(at string, list []string) {
		if len(list) > 15 {
			r.errorf(at, "has %d servers, but CoreDNS accepts at most 15", len(list))
		}
		for i, text := range list {
			if !isDNSServer(text) {
				r.errorf(item(at, i), "%q is not IP or IP:PORT", text)
			}
		}
	}
	servers("dns.upstreamnameservers", d.Upstream)
	for domain, list := range d.StubDomains {
		servers(child("dns.stubdomains", domain), list)
		if !isHost(domain) || len(list) == 0 {
			r.errorf(child("dns.stubdomains", domain), "must be a domain, with a list of its servers")
		}
	}
	for i, text := range d.ReverseCIDRs {
		if _, err := netip.ParsePrefix(text); err != nil && !isDomain(text) {
			r.errorf(item("dns.reversecidrs", i), "%q is not an address range, such as 10.0.0.0/8", text)
		}
	}
	if s := d.Scale; min(s.CoresPerReplica, s.NodesPerReplica) < 0.01 || min(s.Min, s.Max) < 0 {
		r.errorf("dns.linear_autoscaler_params", "has a number that is too small: use numbers above zero")
	}
	if text := d.NodeLocal.Address; text != "" {
		ip, err := netip.ParseAddr(text)
		usable := err == nil && ip.Is4() && !ip.IsLoopback()
		if !usable || overlaps(append(c.PodCIDRs(), c.ServiceCIDRs()...), netip.PrefixFrom(ip, 32)) {
			r.errorf("dns.nodelocal.ip_address",
				"%q is not an IPv4 address outside the pod and Service networks, such as 169.254.20.10", text)
		}
	}
	r.checkOptions("dns.options", d.Options, []string{"coredns_priority_class_name"})
	d.validatePlacement(r, "dns")
	d.NodeLocal.validatePlacement(r, "dns.nodelocal")
}
