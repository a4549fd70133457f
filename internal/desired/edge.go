package desired

import (
	"net/netip"
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
)

// assignEdgeRanges gives the first free pod range to each edge node that has none.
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
		facts[n.Name] = own
		i := slices.IndexFunc(s.Nodes, func(known state.Node) bool { return known.Name == n.Name })
		s.Nodes[i].EdgePods = own.EdgePods
	}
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
