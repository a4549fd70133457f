// Package recognize finds what RKE has left: its containers, its state file, and the state in its snapshots.
// The packages below adopt call it, and get answers in Slipway's own types.
package recognize

import (
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/rke"
	"github.com/slipway-k8s/slipway/internal/snapshot"
	"github.com/slipway-k8s/slipway/internal/state"
)

// Containers returns the names of those of a host's containers that an adoption takes over.
// Some of RKE's containers have no label. Their names count only on a host that has a labelled container too.
func Containers(all map[string]docker.Container) map[string]bool {
	labelled := func(c docker.Container) bool { return c.Labels[rke.Label] != "" }
	if !slices.ContainsFunc(slices.Collect(maps.Values(all)), labelled) {
		return nil
	}
	names := map[string]bool{}
	for name, c := range all {
		if rke.Owns(c) {
			names[name] = true
		}
	}
	return names
}

// StateFile is the path of RKE's state file. It is empty if there is no such file.
func StateFile(files state.Files) string {
	path := rke.StateFile(files)
	if _, err := os.Stat(path); err != nil {
		return ""
	}
	return path
}

// SnapshotState converts the state that was in a snapshot. It is nil if RKE did not write that state.
func SnapshotState(stored []byte) (*state.State, error) {
	theirs, _ := rke.Parse(stored) // what is not RKE's is left to the caller
	if theirs == nil {
		return nil, nil
	}
	if _, err := config.ParseVersion(theirs[0].Config.KubernetesVersion); err != nil {
		return nil, fmt.Errorf("the cluster's version: %w", err)
	}
	return theirs[0].Convert()
}

// MissingState stands in for the state of a snapshot that has none. Only RKE made such snapshots.
func MissingState(seen actual.Cluster, useLocalState bool) ([]byte, error) {
	if seen.Adoption.StateFile == "" || !useLocalState {
		return nil, fmt.Errorf("%w\nif RKE made the snapshot, put RKE's .rkestate file beside cluster.yml, "+
			"and add --use-local-state", snapshot.ErrNoState)
	}
	return os.ReadFile(seen.Adoption.StateFile)
}
