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
