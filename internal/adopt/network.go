package adopt

import (
	"maps"
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/rke"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/templates"
)

// networkOptions leaves out the options that RKE ignored, while the tunnel runs without them.
func networkOptions(c *config.Config, s *state.State) map[string]string {
	if s.Network.Plugin == config.Canal && s.Network.Backend == "" {
		return rke.UsedOptions(c.Network.Options)
	}
	return c.Network.Options
}

// keepTunnel keeps the tunnel between the hosts where it is, when Slipway's pod network replaces RKE's.
// Unless cluster.yml names an interface, RKE's Flannel takes the interface of the default route.
func keepTunnel(limits *desired.Constraints, file *config.Config, seen actual.Cluster) {
	network := limits.Config.Network
	written := network
	written.Options = file.Network.Options
	if written.Backend() != network.Backend() {
		limits.Warnings = append(limits.Warnings, "canal_flannel_backend_port and canal_flannel_backend_vni have no "+
			"effect, as under RKE, so the tunnel keeps port 8472 and VNI 1: remove them from network.options")
	}
	hasTwoNetworks := func(h *actual.Host) bool {
		return h.Facts != nil && h.Facts.DefaultDevice != "" && h.Facts.DefaultDevice != h.Facts.Device
	}
	replaces := slices.Contains(limits.ReplacedAddOns, templates.Network) && network.Backend().Type != ""
	wouldMove := replaces && network.Iface() == "" &&
		slices.ContainsFunc(slices.Collect(maps.Values(seen.Hosts)), hasTwoNetworks)
	limits.TunnelOnDefaultRoute = seen.State.Adoption.TunnelOnDefaultRoute || wouldMove
}
