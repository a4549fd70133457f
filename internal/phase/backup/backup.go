// Package backup plans snapshots: the ones that a run takes by itself, and what a restore of one needs.
package backup

import (
	"fmt"
	"maps"
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/persist"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
)

// WarnOfFailures passes on the error of each schedule whose last snapshot failed.
func WarnOfFailures(b *plan.Builder, in phase.Input) error {
	schedules := in.Actual.HostCluster.Schedules
	for _, pod := range slices.Sorted(maps.Keys(schedules)) {
		if failure := schedules[pod].Failure; failure != "" {
			b.Warn(pod + ": " + failure)
		}
	}
	for _, n := range in.Online {
		if failure := in.Host(n.Name).SnapshotFailure(); failure != "" {
			b.Warn(n.Name + ": " + failure)
		}
	}
	return nil
}

// BeforeUpgrade takes a snapshot before the first thing that an upgrade stops.
func BeforeUpgrade(b *plan.Builder, in phase.Input) error {
	begun := slices.Contains(in.Actual.RunningVersions(services.APIServer), in.Desired.Version)
	change := in.ControlPlane.EtcdChange(in)
	needed := in.Desired.Upgrading() && !begun || change.NeedsSnapshot
	if !needed || !in.State.Established {
		return nil
	}
	if in.Config.Services.Etcd.External() {
		b.Warn("etcd is external, so no snapshot is taken before this upgrade")
		return nil
	}
	places, _ := in.ControlPlane.EtcdPlaces(in)
	save := SaveSnapshot{
		Prefix: "before-upgrade", Hosts: places, State: persist.Sealed(b, in, in.State), Reason: "before an upgrade",
	}
	if change.Ephemeral {
		save.Beside = in.State
	}
	b.Add("Take a snapshot", save)
	return nil
}

// Verify takes a snapshot when a cluster is new, or its bucket is. Otherwise a mistake would first show hours later.
func Verify(b *plan.Builder, in phase.Input) error {
	settings := in.Config.Services.Etcd
	destination := destinationOf(settings.Backup)
	due := in.Options.CheckBackups && settings.Schedule() > 0 && b.State.BackupChecked != destination
	if !due || b.NeedsReplan || len(in.Unreachable) > 0 {
		return nil
	}
	checked := *b.State
	checked.BackupChecked = destination
	_, places := in.ControlPlane.EtcdPlaces(in)
	save := SaveSnapshot{
		Prefix: "backup-check", Hosts: places, State: persist.Sealed(b, in, &checked),
		Upload: settings.Backup.S3.Bucket != "", Reason: "to check that backups work",
	}
	if !in.State.Established {
		save.Prefix = services.InitialSnapshot(in.State.ClusterID)
	}
	b.Add("Check the backups", save)
	persist.Record(b, in, "the backups have been checked", func(s *state.State) { s.BackupChecked = destination })
	return nil
}

// destinationOf stands for where snapshots go, and with which login.
func destinationOf(settings config.Backup) string {
	s3 := settings.S3
	if s3.Bucket == "" {
		return "hosts"
	}
	return "bucket " + docker.Sum(fmt.Sprintf("%q", []string{
		s3.URL(), s3.Region, s3.Bucket, s3.Folder, string(s3.AccessKey), string(s3.SecretKey), s3.CustomCA,
	}))[:16]
}

// BeforeDeleting takes a snapshot on the members that stay, before a departing member's snapshots are deleted.
func BeforeDeleting(b *plan.Builder, in phase.Input) {
	_, places := in.ControlPlane.EtcdPlaces(in)
	b.Add("Take a snapshot", SaveSnapshot{
		Prefix: "after-removal", Hosts: places, State: persist.Sealed(b, in, b.State),
		Reason: "before a departing member's snapshots are deleted",
	})
}

// DeleteFromDeparting takes the cluster's snapshots, and so its keys, off the hosts that leave etcd.
// Snapshots that were there before the cluster stay.
func DeleteFromDeparting(b *plan.Builder, in phase.Input) error {
	var steps []plan.Step
	for _, n := range in.State.Nodes {
		h := in.Host(n.Name)
		staysInEtcd := !n.Leaving && slices.Contains(n.Roles, config.Etcd)
		if h == nil || staysInEtcd || !h.MarkedForEtcd() {
			continue
		}
		older := h.Marker().Existed
		ours := slices.DeleteFunc(h.Glob(services.SnapshotDir, "*.zip"), func(file string) bool {
			return slices.Contains(older, file)
		})
		if len(ours) > 0 {
			steps = append(steps, DeleteSnapshots{Host: n.Name, Paths: ours})
		}
	}
	if steps != nil {
		BeforeDeleting(b, in)
		b.Add("Delete departing members' snapshots", steps...)
	}
	return nil
}
