package tunnel

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

func TestTheEdgeRangeMustStayAndHoldNoOtherNode(t *testing.T) {
	c := &config.Config{Nodes: []config.Node{{Edge: true, Roles: []config.Role{config.Worker}}}}
	c.Network.EdgeCIDR = "10.44.0.0/16"
	node := func(name, ip, pods string) state.Node {
		n := state.Node{Name: name, IPs: []netip.Addr{netip.MustParseAddr(ip)}}
		if pods != "" {
			n.EdgePods = netip.MustParsePrefix(pods)
		}
		return n
	}
	first := node("h1", "192.0.2.1", "")
	for want, second := range map[string]state.Node{
		"":                         node("h2", "192.0.2.2", "10.44.0.0/24"),
		"not in network.edge_cidr": node("h2", "192.0.2.2", "10.45.0.0/24"),
		"is in network.edge_cidr":  node("h2", "10.44.9.9", ""),
		"edge cannot change":       node("old", "192.0.2.2", "10.44.0.0/24"),
	} {
		in := phase.Input{Config: c, State: &state.State{Established: true, Nodes: []state.Node{first, second}}}
		in.Actual.State = &state.State{Nodes: []state.Node{{Name: "old"}}}
		phasetest.WantError(t, Check(new(plan.Builder), in), want)
	}
}

func TestAnEdgeNodeThatWasNeverReachedIsNotBehind(t *testing.T) {
	ips := []netip.Addr{netip.MustParseAddr("192.0.2.1")}
	in := phase.Input{
		Deferred: phase.Nodes{{Name: "behind"}, {Name: "current"}, {Name: "never"}},
		State: &state.State{Nodes: []state.Node{
			{Name: "behind", IPs: ips}, {Name: "current", IPs: ips, CAPhase: state.Trust}, {Name: "never"},
		}},
	}
	if got := Behind(in, state.Trust); fmt.Sprint(got) != "[behind]" {
		t.Error(got)
	}
}

func TestAKubeletThatStaysUnreachablePointsToTheAgentsLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for delay, want := range map[time.Duration]string{
			time.Minute: "", time.Hour: "no agent\nsee `slipway logs h1 " + services.TunnelAgent,
		} {
			connects := time.Now().Add(delay)
			err := AwaitKubelet{Host: "h1"}.wait(t.Context(), func(context.Context, string) error {
				if time.Now().Before(connects) {
					return errors.New("no agent")
				}
				return nil
			})
			phasetest.WantError(t, err, want)
		}
	})
}
