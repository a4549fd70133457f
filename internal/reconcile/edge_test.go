package reconcile

import (
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/rke"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
)

// withEdge makes the last node an edge node.
func withEdge(roles, more string) *config.Config {
	c := file(roles, more)
	c.Nodes[len(c.Nodes)-1].Edge = true
	return c
}

func TestTheTunnelIsThereBeforeAndAfterTheAPIServersUseIt(t *testing.T) {
	m := running(t, "ecw c")
	const on = "h1 create konnectivity-server; h1 create konnectivity-agent; h2 create konnectivity-server; " +
		"h2 create konnectivity-agent; h1 replace kube-apiserver; h2 replace kube-apiserver; "
	if got := lines(m.up(t, withEdge("ecw c w", "")), "create replace"); !strings.HasPrefix(got, on) {
		t.Error(got)
	}
	m.matches(t, withEdge("ecw c w", ""))
	if _, err := m.plan(file("ecw c w", "")); err == nil || !strings.Contains(err.Error(), "edge cannot change") {
		t.Error(err)
	}
	const off = "h1 replace kube-apiserver; h2 replace kube-apiserver; h1 stop konnectivity-server, " +
		"konnectivity-agent; "
	if got := lines(m.up(t, file("ecw c", "")), "stop replace"); !strings.HasPrefix(got, off) {
		t.Error(got)
	}
	m.matches(t, file("ecw c", ""))
}

func TestAnEdgeAgentTakesOnlyItsOwnTraffic(t *testing.T) {
	c := withEdge("ecw w w", "")
	c.Nodes[1].Edge = true
	m := &model{}
	m.up(t, c)
	d, err := BuildDesired(c, m.Cluster, desired.Request{}, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	for host, pod := range map[string]string{"h2": "10.44.0.9", "h3": "10.44.1.9"} {
		agent, _ := d.Component(host, services.TunnelAgent)
		asked, _ := url.ParseQuery(rke.FlagsOf(agent.Spec.Command)["agent-identifiers"])
		if asked.Has("default-route") || len(asked["ipv4"]) != 256 || !slices.Contains(asked["ipv4"], pod) {
			t.Error(host, asked)
		}
	}
	// Both move to sites with the same private address.
	for _, i := range []int{1, 2} {
		c.Nodes[i].Address, c.Nodes[i].InternalAddress = "192.168.1.20", "192.168.1.20"
		m.Hosts[c.Nodes[i].Name].Facts.Address = netip.MustParseAddr("192.168.1.20")
	}
	if got := lines(m.up(t, c), "replace reload"); got != "" {
		t.Error(got)
	}
}

func TestAnOfflineEdgeNodeMissesUpgradesAndCatchesUp(t *testing.T) {
	m := &model{}
	m.up(t, withEdge("ecw w", at("1.30")))
	m.API.Nodes["h2"].Status.NodeInfo.KubeletVersion = "v1.30.14"
	m.powerOff("h2")
	for _, version := range []string{"1.31", "1.32", "1.33"} {
		m.up(t, withEdge("ecw w", at(version)))
	}
	if _, err := m.plan(withEdge("ecw w", at("1.34"))); err == nil || !strings.Contains(err.Error(), "three minors") {
		t.Error(err)
	}
	m.Hosts["h2"] = m.down["h2"]
	got := lines(m.up(t, withEdge("ecw w", at("1.33"))), "drain and replace")
	if got != "h2 drain and replace containerd, kubelet, kube-proxy" {
		t.Error(got)
	}
}

func TestACAIsNotDroppedWhileAnEdgeNodeIsBehind(t *testing.T) {
	m, c := &model{}, withEdge("ecw w", "")
	m.up(t, c)
	goOn := func(want state.Phase) {
		t.Helper()
		if last, _ := m.finish(t, c, 1e4, func(plan.Step) {}); m.State.Rotations.CA.Phase != want ||
			want != "" && last.Pauses[0].Offline[0] != "h2" {
			t.Fatal(m.State.Rotations, last.Pauses)
		}
	}
	m.powerOff("h2")
	m.wish.CA, m.options.Rotate.CA = true, true
	goOn(state.Pods)
	m.options.Rotate.FinishCA = true
	goOn(state.Switch)
	goOn(state.Switch)
	// It is caught up by an ordinary run, and is offline again for the rest.
	m.Hosts["h2"], m.options.Rotate.CA = m.down["h2"], false
	m.up(t, c)
	m.powerOff("h2")
	m.options.Rotate.CA = true
	goOn("")
}
