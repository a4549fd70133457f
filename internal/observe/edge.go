package observe

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/services"
)

func deferNodes(s *Session, names []string, why string) {
	s.Deferred = append(s.Deferred, names...)
	if len(names) == 1 {
		s.Options.Log.Warnf("%s is pending, and a later run will update it: %s", names[0], why)
	} else if len(names) > 1 {
		s.Options.Log.Warnf("%s are pending, and a later run will update them: %s", plan.ShortList(names), why)
	}
}

// deferCutOffNodes defers the edge nodes that the workstation reaches, and that have no link to the control plane.
func deferCutOffNodes(ctx context.Context, s *Session, d *desired.Cluster) {
	if s.Actual.HostCluster.AwaitsAddress() {
		return
	}
	cutOff := make([]bool, len(s.Nodes))
	// All at once, so that they cost one timeout in all.
	Each(s.Nodes, max(1, len(s.Nodes)), func(i int, n config.Node) {
		h, host := s.Actual.Hosts[n.Name], s.Env.Hosts[n.Name]
		linked := h.Healthy(services.APIProxy) && h.Healthy(services.TunnelAgent)
		if !n.Edge || linked || !h.Containers[services.TunnelAgent].Ours() {
			return
		}
		// A refused connection proves a link to a server that this run may still start.
		// That does not hold for an API server that is known to be running.
		api, tunnel := d.ControlPlaneFrom(n)
		cutOff[i] = !reachesAny(ctx, host, api, s.Actual.API == nil) || !reachesAny(ctx, host, tunnel, true)
	})
	var names []string
	for i, n := range slices.Backward(s.Nodes) {
		if cutOff[i] {
			names = append(names, n.Name)
			s.Nodes = slices.Delete(s.Nodes, i, i+1)
			delete(s.Actual.Hosts, n.Name)
		}
	}
	slices.Reverse(names)
	deferNodes(s, names, "no link to the control plane")
}

func reachesAny(ctx context.Context, host *hosts.Host, addresses []string, refusalCounts bool) bool {
	return slices.ContainsFunc(addresses, func(address string) bool {
		ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
		defer cancel()
		conn, err := host.Dial(ctx, address)
		if err != nil {
			return refusalCounts && strings.Contains(strings.ToLower(err.Error()), "refused")
		}
		_ = conn.Close() // nothing was sent
		return true
	})
}
