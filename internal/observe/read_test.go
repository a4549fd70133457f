package observe

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/controlplane"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/hosting"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/test/fakehost"
)

func (*accessStandIn) Routes(*state.State, []config.Node, actual.Cluster) controlplane.Routes {
	return controlplane.Routes{}
}

func (*accessStandIn) Inspect(
	_ context.Context, _ *desired.Cluster, seen hosting.Status, _ bool,
) (hosting.Status, error) {
	seen.Schedules = map[string]hosting.Schedule{"etcd-0": {}}
	return seen, nil
}

func TestAnInspectionKeepsEachReadAndEndsOnARefusal(t *testing.T) {
	s, _ := open(t, nil, nil)
	c, err := config.Parse("cluster.yml",
		[]byte("nodes: [{address: 192.0.2.1, user: u, role: [etcd, controlplane, worker]}]"))
	if err != nil {
		t.Fatal(err)
	}
	d, err := desired.Build(c, actual.Cluster{}, desired.Request{}, desired.Constraints{Config: c}, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []error{nil, errors.New("two etcd clusters")} {
		s.Actual.API = &actual.API{}
		err := Inspect(t.Context(), s, d, Depth{Objects: true, AfterEtcd: func(actual.Cluster) error { return want }})
		if !errors.Is(err, want) {
			t.Errorf("want %v, got %v", want, err)
		}
		if s.Actual.API != nil || len(s.Actual.HostCluster.Schedules) != 1 {
			t.Errorf("with no API server running, got %+v", s.Actual)
		}
	}
}

func TestADamagedCopyOnAHostIsSkippedAndEqualCopiesAreReadOnce(t *testing.T) {
	s, _ := open(t, nil, nil)
	good := newState(t).Encode()
	var all []*fakehost.Host
	for name, text := range map[string]string{"h1": good, "h2": good[:99], "h3": good} {
		h := fakehost.New(t)
		h.Answer = func(string, []string) (string, error) { return text, nil }
		all, s.Env.Hosts[name] = append(all, h), h.Host
		files := map[string]string{services.StatePath: docker.Sum(text)}
		s.Actual.Hosts[name] = &actual.Host{Facts: &hosts.Facts{Files: files}}
	}
	copies, err := StateCopies(t.Context(), s, nil)
	if err != nil || len(copies) != 1 || !slices.Equal(copies[0].Places, []string{"h1", "h3"}) {
		t.Fatalf("got %d copies, %v", len(copies), err)
	}
	reads := len(all[0].Calls()) + len(all[1].Calls()) + len(all[2].Calls())
	if reads != 2 || !strings.Contains(fmt.Sprint(s.warned), "h2: its copy of the state is not used") {
		t.Errorf("got %d reads and the warnings %q", reads, s.warned)
	}
}

func TestARefreshForgetsAHostThatHasLeftTheCluster(t *testing.T) {
	s, _ := open(t, nil, nil)
	s.Env.Saved = newState(t)
	s.Env.Saved.Nodes = []state.Node{{Name: "leaving", Leaving: true}}
	s.departing = []config.Node{{Name: "gone"}, {Name: "leaving"}}
	s.Actual.Hosts = map[string]*actual.Host{"gone": {}, "leaving": {}}
	if err := Refresh(t.Context(), s); err != nil {
		t.Fatal(err)
	}
	if s.Actual.Hosts["gone"] != nil || len(s.Reached()) != 1 || s.Actual.State != s.Env.Saved {
		t.Errorf("got the hosts %v", s.Actual.Hosts)
	}
}
