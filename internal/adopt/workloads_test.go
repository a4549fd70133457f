package adopt

import (
	"testing"

	"github.com/slipway-k8s/slipway/internal/state"
)

func TestAnAdoptionIsNotFinishedBeforeItsWorkloadsAreBack(t *testing.T) {
	s := &state.State{Adoption: state.Adoption{Phase: state.Converted, Baseline: &state.Baseline{}}}
	wantError(t, "finish", Command{Finish: true}.follows(s), "run `slipway adopt` first")
	wantError(t, "roll back", Command{Rollback: true}.follows(s), "")
}
