package desired

import (
	"cmp"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/state"
)

// noteMTUs records the MTU of each host's interface for pod traffic. Flannel and Calico read it themselves, but in
// Canal neither tells the other.
func noteMTUs(c *config.Config, seen actual.Cluster, s *state.State) {
	if c.Network.Plugin != config.Canal {
		return
	}
	for i, n := range s.Nodes {
		old, _ := seen.State.Node(n.Name)
		s.Nodes[i].MTU = old.MTU
		h := seen.Hosts[n.Name]
		if h == nil || h.Facts == nil {
			continue
		}
		device := h.Facts.Device
		if s.Adoption.TunnelOnDefaultRoute {
			device = h.Facts.DefaultDevice
		}
		s.Nodes[i].MTU = cmp.Or(h.Facts.MTUs[c.Network.Iface()], h.Facts.MTUs[device], old.MTU)
	}
}

// canalMTU is the largest MTU of pods that fits the tunnel on every host. A host that was never read counts as Ethernet.
func canalMTU(c *config.Config, s *state.State) int {
	const ethernet, vxlanHeader = 1500, 50
	var smallest int
	for _, n := range s.Nodes {
		if mtu := cmp.Or(n.MTU, ethernet); !n.IsEdge() && (smallest == 0 || mtu < smallest) {
			smallest = mtu
		}
	}
	fits := cmp.Or(smallest, ethernet)
	if c.Network.Backend().Type == "vxlan" {
		fits -= vxlanHeader
	}
	// The pods from before an adoption have this MTU, and would drop larger packets.
	if s.Adopted() {
		return min(fits, ethernet-vxlanHeader)
	}
	return fits
}
