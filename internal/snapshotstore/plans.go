package snapshotstore

import (
	"context"
	"fmt"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/backup"
	"github.com/slipway-k8s/slipway/internal/plan"
)

// PlanSave plans a snapshot on every etcd host that answers, in the bucket if there is one, and in any output file.
func PlanSave(ctx context.Context, s *observe.Session, name, output string, override *config.S3) (plan.Plan, error) {
	if _, err := find(OnHosts(ctx, s), name); err == nil {
		return plan.Plan{}, fmt.Errorf("the snapshot %s already exists: choose another --name", name)
	}
	keys := s.Actual.State
	remote, err := BucketForUpload(s, override)
	if err != nil {
		return plan.Plan{}, err
	}
	if keys.Hosted.Storage == config.EmptyDir && remote == nil && output == "" {
		s.Options.Log.Warn("with emptyDir, the snapshot is lost when the etcd pods are deleted: " +
			"keep a copy with --output")
	}
	sealed, err := keys.SealedTo(s.Config.Services.Etcd.Backup.AgeRecipients)
	if err != nil {
		return plan.Plan{}, err
	}
	places := append(phase.Nodes(s.Nodes).With(config.Etcd).Names(), s.Actual.HostCluster.PodsWithShell()...)
	var b plan.Builder
	b.Add("Take a snapshot", backup.SaveSnapshot{
		Name: name, Hosts: places, State: sealed, Bucket: remote, Output: output,
	})
	return b.Plan, s.UseKeys(keys)
}

// PlanRemove plans the deletion of a snapshot from the hosts and from the bucket.
func PlanRemove(ctx context.Context, s *observe.Session, name string, override *config.S3) (plan.Plan, error) {
	remote, err := bucketToChange(s, override)
	if err != nil {
		return plan.Plan{}, err
	}
	all, err := withBucket(ctx, OnHosts(ctx, s), remote)
	if err != nil {
		return plan.Plan{}, err
	}
	found, err := find(all, name)
	if err != nil {
		return plan.Plan{}, err
	}
	var onHosts []plan.Step
	for _, host := range found.Hosts {
		onHosts = append(onHosts, backup.RemoveSnapshot{Host: host, Name: name})
	}
	// The hosts go first, or a host might upload the snapshot again.
	var b plan.Builder
	b.Add("Delete the snapshot", onHosts...)
	if found.S3 != "" {
		b.Add("Delete the snapshot from S3", backup.RemoveSnapshot{Name: name, Bucket: remote})
	}
	return b.Result()
}
