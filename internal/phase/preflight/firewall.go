package preflight

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/firewall"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
)

// checkFirewalls refuses a host whose firewalld or ufw is certain to block a new node, or a new node's pods.
// What it blocks among the nodes that the cluster has is only a warning, so that the cluster can still be repaired.
func checkFirewalls(in phase.Input) hostCheck {
	needs := sync.OnceValue(func() firewall.Needs {
		var peers []firewall.Peer
		for _, n := range in.Online {
			peers = append(peers, peerOf(in, n))
		}
		return firewall.NeedsOf(in.Config, peers)
	})
	joins := func(name string) bool { return isNew(in, name) }
	return func(b *plan.Builder, in phase.Input, n config.Node) error {
		if in.Options.SkipPortCheck {
			return nil
		}
		var errs []error
		for _, f := range in.Host(n.Name).Firewalls {
			blocks := f.Blocked(needs(), peerOf(in, n))
			if len(blocks) == 0 {
				continue
			}
			cause, fix := explainBlocks(f.Kind, blocks)
			blocksNewNode := slices.ContainsFunc(blocks, func(block firewall.Block) bool {
				return slices.ContainsFunc(block.From, joins)
			})
			if joins(n.Name) || blocksNewNode {
				errs = append(errs, errors.New(cause+"\n"+fix))
			} else {
				b.Warn(plan.Refuse(n.Name, errors.New(cause+"; "+fix)).Error())
			}
		}
		return errors.Join(errs...)
	}
}

func peerOf(in phase.Input, n config.Node) firewall.Peer {
	peer := firewall.Peer{Name: n.Name, Roles: n.Roles, Edge: n.Edge}
	var candidates []netip.Addr
	if facts := in.Host(n.Name).Facts; facts != nil {
		candidates = append([]netip.Addr{facts.Address}, facts.Addresses...)
	}
	if ip, err := netip.ParseAddr(n.InternalAddress); err == nil {
		candidates = append(candidates, ip)
	}
	for _, ip := range candidates {
		if ip.IsValid() && !slices.Contains(peer.Addresses, ip) {
			peer.Addresses = append(peer.Addresses, ip)
		}
	}
	return peer
}

func explainBlocks(kind firewall.Kind, blocks []firewall.Block) (cause, fix string) {
	fix = "run `slipway prepare`, which opens only what the cluster needs"
	var traffic []string
	for _, block := range blocks {
		text := block.Traffic
		if len(block.From) > 0 {
			text += " from " + plan.ShortList(block.From)
		}
		traffic = append(traffic, text)
		if block.Rule != "" {
			fix = fmt.Sprintf("remove the rule of %s that gives `%s`, and run `slipway prepare`", kind, block.Rule)
		}
	}
	return fmt.Sprintf("%s blocks %s", kind, strings.Join(traffic, "; ")), fix
}

// A closedPortsError lists the ports that could not be reached.
type closedPortsError struct {
	lines, hosts []string
	firewalls    []string // such as "ufw is active on h1"
}

func (e *closedPortsError) Error() string {
	fix := "open the port in the firewall between the hosts, or correct internal_address"
	if e.firewalls != nil {
		fix = strings.Join(e.firewalls, ", ") + ": run `slipway prepare`; if that does not help, " + fix
	}
	return strings.Join(e.lines, "\n") + "\n" + fix
}

// findFirewalls looks for a firewall on the hosts whose ports are closed. A few hosts are enough to tell the cause.
func (e *closedPortsError) findFirewalls(ctx context.Context, shellOn func(host string) firewall.Shell) {
	const most = 6
	for _, host := range e.hosts[:min(most, len(e.hosts))] {
		active, err := firewall.Read(ctx, shellOn(host))
		if err != nil {
			continue // the closed port is the error
		}
		for _, f := range active {
			e.firewalls = append(e.firewalls, fmt.Sprintf("%s is active on %s", f.Kind, host))
		}
	}
}
