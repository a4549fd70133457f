package health

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/hosting"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
)

func TestEtcdsProblemsAreHiddenBehindTheirCause(t *testing.T) {
	seen := actual.Cluster{State: &state.State{}, Etcd: etcd.Members{
		{Name: "a", Healthy: true, Diverged: true}, {Name: "b"}, {Name: "c"},
	}}
	seen.HostCluster.Schedules = map[string]hosting.Schedule{"etcd-0": {Failure: "disk full"}}
	got := strings.Join(OfEtcd(&config.Config{}, seen), "\n")
	for _, want := range []string{"a has other data", "b is down", "reaches too few", "etcd-0: disk full"} {
		if !strings.Contains(got, want) {
			t.Errorf("want %q in %s", want, got)
		}
	}
	seen.State.Restoring = "snapshot"
	if problems := OfEtcd(&config.Config{}, seen); problems != nil || len(Causes(&config.Config{}, seen)) != 1 {
		t.Errorf("during a restore: %q", problems)
	}
}

func TestEachComponentThatIsDownIsAProblemOfItsHost(t *testing.T) {
	d := &desired.Cluster{Components: map[string][]services.Component{}}
	for _, name := range []string{"good", "sick", "stopped"} {
		d.Components["h1"] = append(d.Components["h1"], services.Component{Spec: docker.Spec{Name: name}})
	}
	seen := actual.Cluster{State: &state.State{}, API: &actual.API{}, Hosts: map[string]*actual.Host{"h1": {
		Containers: map[string]docker.Container{"good": {Running: true}, "sick": {Running: true}},
		Unhealthy:  map[string]string{"sick": "status 500"},
	}}}
	unreachable := plan.Refuse("h2", errors.New("timed out\ncheck the address"))
	for host, want := range map[string][]string{
		"h1": {"h1 has not registered", "h1: sick is unhealthy: status 500", "h1: stopped is not running"},
		"h2": {"h2 has not registered", "h2 cannot be reached: timed out"},
	} {
		if got := OfHost(d, seen, host, unreachable); !slices.Equal(got, want) {
			t.Errorf("got %q", got)
		}
	}
}

func TestAQuorumIsCalledLostOnlyIfEtcdWasAsked(t *testing.T) {
	c := &config.Config{Nodes: []config.Node{{Name: "a", Roles: []config.Role{config.Etcd}}}}
	reached := map[string]*actual.Host{"a": {}}
	for want, seen := range map[string]actual.Cluster{
		"etcd's health is unknown": {},
		"etcd has a leader":        {Hosts: reached, Etcd: etcd.Members{{Healthy: true}, {}, {}}},
		"etcd has no quorum":       {Hosts: reached, Etcd: etcd.Members{{}, {}, {}}},
	} {
		seen.State = &state.State{}
		if problems := OfEtcd(c, seen); !strings.HasPrefix(problems[len(problems)-1], want) {
			t.Errorf("got %q, want %q last", problems, want)
		}
	}
}
