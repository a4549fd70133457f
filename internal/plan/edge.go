package plan

import (
	"errors"
	"net/netip"
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

func isEdge(n config.Node) bool { return n.Edge }

// giveEdgeRanges gives each edge node that has no range for its pods the first free one.
func giveEdgeRanges(c *config.Config, s *state.State, facts map[string]services.Facts) {
	taken := map[netip.Prefix]bool{}
	for i, n := range s.Nodes {
		taken[n.EdgePods] = true
		if !n.Leaving {
			s.Nodes[i].EdgePods = netip.Prefix{}
		}
	}
	for _, f := range facts {
		taken[f.EdgePods] = true
	}
	all, _ := netip.ParsePrefix(c.Network.EdgeCIDR) // validation has seen to it, if there is an edge node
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
		s.Nodes[slices.IndexFunc(s.Nodes, func(known state.Node) bool { return known.Name == n.Name })].EdgePods = own.EdgePods
	}
}

// checkEdges refuses what the tunnel could not route, and what a node's bridge could not follow.
func (p *planner) checkEdges() error {
	var errs []error
	owners := map[netip.Addr]state.Node{}
	for _, n := range p.State.Nodes {
		edge := n.EdgePods.IsValid()
		if all, _ := netip.ParsePrefix(p.Config.Network.EdgeCIDR); edge && !n.Leaving && !all.Contains(n.EdgePods.Addr()) {
			errs = append(errs, refuse(n.Name, "its pods' range %s is not in network.edge_cidr\nput that back, or make it larger", n.EdgePods))
		}
		if was, known := p.world.State.Node(n.Name); known && p.State.Established && was.EdgePods.IsValid() != edge {
			errs = append(errs, refuse(n.Name, "edge cannot change on a node that runs\ndrop the node from the file and run up; then add it as it should be"))
		}
		if len(n.IPs) == 0 || n.Leaving {
			continue
		}
		if other, taken := owners[n.IPs[0]]; taken && (p.Config.Hosted != nil || edge || other.EdgePods.IsValid()) {
			errs = append(errs, refuse(n.Name, "it has the address %s, as %s has, and the tunnel tells nodes apart by that\n"+
				"give the host a second address that no other node has, and name it in internal_address", n.IPs[0], other.Name))
		}
		owners[n.IPs[0]] = n
	}
	if len(p.Config.EdgeNodes()) > 0 && slices.Contains(p.kept, templates.Network) && p.State.Network.Plugin != config.None {
		errs = append(errs, errors.New("RKE's pod network would run on the edge nodes too\nfirst run `slipway adopt --finish --addon network` without them"))
	}
	return errors.Join(append(errs, p.checkEdgeSkew())...)
}

// checkEdgeSkew keeps an upgrade from leaving an offline kubelet further behind than Kubernetes allows.
func (p *planner) checkEdgeSkew() error {
	for _, n := range p.pending {
		if api := p.world.API; api != nil && api.Nodes[n.Name] != nil && p.upgrading() {
			if runs, err := config.ParseVersion(api.Nodes[n.Name].Status.NodeInfo.KubeletVersion); err == nil && p.Version.Minor > runs.Minor+3 {
				return refuse(n.Name, "it is offline at %s, and a kubelet may be only three minors behind\nlet a run of up reach it, or drop it from the file", runs)
			}
		}
	}
	return nil
}

// tunnelEnds come before the API servers, which need them for every webhook. Each host's two change together.
func (p *planner) tunnelEnds() {
	var starts, rolls []step.Step
	for _, ch := range p.changes {
		_, serves := p.Component(ch.host, services.TunnelServer)
		switch name := ch.name(); {
		case ch.step == nil || !serves || name != services.TunnelServer && name != services.TunnelAgent:
		case ch.deploys() && p.world.Hosts[ch.host].Containers[name].Running: // with a new port, it is not seen to serve
			rolls = append(rolls, ch.step)
		default:
			starts = append(starts, ch.step)
		}
	}
	p.add("Start the tunnel", 0, starts...)
	p.add("Roll the tunnel", 1, rolls...)
}

// agents come after the workers' proxies, through which they dial.
func (p *planner) agents() {
	var steps []step.Step
	for _, ch := range p.changes {
		if _, serves := p.Component(ch.host, services.TunnelServer); ch.step != nil && !serves && ch.name() == services.TunnelAgent {
			steps = append(steps, ch.step)
		}
	}
	// Any of a hosted cluster's workers may carry a webhook's call, so they never all go at once.
	p.add("Connect the workers", map[bool]int{true: (len(p.present) + 1) / 2}[p.Hosted != nil], steps...)
}

func (p *planner) awaitTunnels() {
	var steps []step.Step
	changed := p.ChangesCluster()
	for _, n := range p.present {
		if (n.Edge || p.Hosted != nil) && changed && !p.apiServersHeldBack() {
			steps = append(steps, step.AwaitTunnel{Host: n.Name})
		}
	}
	p.add("Wait for the tunnel", 0, steps...)
}

// caughtUp notes which phase of a CA rotation the edge nodes that were reached have been given.
func (p *planner) caughtUp(s *state.State) {
	for i, n := range s.Nodes {
		if n.EdgePods.IsValid() && p.world.Hosts[n.Name] != nil {
			s.Nodes[i].CAPhase = s.Rotations.CA.Phase
		}
	}
}

// behind names the edge nodes that are offline, and have been given none of these phases.
func (p *planner) behind(phases ...state.Phase) (names []string) {
	for _, n := range p.pending {
		// One that has never been reached has no keys.
		if known, _ := p.State.Node(n.Name); known.IPs != nil && !slices.Contains(phases, known.CAPhase) {
			names = append(names, n.Name)
		}
	}
	return names
}
