package reconcile

import (
	"context"

	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/preflight"
	"github.com/slipway-k8s/slipway/internal/snapshotstore"
)

// RecoverState gives a session the state from the cluster: the newest good copy, or else the newest snapshot's.
func RecoverState(ctx context.Context, s *observe.Session) error {
	ctx, err := lockStateHolders(ctx, s)
	if err != nil {
		return err
	}
	copies, err := observe.StateCopies(ctx, s, nil)
	if err != nil {
		return err
	}
	found, err := observe.Newest(nil, copies)
	if err == nil && found == nil {
		found, err = snapshotstore.NewestState(ctx, s)
	}
	if err != nil {
		return err
	}
	s.Actual.State = found
	return preflight.CheckName(s.Config, observe.ClusterNames(ctx, s))
}

// lockStateHolders locks and reads the etcd and control-plane hosts that answer.
func lockStateHolders(ctx context.Context, s *observe.Session) (context.Context, error) {
	if err := s.ReadControlPlane(ctx); err != nil {
		return ctx, err
	}
	if err := observe.ConnectToAny(ctx, s, phase.Nodes(s.Nodes).Where(observe.HoldsLock)); err != nil {
		return ctx, err
	}
	if err := observe.CheckBeforeHelpers(ctx, s); err != nil {
		return ctx, err
	}
	ctx, err := observe.LockHosts(ctx, s)
	if err != nil {
		return ctx, err
	}
	return ctx, s.ReadHosts(ctx, s.Nodes)
}
