package actual

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
)

func withContainers(specs ...docker.Spec) *Host {
	h := &Host{Containers: map[string]docker.Container{}}
	for _, spec := range specs {
		h.Containers[spec.Name] = spec.AsCreated()
	}
	return h
}

func withMarker(marker string) *Host {
	return &Host{Facts: &hosts.Facts{Contents: map[string]string{services.MarkerPath: marker}}}
}

func labelled(name, label, value string) docker.Spec {
	return docker.Spec{Name: name, Command: []string{name}, Labels: map[string]string{label: value}}
}

func TestAHostNamesItsClusterByItsMarkerOrElseByItsContainers(t *testing.T) {
	for name, c := range map[string]struct {
		host   *Host
		id     string
		unread bool
	}{
		"empty":          {withContainers(), "", false},
		"marker":         {withMarker(`{"clusterID": "a"}`), "a", false},
		"damaged marker": {withMarker(`{"clusterID": "a`), "", false},
		"no helper":      {withContainers(labelled("etcd", services.ClusterLabel, "b")), "b", true},
	} {
		if c.host.ClusterID() != c.id || c.host.Unread() != c.unread {
			t.Errorf("%s: the cluster is %q, and unread is %t", name, c.host.ClusterID(), c.host.Unread())
		}
	}
}

func TestAFileIsStaleIfMissingChangedOrHalfReplaced(t *testing.T) {
	f := docker.File{Path: "/f", Content: "new"}
	current := map[string]string{f.Path: f.Summary()}
	for name, c := range map[string]struct {
		host  *Host
		stale int
	}{
		"up to date":    {&Host{Facts: &hosts.Facts{Files: current}}, 0},
		"missing":       {&Host{Facts: &hosts.Facts{}}, 1},
		"changed":       {&Host{Facts: &hosts.Facts{Files: map[string]string{f.Path: "old"}}}, 1},
		"half replaced": {&Host{Facts: &hosts.Facts{Files: current, Uncommitted: map[string]bool{f.Path: true}}}, 1},
		"new host":      {withContainers(), 1},
		"unread host":   {withContainers(labelled("etcd", services.ClusterLabel, "a")), 0},
	} {
		if got := c.host.StaleFiles(f); len(got) != c.stale {
			t.Errorf("%s: %v", name, got)
		}
	}
}

