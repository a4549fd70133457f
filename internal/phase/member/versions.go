package member

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/persist"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
)

// CheckVersion refuses an etcd image that the running members cannot upgrade to in one step.
func CheckVersion(in phase.Input) error {
	target := in.Desired.EtcdVersion()
	if target == nil {
		return nil
	}
	// The patch that every member must have reached before any member goes to the next minor.
	leastPatch := map[uint]uint{5: 26, 6: 11}
	versions := in.Actual.EtcdVersions()
	for _, host := range slices.Sorted(maps.Keys(versions)) {
		now := versions[host]
		var next string
		switch {
		case target.Minor() == now.Minor():
		case target.Minor() < now.Minor():
			return fmt.Errorf("the etcd image is %s, and %s runs %s: etcd cannot be downgraded\n"+
				"set system_images.etcd to an image of 3.%d", target, host, now, now.Minor())
		case now.Patch() < leastPatch[now.Minor()]:
			next = fmt.Sprintf("3.%d.%d", now.Minor(), leastPatch[now.Minor()])
		case target.Minor() > now.Minor()+1:
			next = fmt.Sprintf("3.%d", now.Minor()+1)
		}
		if next != "" {
			return fmt.Errorf("%s runs etcd %s, which cannot go straight to %s\n"+
				"first run `slipway up` with an image of %s, or a later patch, in system_images.etcd",
				host, now, target, next)
		}
	}
	return nil
}

// MinorChanges reports whether some member is to run another minor. If the image's tag does not say, it may.
func MinorChanges(in phase.Input) bool {
	target := in.Desired.EtcdVersion()
	return target == nil || anyRuns(in, func(minor uint) bool { return minor != target.Minor() })
}

func anyRuns(in phase.Input, matches func(minor uint) bool) bool {
	for _, v := range in.Actual.EtcdVersions() {
		if matches(v.Minor()) {
			return true
		}
	}
	return false
}

// CheckpointBefore37 runs before etcd 3.6 is upgraded. A member replays its log from the last checkpoint when it
// starts, and 3.7 stops at the entries with which a member of 3.5 announced itself.
func CheckpointBefore37(b *plan.Builder, in phase.Input) error {
	target, change := in.Desired.EtcdVersion(), in.ControlPlane.EtcdChange(in)
	to37 := change.NeedsSnapshot && target != nil && target.Minor() == 7
	if !to37 || !anyRuns(in, func(minor uint) bool { return minor == 6 }) {
		return nil
	}
	// A container's label shows that a flag differs, and not what its value was.
	if slices.Contains(change.Differences, "--snapshot-count") {
		return errors.New("etcd's snapshot-count changes in the run that brings etcd 3.7, " +
			"which needs to know the value that the members run with\n" +
			"change snapshot-count in a separate run, before or after the upgrade")
	}
	const defaultSnapshotCount = 10000
	written, _ := strconv.Atoi(in.Config.Services.Etcd.ExtraArgs["snapshot-count"]) // unset is the default
	b.Add("Prepare etcd for 3.7", Checkpoint{Interval: max(written, defaultSnapshotCount)})
	return nil
}

// RecordMinor follows the stages that leave every member at the image of cluster.yml.
func RecordMinor(b *plan.Builder, in phase.Input) error {
	if v := in.Desired.EtcdVersion(); v != nil && in.ReachesEverything() {
		reason := fmt.Sprint("etcd's data now has the format of 3.", v.Minor())
		persist.Record(b, in, reason, func(s *state.State) { s.EtcdMinor = v.Minor() })
	}
	return nil
}
