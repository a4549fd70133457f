package recognize

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/rke"
	"github.com/slipway-k8s/slipway/internal/snapshot"
	"github.com/slipway-k8s/slipway/internal/state"
)

func TestANameAloneDoesNotMakeAContainerRKEs(t *testing.T) {
	all := map[string]docker.Container{"cert-deployer": {Name: "cert-deployer"}, "mine": {Name: "mine"}}
	if got := Containers(all); len(got) > 0 {
		t.Errorf("on a host that RKE has not set up, got %v", got)
	}
	all["kubelet"] = docker.Container{Name: "kubelet", Labels: map[string]string{rke.Label: "kubelet"}}
	if got := slices.Sorted(maps.Keys(Containers(all))); !slices.Equal(got, []string{"cert-deployer", "kubelet"}) {
		t.Errorf("got %v", got)
	}
}

func TestTheStateFileStandsInOnlyIfAskedFor(t *testing.T) {
	dir := t.TempDir()
	files, path := state.FilesBeside(filepath.Join(dir, "prod.eu.yaml")), filepath.Join(dir, "prod.eu.rkestate")
	if got := StateFile(files); got != "" {
		t.Errorf("found %s in an empty folder", got)
	}
	if err := os.WriteFile(path, []byte("theirs"), 0o600); err != nil {
		t.Fatal(err)
	}
	seen := actual.Cluster{Adoption: actual.Adoption{StateFile: StateFile(files)}}
	if got, err := MissingState(seen, true); string(got) != "theirs" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	_, err := MissingState(seen, false)
	if !errors.Is(err, snapshot.ErrNoState) || !strings.Contains(err.Error(), "--use-local-state") {
		t.Errorf("got %v", err)
	}
}

func TestSlipwaysOwnStateIsLeftToTheCaller(t *testing.T) {
	if got, err := SnapshotState([]byte(`{"format": 1}`)); got != nil || err != nil {
		t.Errorf("got %v, %v", got, err)
	}
}