func TestOnlyTheMachineOfARemovedNodeMayBeCleaned(t *testing.T) {
	withHelper := func(id string) *Host {
		h := withContainers(docker.HelperSpec("image"))
		helper := h.Containers[docker.HelperName]
		helper.ID = id
		h.Containers[docker.HelperName] = helper
		return h
	}
	seen := Cluster{State: &state.State{ClusterID: "a"}, Hosts: map[string]*Host{"h1": withHelper("one")}}
	for name, c := range map[string]struct {
		host *Host
		want bool
	}{
		"the node":                {withMarker(`{"clusterID": "a", "node": "h2"}`), true},
		"another node":            {withMarker(`{"clusterID": "a", "node": "h1"}`), false},
		"another cluster's node":  {withMarker(`{"clusterID": "b", "node": "h2"}`), false},
		"only its helper is left": {withHelper("two"), true},
		"a listed node's helper":  {withHelper("one"), false},
		"an empty machine":        {withContainers(), false},
	} {
		if got := seen.IsStillNode(c.host, "h2"); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestAMachineWithNoMarkerIsKnownByItsKubelet(t *testing.T) {
	h := withContainers(docker.Spec{Name: services.Kubelet, Command: []string{"kubelet", "--hostname-override=h2"}})
	seen := Cluster{State: &state.State{Nodes: []state.Node{{Name: "h1"}, {Name: "h2"}}}}
	for _, guess := range []string{"h1", "h2"} {
		if got := seen.NodeOn(h, guess); got != "h2" {
			t.Errorf("with the guess %s: got %q", guess, got)
		}
	}
}

func TestTheVersionIsTheNewestThatPassedAHealthGate(t *testing.T) {
	server := func(name, version string) docker.Spec { return labelled(name, services.VersionLabel, version) }
	upgraded := server(services.APIServer, "v1.34.1")
	for want, h := range map[string]*Host{
		"v1.33.1": withContainers(),
		"v1.34.1": withContainers(upgraded),
		"v1.33.2": withContainers(upgraded, server(docker.Previous(services.APIServer), "v1.33.2")),
	} {
		seen := Cluster{State: &state.State{Version: "v1.33.1"}, Hosts: map[string]*Host{"h1": h}}
		if got, err := seen.Version(); err != nil || got.String() != want {
			t.Errorf("got %s and %v, want %s", got, err, want)
		}
	}
}

func TestAMembersOwnVersionCountsBeforeItsImages(t *testing.T) {
	h := withContainers(docker.Spec{Name: services.Etcd, Image: "etcd:v3.5.21", Command: []string{"etcd"}})
	seen := Cluster{Hosts: map[string]*Host{"h1": h, "h2": h}, Etcd: etcd.Members{{Host: "h1", Version: "3.6.4"}}}
	if got := fmt.Sprint(seen.EtcdVersions()); got != "map[h1:3.6.4 h2:3.5.21]" {
		t.Error(got)
	}
}

func TestPodsGetTheServersBehindALoopbackResolver(t *testing.T) {
	const own, dnsmasq = services.HostResolvConf, "/run/dnsmasq/resolv.conf"
	type servers = map[string][]string
	for name, c := range map[string]struct {
		servers servers
		want    string
		usable  bool
	}{
		"no cache":         {servers{own: {"192.0.2.53"}, resolvedConf: {"192.0.2.54"}}, own, true},
		"systemd-resolved": {servers{own: {"127.0.0.53"}, resolvedConf: {"192.0.2.53"}}, resolvedConf, true},
		"its link is down": {servers{own: {"127.0.0.53"}}, resolvedConf, false},
		"dnsmasq":          {servers{own: {"127.0.0.1"}, dnsmasq: {"192.0.2.53"}}, dnsmasq, true},
		"an unknown cache": {servers{own: {"::1"}}, own, false},
		"one of two":       {servers{own: {"192.0.2.53", "127.0.0.1"}}, own, false},
		"no server":        {servers{}, own, false},
	} {
		h := &Host{Facts: &hosts.Facts{Nameservers: c.servers, Exists: map[string]bool{resolvedConf: true}}}
		seen := Cluster{Hosts: map[string]*Host{"h1": h}}
		got := seen.Facts(&config.Config{Nodes: []config.Node{{Name: "h1"}}})["h1"].ResolvConf
		if _, usable := h.PodResolvConf(); got != c.want || usable != c.usable {
			t.Errorf("%s: got %s, %t", name, got, usable)
		}
	}
}

func TestAFailedSnapshotIsReportedEvenIfItsErrorWasNotSaved(t *testing.T) {
	h := withContainers(docker.Spec{Name: services.Snapshots, Command: []string{"sh"}})
	h.Facts = &hosts.Facts{Exists: map[string]bool{}, Contents: map[string]string{}}
	if got := h.SnapshotFailure(); got != "" {
		t.Error(got)
	}
	h.Facts.Exists[services.SnapshotFailure] = true
	if got := h.SnapshotFailure(); !strings.Contains(got, "a scheduled snapshot failed") {
		t.Error(got)
	}
	h.Facts.Contents[services.SnapshotFailure] = "no bucket\n"
	if got := h.SnapshotFailure(); got != "no bucket" {
		t.Error(got)
	}
}

func TestTheQueryAsksForWhatTheQuestionsRead(t *testing.T) {
	c, err := config.Parse("cluster.yml", []byte("nodes: [{address: 192.0.2.1, user: u, role: [etcd, controlplane]}]"))
	if err != nil {
		t.Fatal(err)
	}
	q := Query(c, c.Nodes[0])
	if !slices.Contains(q.Read, services.MarkerPath) || !slices.Contains(q.Exists, services.FoldersOf(c).EtcdData()) {
		t.Errorf("%+v", q)
	}
}
