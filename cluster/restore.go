package cluster

import (
	"context"
	"errors"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/reconcile"
	"github.com/slipway-k8s/slipway/internal/snapshotstore"
)

// RestoreSnapshot restores the cluster from a snapshot, on the same hosts or on new hosts. One good copy of the
// snapshot is enough, and it is checked before anything is stopped. The old data is kept next to the new data.
func RestoreSnapshot(ctx context.Context, c *config.Config, o Options, from SnapshotOptions) error {
	_, err := restoreSnapshot(ctx, c, o, from, true)
	return err
}

// PreviewRestore fetches and checks the snapshot, and returns what [RestoreSnapshot] would do with it. It changes
// nothing.
func PreviewRestore(ctx context.Context, c *config.Config, o Options, from SnapshotOptions) (Plan, error) {
	return restoreSnapshot(ctx, c, o, from, false)
}

func restoreSnapshot(ctx context.Context, c *config.Config, o Options, from SnapshotOptions, apply bool) (Plan, error) {
	query := snapshotstore.Query{
		Name: from.Name, S3: from.S3, UseLocalState: from.UseLocalState, Rehearse: from.Rehearse,
	}
	if err := query.Check(); err != nil {
		return Plan{}, err
	}
	return restore(ctx, c, o, query.Fetch, apply)
}

// RecoverEtcd rebuilds a cluster whose etcd has lost its quorum, from the data on one host. That data is first saved as
// a snapshot.
func RecoverEtcd(ctx context.Context, c *config.Config, o Options, host string) error {
	_, err := recoverEtcd(ctx, c, o, host, true)
	return err
}

// PreviewRecoverEtcd returns what [RecoverEtcd] would do, and changes nothing.
func PreviewRecoverEtcd(ctx context.Context, c *config.Config, o Options, host string) (Plan, error) {
	return recoverEtcd(ctx, c, o, host, false)
}

func recoverEtcd(ctx context.Context, c *config.Config, o Options, host string, apply bool) (Plan, error) {
	survivor, err := reconcile.KindOf(c).Survivor(host)
	if err != nil {
		return Plan{}, err
	}
	return restore(ctx, c, o, reconcile.FromSurvivor(survivor), apply)
}

func restore(ctx context.Context, c *config.Config, o Options, fetch reconcile.Fetch, apply bool) (Plan, error) {
	if err := checkOwnEtcd(c); err != nil {
		return Plan{}, err
	}
	return withRun(ctx, c, o, func(run *reconcile.Run) (Plan, error) {
		result, err := reconcile.Restore(ctx, run, fetch, apply)
		if err != nil {
			return Plan{}, err
		}
		return preview(result.Plan), errors.Join(result.Plan.Unresolved...)
	})
}
