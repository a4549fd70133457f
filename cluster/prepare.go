package cluster

import (
	"context"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/prepare"
	"github.com/slipway-k8s/slipway/internal/reconcile"
)

// Prepare makes hosts that have only sshd and sudo ready for [Up], and returns the plan that it ran. It installs and
// enables Docker, loads kernel modules, sets sysctls, and opens the cluster's ports in an active firewalld or ufw.
// Closing a port that the cluster no longer needs takes confirmation from [Options.Confirm].
func Prepare(ctx context.Context, c *config.Config, o Options) (Plan, error) {
	return prepareHosts(ctx, c, o, true)
}

// PreviewPrepare returns what [Prepare] would do, and changes nothing. With an [IncompleteError], the plan is still
// returned.
func PreviewPrepare(ctx context.Context, c *config.Config, o Options) (Plan, error) {
	return prepareHosts(ctx, c, o, false)
}

func prepareHosts(ctx context.Context, c *config.Config, o Options, apply bool) (Plan, error) {
	done, err := withRun(ctx, c, o, func(run *reconcile.Run) (Rotated, error) {
		request := prepare.Request{SudoPassword: o.SudoPassword}
		if apply {
			request.Apply = run.Apply
		}
		p, err := prepare.Run(ctx, run.Session, request)
		return outcome(run, reconcile.Result{Plan: p, Preview: !apply}, err)
	})
	return done.Plan, err
}
