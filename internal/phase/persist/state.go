// Package persist plans the writing of files: the state and its copies, the kubeconfig, and each host's keys and
// marker.
package persist

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
)

// State saves the desired state on the workstation, before any key in it is used.
func State(b *plan.Builder, in phase.Input) error {
	old := in.Actual.State
	if old == nil || old.Serial != in.State.Serial || in.Actual.Unsaved != "" {
		b.Add("Save the state", SaveState{State: in.State, Reason: whySave(in)})
	}
	b.Add("Copy the state", in.ControlPlane.CopyState(b, in, in.State)...)
	return nil
}

func whySave(in phase.Input) string {
	old := in.Actual.State
	if old == nil {
		return "new keys and certificates"
	}
	var issued []string
	for _, id := range slices.Sorted(maps.Keys(in.State.PKI.Leaves)) {
		if in.State.PKI.Leaves[id] != old.PKI.Leaves[id] {
			issued = append(issued, id)
		}
	}
	switch adoption := in.State.Adoption.Phase; {
	case adoption != old.Adoption.Phase || adoption == state.Converting:
		return "the adoption is " + string(adoption)
	case old.Rotations != in.State.Rotations:
		return "keys are being rotated"
	case len(issued) > 0:
		return "new certificates: " + plan.ShortList(issued)
	}
	return cmp.Or(in.Actual.Unsaved, "cluster.yml changed")
}

// Record changes the state, and saves it on the workstation and in the cluster. It plans nothing if nothing changes.
func Record(b *plan.Builder, in phase.Input, reason string, change func(*state.State)) {
	next := *b.State
	next.Nodes = slices.Clone(next.Nodes)
	change(&next)
	if next.Equal(b.State) {
		return
	}
	next.Serial++
	b.State = &next
	stored := newStoredState(b, in, &next)
	var copies []plan.Step
	for _, n := range in.Online {
		files := stored.forSnapshots(n.Name)
		if n.Is(config.ControlPlane) {
			files = append(files, stored.file)
		}
		if len(files) > 0 {
			copies = append(copies, WriteFiles{Host: n.Name, Files: files})
		}
	}
	b.Add("Save the state", SaveState{State: &next, Reason: reason})
	b.Add("Copy the state", append(copies, in.ControlPlane.CopyState(b, in, &next)...)...)
}

// RecordAndReplan is [Record] for a change that the run's next plan acts on.
func RecordAndReplan(b *plan.Builder, in phase.Input, reason string, change func(*state.State)) {
	Record(b, in, reason, change)
	b.NeedsReplan = true
}

// Sealed returns a state as snapshots hold it: encrypted, if cluster.yml has age_recipients.
func Sealed(b *plan.Builder, in phase.Input, s *state.State) string {
	text, err := s.SealedTo(in.Config.Services.Etcd.Backup.AgeRecipients)
	b.Fail(err)
	return text
}

// SealedSum is equal for two states that [Sealed] gives the same content, for the same recipients.
func SealedSum(in phase.Input, encoded string) string {
	return docker.Sum(fmt.Sprint(encoded, in.Config.Services.Etcd.Backup.AgeRecipients))
}

// A storedState is a state as hosts store it. It is encoded once for all hosts.
type storedState struct {
	in     phase.Input
	file   docker.File
	sum    string
	sealed func() string
}

func newStoredState(b *plan.Builder, in phase.Input, s *state.State) storedState {
	encoded := s.Encode()
	return storedState{
		in:     in,
		file:   docker.File{Path: services.StatePath, Content: encoded, Mode: 0o600},
		sum:    SealedSum(in, encoded),
		sealed: sync.OnceValue(func() string { return Sealed(b, in, s) }),
	}
}

// forSnapshots returns the files that a host's scheduled snapshots take the state from, unless the host has them.
func (s storedState) forSnapshots(host string) []docker.File {
	if !s.in.Desired.Runs(host, services.Snapshots) {
		return nil
	}
	sumFile := func(summary string) docker.File {
		return docker.File{Path: services.SnapshotStateSum, Content: s.sum + " " + summary + "\n", Mode: 0o600}
	}
	h := s.in.Host(host)
	var current string
	if h.Facts != nil {
		current = h.Facts.Files[services.SnapshotState]
	}
	if len(h.StaleFiles(sumFile(current))) == 0 {
		return nil
	}
	sealed := docker.File{Path: services.SnapshotState, Content: s.sealed(), Mode: 0o600}
	return []docker.File{sealed, sumFile(sealed.Summary())}
}

// Kubeconfig saves the admin's kubeconfig. It keeps the kubeconfig's server for as long as that is an API server.
func Kubeconfig(b *plan.Builder, in phase.Input) error {
	if in.Desired.Constraints.KeepKubeconfig && in.Desired.GivesAdmin(in.Actual.Kubeconfig) {
		return nil
	}
	var first *SaveKubeconfig
	for _, server := range in.Desired.AdminServers(in.Online) {
		content, err := in.Desired.AdminKubeconfig(server)
		if err != nil || content == in.Actual.Kubeconfig {
			return err
		}
		first = cmp.Or(first, &SaveKubeconfig{Content: content, Server: server})
	}
	b.Add("Save the kubeconfig", *first)
	return nil
}
