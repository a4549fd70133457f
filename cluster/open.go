package cluster

import (
	"context"
	"errors"
	"io"

	"github.com/sirupsen/logrus"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/reconcile"
)

// open begins a run: it reads the workstation's files, and contacts no host. The caller closes the run's session.
func open(c *config.Config, o Options) (*reconcile.Run, error) {
	return reconcile.Open(c, reconcile.Options{
		Observe: o.forObserving(),
		Plan: phase.Options{
			SkipPortCheck: o.SkipPortCheck, IgnoreDockerVersion: o.IgnoreDockerVersion, UpdateOnly: o.UpdateOnly,
			PruneData: o.PruneData,
		},
		Confirm: o.confirm, Interrupt: o.Interrupt, CertDir: o.CertDir, SkipAddOns: o.SkipAddOns,
		DeleteVolumes: o.DeleteVolumes,
	})
}

// withRun opens a run for one operation, and closes it afterwards.
func withRun[T any](
	ctx context.Context, c *config.Config, o Options, do func(*reconcile.Run) (T, error),
) (result T, err error) {
	run, err := open(c, o)
	if err != nil {
		return result, err
	}
	defer run.Session.Close(ctx)
	return do(run)
}

// inRun is withRun for an operation that has no result.
func inRun(ctx context.Context, c *config.Config, o Options, do func(*reconcile.Run) error) error {
	_, err := withRun(ctx, c, o, func(run *reconcile.Run) (struct{}, error) { return struct{}{}, do(run) })
	return err
}

func (o Options) forObserving() observe.Options {
	if o.Log == nil {
		silent := logrus.New()
		silent.SetOutput(io.Discard)
		o.Log = silent
	}
	parallelReads := o.Parallel
	if o.Parallel <= 0 {
		o.Parallel, parallelReads = DefaultParallel, defaultParallelReads
	}
	if o.Progress == nil {
		o.Progress = func(Event) {}
	}
	return observe.Options{
		Log: o.Log, Watcher: watcher(o.Progress), Parallel: o.Parallel, ParallelReads: parallelReads,
		Rename: o.Rename, ImageArchive: o.ImageArchive,
		Passphrase: o.Passphrase, AgeKeyFile: o.AgeKeyFile, StatePassphrase: string(o.StatePassphrase),
		SnapshotKeyFile: o.SnapshotKeyFile, SSHAgentAuth: o.SSHAgentAuth, StrictHostKeys: o.StrictHostKeys,
		ForApproval: o.ForApproval,
	}
}

// outcome turns a run's result into what the caller gets. Unreachable hosts and unresolved problems are errors, even if
// every step succeeded.
func outcome(run *reconcile.Run, result reconcile.Result, err error) (Rotated, error) {
	unreachable := run.Session.Unreachable
	if err != nil {
		return Rotated{}, errors.Join(unreachable, err)
	}
	done := Rotated{Plan: describe(result.Plan.Stages)}
	if result.Preview {
		done.Plan = preview(result.Plan)
	}
	for _, pause := range result.Plan.Pauses {
		done.Pauses = append(done.Pauses, Pause{pause.Tokens, pause.Dependents, pause.Offline, pause.Switched})
	}
	failures := result.Plan.Unresolved
	if unreachable != nil {
		failures = append(failures, &IncompleteError{unreachable})
	}
	return done, errors.Join(failures...)
}
