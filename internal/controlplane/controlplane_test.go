package controlplane_test

import (
	"errors"
	"testing"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/controlplane"
	"github.com/slipway-k8s/slipway/internal/controlplane/hosted"
	"github.com/slipway-k8s/slipway/internal/controlplane/onhosts"
	"github.com/slipway-k8s/slipway/internal/state"
)

func TestAControlPlaneMovesOnlyByARestoreOntoEmptyHosts(t *testing.T) {
	c := &config.Config{Hosted: &config.Hosted{Namespace: "a"}}
	for name, move := range map[string]struct {
		from state.Hosted
		to   controlplane.Kind
	}{
		"into a host cluster": {state.Hosted{}, hosted.Kind{Config: c}},
		"onto hosts":          {state.Hosted{Namespace: "a"}, onhosts.Kind{}},
	} {
		seen := actual.Cluster{State: &state.State{Established: true, Hosted: move.from}}
		if err := move.to.CheckLocation(seen, false); !errors.Is(err, controlplane.ErrCannotMove) {
			t.Errorf("%s, by up: got %v", name, err)
		}
		if err := move.to.CheckLocation(seen, true); err != nil {
			t.Errorf("%s, by a restore: got %v", name, err)
		}
	}
}

func TestOnlyAnEtcdNodeCanBeTheSurvivor(t *testing.T) {
	c := &config.Config{Nodes: []config.Node{
		{Name: "a", Address: "192.0.2.1", Roles: []config.Role{config.Etcd}},
		{Name: "b", Address: "192.0.2.2", Roles: []config.Role{config.Worker}},
	}}
	for given, want := range map[string]string{"a": "a", "192.0.2.1": "a", "b": "", "": ""} {
		got, err := onhosts.Kind{Config: c}.Survivor(given)
		if got != want || (err == nil) != (want != "") {
			t.Errorf("%q: got %q, %v", given, got, err)
		}
	}
	if _, err := (hosted.Kind{Config: c}).Survivor("a"); err == nil {
		t.Error("a hosted etcd was to be rebuilt from a node")
	}
}

func TestAHostedEndpointComesFromClusterYmlOrElseTheState(t *testing.T) {
	for _, tc := range []struct{ advertised, stored, want string }{
		{"192.0.2.1", "192.0.2.2", "192.0.2.1"},
		{"", "192.0.2.2", "192.0.2.2"},
		{"", "", ""},
	} {
		kind := hosted.Kind{Config: &config.Config{Hosted: &config.Hosted{AdvertiseAddress: tc.advertised}}}
		seen := actual.Cluster{State: &state.State{}}
		seen.State.Hosted.Endpoint.Address = tc.stored
		got, err := kind.Endpoint(seen)
		if got.Address != tc.want || (err == nil) != (tc.want != "") {
			t.Errorf("%+v: got %q, %v", tc, got.Address, err)
		}
	}
}
