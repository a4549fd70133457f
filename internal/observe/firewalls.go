package observe

import (
	"context"
	"fmt"
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/firewall"
)

// worthReadingFirewalls names the hosts whose firewalls may matter to a run: all of them if a host is new, and
// otherwise those with a component that is stopped. So a run with nothing to change reads no firewall.
func worthReadingFirewalls(seen actual.Cluster, nodes []config.Node) map[string]bool {
	someoneJoins := slices.ContainsFunc(nodes, func(n config.Node) bool { return seen.Hosts[n.Name].ClusterID() == "" })
	worth := map[string]bool{}
	for _, n := range nodes {
		worth[n.Name] = someoneJoins
		for _, container := range seen.Hosts[n.Name].Containers {
			if container.Ours() && !container.Running {
				worth[n.Name] = true
			}
		}
	}
	return worth
}

// readFirewalls only warns if it fails: the check of ports between hosts still runs.
func readFirewalls(ctx context.Context, s *Session, host string) []firewall.Firewall {
	active, err := firewall.Read(ctx, s.Env.Hosts[host].Docker.Script)
	if err != nil && ctx.Err() == nil {
		s.WarnOnce(fmt.Sprintf("%s: its firewall is not checked: %v", host, err))
	}
	return active
}
