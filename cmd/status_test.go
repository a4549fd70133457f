package cmd

import (
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/cluster"
	"github.com/slipway-k8s/slipway/internal/state"
)

func TestStatusTellsOfAnUnfinishedAdoption(t *testing.T) {
	for standing, want := range map[state.AdoptionPhase]struct{ finish, rollback bool }{
		"":              {},
		state.Converted: {finish: true, rollback: true},
		state.Finishing: {finish: true},
		state.Finished:  {},
	} {
		text := statusText(cluster.Status{Healthy: true, Adoption: string(standing)})
		if strings.Contains(text, "adopt --finish") != want.finish || strings.Contains(text, "adopt --rollback") != want.rollback {
			t.Errorf("%q: want %+v, got:\n%s", standing, want, text)
		}
	}
}
