package observe

import (
	"maps"
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/phase"
)

// followTunnel leaves out the nodes that only the tunnel leads to while a hosted control plane is stopped, since the
// tunnel's servers stop with it. It takes those nodes in again once the control plane runs.
func followTunnel(s *Session) {
	if s.Config.TunnelsAllNodes() && !anyAPIServerRuns(s) {
		suspendSites(s)
	} else if AwaitsTunnel(s) {
		resumeSites(s)
	}
}

func suspendSites(s *Session) {
	if s.suspended == nil {
		s.suspended = map[string]*actual.Host{}
	}
	s.Nodes = slices.DeleteFunc(s.Nodes, func(n config.Node) bool {
		if h := s.Actual.Hosts[n.Name]; h.NeedsTunnel() {
			s.suspended[n.Name] = h
			delete(s.Actual.Hosts, n.Name)
		}
		return s.suspended[n.Name] != nil
	})
}

func resumeSites(s *Session) {
	maps.Copy(s.Actual.Hosts, s.suspended)
	s.suspended = nil
	s.Nodes = phase.Nodes(desired.SortedNodes(s.Config)).Where(func(n config.Node) bool {
		return s.Actual.Hosts[n.Name] != nil
	})
}

// AwaitsTunnel reports whether a plan has left out nodes that the next plan can reach again.
func AwaitsTunnel(s *Session) bool { return len(s.suspended) > 0 }
