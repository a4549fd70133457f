package backup

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/slipway-k8s/slipway/internal/snapshot"
	"github.com/slipway-k8s/slipway/internal/state"
)

// A Source is what a restore gets its data from: a verified snapshot, or a member that survived a loss of quorum.
type Source struct {
	Name     string // as --name takes it
	File     snapshot.File
	State    *state.State
	Survivor string    // the host of that member
	Taken    time.Time // zero if it is not known
	// Rehearse makes a copy to look at, on empty hosts.
	Rehearse bool
}

// Note tells the user what a restore from this source loses.
func (s Source) Note(now time.Time) string {
	const lost = " Everything that has changed in the cluster since then is lost."
	switch {
	case s.Survivor != "":
		return "etcd continues from the data on " + s.Survivor + ". Any write that had not reached that member is lost."
	case s.Taken.IsZero():
		return "The snapshot " + s.Name + " does not say when it was taken." + lost
	}
	age := fmt.Sprintf("The snapshot %s is %s old: it was taken at %s.",
		s.Name, duration.HumanDuration(max(0, now.Sub(s.Taken))), s.Taken.UTC().Format(time.RFC3339))
	if s.Rehearse {
		return age
	}
	return age + lost
}

// bump is how far to move the snapshot's revision, to pass any revision that a client has seen, also after
// earlier restores. Every watcher then lists again.
func (s Source) bump(current *state.State) int64 { return max(0, current.Bumped-s.State.Bumped) + 1e9 }

// Flags are the flags with which etcd's tool makes one member's data from the snapshot.
func (s Source) Flags(current *state.State, name, peerURL, initialCluster string) []string {
	return []string{
		"--name=" + name, "--initial-advertise-peer-urls=" + peerURL, "--initial-cluster=" + initialCluster,
		// A token of its own keeps a member that missed the restore from being taken for one of these members.
		fmt.Sprintf("--initial-cluster-token=%s-%d", current.ClusterID, current.Serial),
		fmt.Sprint("--bump-revision=", s.bump(current)), "--mark-compacted",
	}
}

// NoteRestored changes a state to that of a cluster whose data is now this source's.
func (s Source) NoteRestored(current *state.State, now time.Time) {
	then := s.State
	current.Restoring, current.Restored, current.Version = "", true, then.Version
	current.RestartAddOns(now)
	current.Adoption.AddOns, current.Adoption.Replacing = then.Adoption.AddOns, then.Adoption.Replacing
	current.Bumped = then.Bumped + s.bump(current)
	otherKey := then.Rotations.Encryption.Phase != "" || then.EncryptionConfig() != current.EncryptionConfig()
	if next := &current.Rotations.Encryption.Phase; otherKey && (*next == "" || *next == state.Drop) {
		*next = state.Rewrite
	}
	// The data has nodes that cluster.yml has not. Their hosts may be anyone's by now, so only the Node objects go.
	var gone []state.Node
	for _, n := range then.Nodes {
		if _, known := current.Node(n.Name); !known {
			gone = append(gone, state.Node{Name: n.Name, Leaving: true})
		}
	}
	current.Nodes = append(current.Nodes, gone...)
	slices.SortFunc(current.Nodes, func(a, b state.Node) int { return strings.Compare(a.Name, b.Name) })
}
