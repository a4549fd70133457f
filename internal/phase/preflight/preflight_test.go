package preflight

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

func TestEachCheckOfAHostNamesTheHostAndTheCause(t *testing.T) {
	in := phasetest.NewCluster(t, "ecw w w", "")
	for want, harm := range map[string]func(*actual.Host){
		"":                         func(*actual.Host) {},
		"Docker 19.03.1 is older":  func(h *actual.Host) { h.Info.Version = "19.03.1" },
		"the host's clock is 1m0s": func(h *actual.Host) { h.Info.ClockAhead = -time.Minute },
		"the mount /var is not":    func(h *actual.Host) { h.Facts.PrivateMounts = []string{"/var"} },
		"the host's network interface has no address": func(h *actual.Host) {
			h.Facts.Addresses = []netip.Addr{netip.MustParseAddr("2001:db8::2")}
		},
		"another program has the port 10250": func(h *actual.Host) {
			h.Facts.Listening[hosts.Port{Number: services.KubeletPort}] = true
		},
		"another program has the port 8472": func(h *actual.Host) {
			h.Facts.Listening[hosts.Port{Number: 8472, UDP: true}] = true
		},
	} {
		in.Actual.Hosts["h2"] = phasetest.EmptyHost("192.0.2.2")
		harm(in.Host("h2"))
		if want != "" {
			want = "h2: check: " + want
		}
		phasetest.WantError(t, CheckHosts(new(plan.Builder), in), want)
	}
}

func TestAllFailedChecksAreReportedTogether(t *testing.T) {
	in := phasetest.NewCluster(t, "ecw w", "")
	in.Host("h1").Info.Version = "19.03.1"
	in.Host("h2").Facts.PrivateMounts = []string{"/var", "/run"}
	if all := plan.Flatten(CheckHosts(new(plan.Builder), in)); len(all) != 3 {
		t.Errorf("%q", all)
	}
}

func TestAWrongClockOnlyWarnsOnAHostOfTheCluster(t *testing.T) {
	in := phasetest.NewCluster(t, "ecw w w", "")
	in.Host("h2").Info.ClockAhead = time.Minute
	in.Host("h2").Facts.Contents[services.MarkerPath] = `{"clusterID": "a"}`
	var b plan.Builder
	if err := CheckHosts(&b, in); err != nil || len(b.Warnings) != 1 {
		t.Errorf("got %v and %q", err, b.Warnings)
	}
}

func TestTheUsedPortsOfASharedHostAreNoConflict(t *testing.T) {
	in := phasetest.NewCluster(t, "ecw", "")
	in.Host("h1").Facts.Listening[hosts.Port{Number: services.EtcdPort}] = true
	in.Desired.Constraints.SharedHosts = map[string]bool{"h1": true}
	phasetest.WantError(t, CheckHosts(new(plan.Builder), in), "")
}

func TestWhatAnotherClusterLeftIsNotOverwritten(t *testing.T) {
	c := phasetest.Config(t, "ecw", "")
	folders := services.FoldersOf(c)
	for found, want := range map[string]string{
		folders.EtcdData():                 "another cluster's etcd data",
		services.CAPath(c):                 "another cluster's keys",
		folders.Containerd + "/photos":     "is not empty",
		folders.Containerd + "/lost+found": "",
		folders.Kubelet + "/pods":          "",
		"/etc/cni/net.d/00-other.conf":     "move that file away",
		"/etc/cni/net.d/00-other.bak":      "",
		"/etc/cni/net.d/zz-other.conf":     "",
	} {
		h := phasetest.EmptyHost("192.0.2.1")
		h.Facts.Exists[found] = true
		phasetest.WantError(t, CheckOwner(c, actual.Cluster{Hosts: map[string]*actual.Host{"h1": h}}), want)
	}
}

func TestAClusterIsNotTouchedWithoutItsState(t *testing.T) {
	c, h := phasetest.Config(t, "ecw", ""), phasetest.EmptyHost("192.0.2.1")
	h.Facts.Contents[services.MarkerPath] = `{"clusterID": "a"}`
	for want, s := range map[string]*state.State{
		"": {ClusterID: "a"}, "belongs to the cluster a, not to b": {ClusterID: "b"}, "there is no state file": nil,
	} {
		phasetest.WantError(t, CheckOwner(c, actual.Cluster{State: s, Hosts: map[string]*actual.Host{"h1": h}}), want)
	}
	var hosted actual.Cluster
	hosted.HostCluster.ClusterID, hosted.HostCluster.Namespace = "a", "one"
	phasetest.WantError(t, CheckOwner(c, hosted), "the namespace one holds a cluster")
}

func TestRootlessDockerIsRefused(t *testing.T) {
	h := phasetest.EmptyHost("192.0.2.1")
	h.Info.Rootless = true
	phasetest.WantError(t, CheckNameConflicts(actual.Cluster{Hosts: map[string]*actual.Host{"h1": h}}), "rootless")
}

func TestAClusterOfAnotherNameIsRefused(t *testing.T) {
	c := phasetest.Config(t, "ecw", "cluster_name: prod")
	phasetest.WantError(t, CheckName(c, nil), "")
	phasetest.WantError(t, CheckName(c, []string{"old", "prod"}), "")
	phasetest.WantError(t, CheckName(c, []string{"test"}), `hold the cluster "test"`)
}

// standInHost refuses to dial one address, and counts its open listeners.
type standInHost struct {
	blocked   string
	listening *atomic.Int32
}

func (h standInHost) Listen(context.Context, []int) (func(), error) {
	h.listening.Add(1)
	return func() { h.listening.Add(-1) }, nil
}

func (h standInHost) Dial(_ context.Context, address string) (net.Conn, error) {
	if address == h.blocked || h.listening.Load() == 0 {
		return nil, errors.New("refused")
	}
	conn, other := net.Pipe()
	return conn, other.Close()
}

func TestABlockedPortIsNamedOnceAndTheListenersAreStopped(t *testing.T) {
	step := pathChecks(phasetest.NewCluster(t, "ecw w w", ""))[0].(CheckPaths)
	for blocked, want := range map[string]string{
		"":                "",
		"192.0.2.1:6443":  "port 6443/tcp of h1 (192.0.2.1) cannot be reached from h1, h2, h3\nopen the port",
		"192.0.2.3:10250": "port 10250/tcp of h3 (192.0.2.3) cannot be reached from h1\n",
	} {
		host := standInHost{blocked, new(atomic.Int32)}
		phasetest.WantError(t, step.check(t.Context(), func(string) networkHost { return host }), want)
		if left := host.listening.Load(); left != 0 {
			t.Errorf("%d listeners are left", left)
		}
	}
}
