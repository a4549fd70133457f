package prepare

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/firewall"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

// preparedUFW is h1's firewall, opened to h2, h3 and h4.
func preparedUFW(t *testing.T) []firewall.Settings {
	t.Helper()
	all, err := firewall.ReadSettings(t.Context(), func(_ context.Context, _ string, args ...string) (string, error) {
		if len(args) == 0 {
			return read(t, "../firewall/testdata/ufw-prepared.rules"), nil
		}
		return read(t, "../firewall/testdata/ufw-prepared.settings"), nil
	})
	phasetest.WantError(t, err, "")
	return all
}

func TestAPortIsClosedOnlyOnceTheClusterNoLongerNeedsIt(t *testing.T) {
	const before = "ecw ecw w w"
	const closed = "h1 close 8472/udp in ufw to 192.0.2.4; h1 close 10250/tcp in ufw to 192.0.2.4"
	for name, test := range map[string]struct {
		file, cluster string
		down          string
		stale         bool
		want          string
	}{
		"the node is still in the cluster":  {file: "ecw ecw w", cluster: before},
		"the node still has its role":       {file: "ecw w w w", cluster: before},
		"the node has left":                 {file: "ecw ecw w", cluster: "ecw ecw w", want: closed},
		"the state may be stale":            {file: "ecw ecw w", cluster: "ecw ecw w", stale: true},
		"another host's addresses may lack": {file: "ecw ecw w", cluster: "ecw ecw w", down: "h3"},
		"a new host is down, or mistyped":   {file: "ecw ecw w w w", cluster: before, down: "h5"},
		"a node replaces another": {
			file: "ecw ecw w - w", cluster: before,
			want: "h1 open 8472/udp in ufw to 192.0.2.5; h1 open 10250/tcp in ufw to 192.0.2.5",
		},
	} {
		c := phasetest.Config(t, test.file, "")
		c.Monitoring.Provider = "metrics-server"
		seen := Cluster{Hosts: map[string]*Facts{}, State: &state.State{Established: true}, Current: !test.stale}
		for _, n := range phasetest.Config(t, test.cluster, "").Nodes {
			known := state.Node{Name: n.Name, InternalAddress: n.Address, Roles: n.Roles}
			seen.State.Nodes = append(seen.State.Nodes, known)
		}
		for _, n := range c.Nodes {
			seen.Hosts[n.Name] = prepared(t, n.Address)
		}
		delete(seen.Hosts, test.down)
		seen.Hosts["h1"].Firewalls = preparedUFW(t)
		p, err := Plan(c, seen)
		phasetest.WantError(t, err, "")
		same(t, name, phasetest.Steps(p), test.want)
		for step := range p.Steps() {
			if d := step.Describe(); d.Destroys != (d.Action == "close") {
				t.Errorf("%s needs a yes: %t", d, d.Destroys)
			}
		}
	}
}

func TestADepartingHostOnlyHasItsFirewallOpened(t *testing.T) {
	old := fresh(t, "debian-13")
	old.Firewalls = preparedUFW(t)
	departing := phasetest.Config(t, "ecw", "").Nodes
	known := state.Node{Name: "h1", InternalAddress: "192.0.2.1", Roles: departing[0].Roles}
	p, err := Plan(phasetest.Config(t, "- - ecw", ""), Cluster{
		Hosts: map[string]*Facts{"h1": old, "h3": prepared(t, "192.0.2.3")}, Departing: departing,
		State: &state.State{Established: true, Nodes: []state.Node{known}},
	})
	phasetest.WantError(t, err, "")
	same(t, "the steps", phasetest.Steps(p),
		"h1 open 2379/tcp in ufw to 192.0.2.3; h1 open 2380/tcp in ufw to 192.0.2.3")
}

func TestTheAddressesThatAHostsPacketsComeFrom(t *testing.T) {
	facts, err := parseFacts("address 10.0.2.15 eth0\naddress 192.0.2.1 eth1\naddress 192.0.2.9 eth1\n" +
		"address fe80::1 eth1\naddress 2001:db8::1 eth1\naddress 198.51.100.1 eth2\ndefault eth0\n")
	phasetest.WantError(t, err, "")
	const dualStack = "services: {kube-api: {service_cluster_ip_range: '10.43.0.0/16,fd43::/112'}, " +
		"kube-controller: {cluster_cidr: '10.42.0.0/16,fd42::/56'}}"
	for _, test := range []struct{ internal, resolved, more, want string }{
		{internal: "192.0.2.1", want: "192.0.2.1"},
		{internal: "192.0.2.9", want: "192.0.2.9 192.0.2.1"},
		{internal: "203.0.113.1", want: "203.0.113.1 10.0.2.15"},
		{internal: "node.example", resolved: "192.0.2.1", want: "192.0.2.1"},
		{internal: "node.example", want: "10.0.2.15"},
		{internal: "192.0.2.1", more: dualStack, want: "192.0.2.1 2001:db8::1"},
		{internal: "192.0.2.1", more: "network: {options: {flannel_iface: eth2}}", want: "192.0.2.1 198.51.100.1"},
	} {
		facts.Resolved = nil
		if test.resolved != "" {
			facts.Resolved = []netip.Addr{netip.MustParseAddr(test.resolved)}
		}
		got := facts.sourceAddresses(phasetest.Config(t, "ecw", test.more), test.internal)
		same(t, test.internal+" "+test.more, strings.Trim(fmt.Sprint(got), "[]"), test.want)
	}
}

func TestAnEdgeNodeKeepsOnlyItsBridgeFromNetworkManager(t *testing.T) {
	got := podDevices(config.Network{Plugin: config.Calico}, config.Node{Edge: true})
	same(t, "the devices", strings.Join(got, " "), "cni0")
}

func TestAFirewallIsNotOpenedToARealNetwork(t *testing.T) {
	for _, test := range []struct{ route, want string }{
		{route: "10.42.8.0/24 dev tun0", want: "10.42.8.0/24 on tun0 is inside the cluster's range 10.42.0.0/16"},
		{route: "10.43.0.0/16 via 192.0.2.254 dev eth0", want: "inside the cluster's range 10.43.0.0/16"},
		{route: "10.0.0.0/8 via 192.0.2.254 dev eth0"},
		{route: "10.42.1.0/24 dev flannel.1"},
		{route: "10.42.1.0/24 via 192.0.2.2 dev eth0"},
	} {
		seen := Cluster{Hosts: map[string]*Facts{"h1": prepared(t, "192.0.2.1"), "h2": prepared(t, "192.0.2.2")}}
		routes, err := parseFacts("route " + test.route + "\n")
		phasetest.WantError(t, err, "")
		seen.Hosts["h1"].Firewalls, seen.Hosts["h1"].Routes = preparedUFW(t), routes.Routes
		_, err = Plan(phasetest.Config(t, "ecw w", ""), seen)
		phasetest.WantError(t, err, test.want)
	}
}
