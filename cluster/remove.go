package cluster

import (
	"context"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/reconcile"
)

// Remove removes the cluster from its hosts, with etcd's data and every key, and then deletes the state file and the
// kubeconfig. It keeps these two files if a host could not be cleaned; see also [KeepsVolumes]. It always needs
// confirmation from [Options.Confirm].
func Remove(ctx context.Context, c *config.Config, o Options) error {
	return inRun(ctx, c, o, func(run *reconcile.Run) error { return reconcile.Remove(ctx, run) })
}

// PreviewRemove returns what [Remove] would do, and changes nothing. With an [IncompleteError], the plan is still
// returned.
func PreviewRemove(ctx context.Context, c *config.Config, o Options) (Plan, error) {
	done, err := withRun(ctx, c, o, func(run *reconcile.Run) (Rotated, error) {
		result, err := reconcile.PreviewRemove(ctx, run)
		return outcome(run, result, err)
	})
	return done.Plan, err
}

// KeepsVolumes reports whether [Remove] leaves a hosted etcd's data, and with it the state.
func KeepsVolumes(c *config.Config, o Options) bool { return c.KeepsEtcdVolumes() && !o.DeleteVolumes }
