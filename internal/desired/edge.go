package desired

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
)

// assignEdgeRanges gives the first free pod range to each edge node that has none. The range decides the node's address.
func assignEdgeRanges(c *config.Config, s *state.State, facts map[string]services.Facts) {
	taken := map[netip.Prefix]bool{}
	for _, f := range facts {
		taken[f.EdgePods] = true
	}
	for _, n := range s.Nodes {
		taken[n.EdgePods] = true
	}
	all, _ := netip.ParsePrefix(c.Network.EdgeCIDR) // it is valid if there is an edge node
	next := all.Masked().Addr()
	for _, n := range c.EdgeNodes() {
		own := facts[n.Name]
		for !own.EdgePods.IsValid() {
			if free := netip.PrefixFrom(next, 24); !taken[free] {
				own.EdgePods = free
			}
			for range 256 {
				next = next.Next()
			}
		}
		own.Addresses = []netip.Addr{services.EdgeAddress(own.EdgePods)}
		facts[n.Name] = own
		i := slices.IndexFunc(s.Nodes, func(known state.Node) bool { return known.Name == n.Name })
		s.Nodes[i].EdgePods = own.EdgePods
		// A node that has never been reached has no address.
		if s.Nodes[i].IPs != nil {
			s.Nodes[i].IPs = own.Addresses
		}
	}
}

// Facts returns what each node's components depend on, with the address that a new edge node would get.
func Facts(c *config.Config, seen actual.Cluster) map[string]services.Facts {
	facts := seen.Facts(c)
	assignEdgeRanges(c, &state.State{Nodes: stateNodes(c, seen, facts)}, facts)
	return facts
}

// withHostKey pins the key of an edge node that has none yet. Only host_key in cluster.yml replaces a pinned key.
func withHostKey(site state.Site, n config.Node, seen actual.Cluster) state.Site {
	mayChange := site.HostKey == "" || n.HostKey != "" || !seen.Established()
	if h := seen.Hosts[n.Name]; n.Edge && h != nil && mayChange {
		site.HostKey = h.Key
	}
	return site
}

// TunnelServers lists the Konnectivity servers, as [state.Site] has them. Those in a host cluster share one Service.
func TunnelServers(c *config.Config) []string {
	if c.Hosted != nil {
		return []string{fmt.Sprint(c.Hosted.Namespace, ":", c.Konnectivity.Port)}
	}
	var servers []string
	for _, n := range c.NodesWith(config.ControlPlane) {
		servers = append(servers, fmt.Sprint(n.Name, ":", c.Konnectivity.Port))
	}
	slices.Sort(servers)
	return servers
}

// KeepsTunnel reports whether cluster.yml still has one of the Konnectivity servers that an edge node dials.
func KeepsTunnel(c *config.Config, site state.Site) bool {
	isDialled := func(server string) bool { return slices.Contains(site.Servers, server) }
	return len(site.Servers) == 0 || slices.ContainsFunc(TunnelServers(c), isDialled)
}

// SiteHashes has a hash of each part of an edge node's settings. It uses none of the host's facts, so it gives the same
// result while the node is offline.
func (d *Cluster) SiteHashes(n config.Node) (map[string]string, error) {
	known, _ := d.State.Node(n.Name)
	pods := d.StaticPods[n.Name]
	facts := services.Facts{EdgePods: known.EdgePods, StaticNames: pods.Names}
	components, err := d.ForHost(n, facts)
	if err != nil {
		return nil, err
	}
	texts := map[string]string{
		"labels and taints": fmt.Sprint(services.Labels(n), services.Taints(n)),
		"static pods":       summaries(pods.Files()...),
		"files":             "",
	}
	for _, f := range services.UserFiles(d.Config, n, facts) {
		texts["files"] += summaries(f.File)
	}
	for _, c := range components {
		texts[c.Spec.Name] = fmt.Sprint(c.Spec.AsCreated().Labels, summaries(c.Files...))
	}
	hashes := map[string]string{}
	for part, text := range texts {
		hashes[part] = docker.Sum(text)[:12]
	}
	return hashes, nil
}

func summaries(files ...docker.File) string {
	var text strings.Builder
	for _, f := range files {
		fmt.Fprintln(&text, f.Path, f.Summary())
	}
	return text.String()
}

// BehindOn names the parts of an offline edge node's settings that have changed since a run last reached the node.
func (d *Cluster) BehindOn(n config.Node) ([]string, error) {
	known, _ := d.State.Node(n.Name)
	wanted, err := d.SiteHashes(n)
	maps.DeleteFunc(wanted, func(part, hash string) bool { return known.Site.Applied[part] == hash })
	return slices.Sorted(maps.Keys(wanted)), err
}

// withoutUnplaceableAddOns turns off the add-ons that cannot run on edge nodes, while there is no other node.
func withoutUnplaceableAddOns(c *config.Config) *config.Config {
	if len(c.Nodes) > len(c.EdgeNodes()) {
		return c
	}
	own := *c
	own.DNS.Provider, own.Ingress.Provider, own.Monitoring.Provider = config.None, config.None, config.None
	own.LoadBalancer, own.Storage.Provider = config.LoadBalancer{}, config.None
	return &own
}
