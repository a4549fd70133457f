package persist

import (
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"

	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

// onHosts is a control plane that keeps the state only on hosts.
type onHosts struct{ phase.ControlPlane }

func (onHosts) CopyState(*plan.Builder, phase.Input, *state.State) []plan.Step { return nil }

func TestAChangeIsSavedHereFirstAndNeverCopiedToAWorker(t *testing.T) {
	in := phasetest.NewCluster(t, "ec w", "")
	in.ControlPlane = onHosts{}
	b := &plan.Builder{State: in.State}
	Record(b, in, "nothing", func(*state.State) {})
	if b.Stages != nil {
		t.Fatalf("with no change: %s", phasetest.Steps(b.Plan))
	}
	Record(b, in, "more cores", func(s *state.State) { s.Nodes[0].Cores = 99 })
	got := phasetest.Steps(b.Plan)
	if !strings.HasPrefix(got, "save the state; h1 write") || strings.Contains(got, "h2") {
		t.Error(got)
	}
	if b.State.Serial != in.State.Serial+1 || in.State.Nodes[0].Cores == 99 {
		t.Error("the serial did not rise, or the phase's input was changed")
	}
}

func TestTheMarkerRemembersTheSnapshotsFromBeforeTheCluster(t *testing.T) {
	in := phasetest.NewCluster(t, "ecw", "")
	facts, before := in.Host("h1").Facts, services.SnapshotDir+"/before.zip"
	facts.Exists[before] = true
	facts.Contents[services.MarkerPath] = MarkerFile(Marker(in, in.Online[0])).Content
	facts.Exists[services.SnapshotDir+"/ours.zip"] = true
	if got := Marker(in, in.Online[0]).Existed; !slices.Equal(got, []string{before}) {
		t.Error(got)
	}
}

func TestUnusedFilesAreDeletedOnlyByARunThatUpdatesEverything(t *testing.T) {
	in := phasetest.NewCluster(t, "ecw", "")
	in.Host("h1").Facts.Files = map[string]string{"/old.pem": "sum", services.StatePath: "sum"}
	for updateOnly, want := range map[bool]string{false: "h1 delete /old.pem", true: ""} {
		var b plan.Builder
		in.Options.UpdateOnly = updateOnly
		if err := DeleteUnusedFiles(&b, in); err != nil || phasetest.Steps(b.Plan) != want {
			t.Errorf("got %q and %v, want %q", phasetest.Steps(b.Plan), err, want)
		}
	}
}

func TestTheOldHostsStateIsKeptWhenNewHostsTakeItsPlace(t *testing.T) {
	dir, log := t.TempDir(), logrus.New()
	log.SetOutput(io.Discard)
	env := &plan.Env{Files: state.FilesBeside(filepath.Join(dir, "cluster.yml")), Log: log}
	old, next := phasetest.NewCluster(t, "ecw", "").State, phasetest.NewCluster(t, "ecw", "").State
	for _, step := range []plan.Step{SaveState{State: old}, SaveState{State: next, KeepOld: true}} {
		phasetest.WantError(t, step.Run(t.Context(), env, nil), "")
	}
	loaded, err := env.Files.Load()
	if err != nil || loaded.ClusterID != next.ClusterID || env.Saved != next {
		t.Errorf("the new state is not the current one: %v", err)
	}
	if files := phasetest.List(t, dir); strings.Count(files, ".before-") != 1 {
		t.Error(files)
	}
}
