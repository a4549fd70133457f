package reconcile

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/backup"
	"github.com/slipway-k8s/slipway/internal/phase/persist"
	"github.com/slipway-k8s/slipway/internal/phase/preflight"
	"github.com/slipway-k8s/slipway/pki"
)

func wantError(t *testing.T, err error, says ...string) {
	t.Helper()
	for _, part := range says {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("want %q in the error, got %v", part, err)
		}
	}
}

// withoutNames makes the hosts and the state as format 1 left them.
func (m *model) withoutNames() {
	old := *m.State
	old.Name, m.State = "", &old
	for name, h := range m.Hosts {
		marker := h.Marker()
		marker.ClusterName, marker.Node = "", ""
		m.write(name, persist.MarkerFile(*marker))
	}
}

func TestAClusterOfAnotherNameIsRefused(t *testing.T) {
	m, staging := running(t, "ecw w"), file("ecw w", "cluster_name: staging")
	wantError(t, preflight.CheckName(staging, actual.Cluster{Hosts: m.Hosts}.Names()), `"local"`, `"staging"`,
		"--rename")
	if got := lines(m.up(t, staging), "replace create"); got != "" || !slices.Equal(m.Names(), []string{"staging"}) {
		t.Errorf("renaming does %q, and leaves %q", got, m.Names())
	}
	m.withoutNames()
	m.up(t, staging)
	if marker := m.Hosts["h2"].Marker(); marker.ClusterName != "staging" || marker.Node != "h2" {
		t.Errorf("an older host gains %+v", marker)
	}
}

func TestAnAddressMayBeRespelled(t *testing.T) {
	m, c := running(t, "ecw w"), file("ecw w", "")
	c.Nodes[1].Address, c.Nodes[1].InternalAddress = "h2.example", "h2.example"
	if got := lines(m.up(t, c), "remove delete stop"); got != "" {
		t.Error(got)
	}
	c.Nodes[0].Address, c.Nodes[0].InternalAddress = "h1.example", "h1.example"
	_, err := m.plan(c)
	wantError(t, err, "internal_address: 192.0.2.1")
}

// Each round lists some of the machines, under addresses that are respelled or swapped, and under names that may
// follow those.
func TestNoListedMachineIsCleaned(t *testing.T) {
	const roles = "ecw ecw ecw w w"
	random, accepted := rand.New(rand.NewPCG(14, 1)), 0
	current, older := running(t, roles), running(t, roles)
	older.withoutNames()
	// Many rounds draw the same file. Each is planned once, and counts every time.
	original, wasAccepted := file(roles, ""), map[string]bool{}
	for round := range 300 {
		m, c := []*model{current, older}[round%2], new(*original)
		c.Nodes = slices.Clone(c.Nodes)
		machines := map[string]*actual.Host{} // by any of their addresses
		for _, n := range c.Nodes {
			machines[n.Address], machines[n.Name+".example"] = m.Hosts[n.Name], m.Hosts[n.Name]
		}
		for i := range c.Nodes {
			switch n, other := &c.Nodes[i], &c.Nodes[random.IntN(len(c.Nodes))]; random.IntN(14) {
			case 0:
				n.Address, other.Address = other.Address, n.Address
			case 1:
				n.Address = n.Name + ".example"
			case 2:
				n.Address = n.Name + ".example"
				n.Name, n.InternalAddress = n.Address, n.Address
			case 3:
				n.Address = other.Address
			}
		}
		if random.IntN(2) == 0 {
			c.Nodes = slices.Delete(c.Nodes, 3, 4)
		}
		drawn := fmt.Sprint(round % 2)
		for _, n := range c.Nodes {
			drawn += fmt.Sprintln("", n.Name, n.Address, n.InternalAddress)
		}
		if result, planned := wasAccepted[drawn]; planned {
			if result {
				accepted++
			}
			continue
		}
		wasAccepted[drawn] = false
		w, listed := m.Cluster, map[*actual.Host]bool{}
		w.Hosts = map[string]*actual.Host{}
		for _, n := range c.Nodes {
			w.Hosts[n.Name], listed[machines[n.Address]] = machines[n.Address], true
		}
		if preflight.CheckMachines(c, w) != nil {
			continue
		}
		for _, n := range w.State.Nodes {
			if h := machines[n.Address]; w.Hosts[n.Name] == nil && w.IsStillNode(h, n.Name) {
				w.Hosts[n.Name] = h
			}
		}
		d, err := BuildDesired(c, w, desired.Request{}, time.Now())
		if err != nil {
			t.Fatal(err)
		}
		p, err := PlanUp(d, w, phase.Options{})
		if err != nil {
			continue
		}
		accepted++
		wasAccepted[drawn] = true
		for _, stage := range p.Stages {
			for _, s := range stage.Steps {
				if d := s.Describe(); d.Destroys && listed[w.Hosts[d.Host]] {
					t.Fatalf("round %d: %s: %s, though %+v lists that machine", round, d.Host, d, c.Nodes)
				}
			}
		}
		for _, n := range c.Nodes {
			if w.Hosts[n.Name] != m.Hosts[n.Name] {
				t.Fatalf("round %d: %s would get the keys of %s", round, n.Address, n.Name)
			}
		}
	}
	if accepted < 50 || accepted > 250 {
		t.Errorf("%d rounds were accepted, so the test is one-sided", accepted)
	}
}

func TestOneMachineCannotBeTwoNodes(t *testing.T) {
	h := bareHost("192.0.2.1")
	h.Containers[docker.HelperName] = docker.Container{ID: "abc"}
	wantError(t, preflight.CheckMachines(file("ecw w", ""),
		actual.Cluster{Hosts: map[string]*actual.Host{"h1": h, "h2": h}}), "h2", "same machine as h1")
}

func TestTwoEtcdClustersAreNotNone(t *testing.T) {
	m, c := running(t, "ecw ecw ecw"), file("ecw ecw ecw", "")
	m.EtcdClusters = [][]string{{"h1"}, {"h2", "h3"}}
	_, err := m.plan(c)
	wantError(t, err, "two etcd clusters", "one on h1, and one on h2, h3")
	m.Etcd = nil
	wantError(t, backup.CheckSurvivor(c, m.Cluster, "h1"), "two etcd clusters")
}

func TestHostsThatARestoreLeftOutAreShutOut(t *testing.T) {
	m := running(t, "ecw ecw ecw")
	then, all := m.State, maps.Clone(m.Hosts)
	m.powerOff("h2")
	m.powerOff("h3")
	_, last, err := restore(file("ecw", ""), m.Cluster, then)
	if err != nil {
		t.Fatal(err)
	}
	if last.PKI.Authorities[pki.EtcdCA].Signed(then.PKI.Leaves[pki.EtcdClient].Parsed()) ||
		last.PKI.Leaves[pki.Admin] != then.PKI.Leaves[pki.Admin] {
		t.Error("want a new CA for etcd, and for nothing else")
	}
	wantError(t, preflight.CheckOneEtcd(actual.Cluster{Hosts: all, State: last}), "from before the restore on h2, h3")
}
