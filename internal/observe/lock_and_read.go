package observe

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
)

// lockAndRead takes every lock, gives every host its helper, and reads the hosts.
// The hosts were first listed after the time began.
func lockAndRead(ctx context.Context, s *Session, began time.Time) (context.Context, error) {
	lacking, err := withoutHelper(s)
	if err != nil {
		return ctx, err
	}
	if !slices.ContainsFunc(s.Nodes, HoldsLock) || slices.ContainsFunc(lacking, HoldsLock) {
		return lockThenRead(ctx, s)
	}
	if ctx, err = readWhileLocking(ctx, s, began); err != nil {
		return ctx, err
	}
	// The hosts may have been listed again.
	if lacking, err = withoutHelper(s); err != nil || len(lacking) == 0 {
		return ctx, err
	}
	if slices.ContainsFunc(lacking, HoldsLock) {
		return ctx, errors.New("another run has just replaced the helper containers\nrun the command again")
	}
	if err := cmp.Or(CheckHosts(s.Actual), checkWhoseHosts(s)); err != nil {
		return ctx, err
	}
	if err := startNewHelpers(ctx, s, lacking); err != nil {
		return ctx, err
	}
	return ctx, s.ReadHosts(ctx, lacking)
}

func lockThenRead(ctx context.Context, s *Session) (context.Context, error) {
	if err := CheckBeforeHelpers(ctx, s); err != nil {
		return ctx, err
	}
	ctx, err := LockControlPlane(ctx, s)
	if err != nil {
		return ctx, err
	}
	if ctx, err = LockHosts(ctx, s); err != nil {
		return ctx, err
	}
	return ctx, s.ReadHosts(ctx, s.Nodes)
}

// readWhileLocking changes nothing on any host. What it has read counts only if every lock says that no run has held
// that lock since this run began. Otherwise it reads the hosts again.
func readWhileLocking(ctx context.Context, s *Session, began time.Time) (context.Context, error) {
	guarded, lose := context.WithCancelCause(ctx)
	s.lose = lose
	lockHosts := phase.Nodes(s.Nodes).Where(HoldsLock)
	s.Options.Watcher.Stage("Observe", len(lockHosts)+len(s.Nodes))
	reading, stopReading := context.WithCancel(guarded)
	defer stopReading()
	read := make(chan error)
	go func() { read <- readHosts(reading, s, s.Nodes, false) }()
	freeSince, err := takeLocks(ctx, s, lockHosts)
	if err != nil {
		stopReading()
	}
	readErr := <-read
	// A run that ended just now may have changed the files.
	if err := cmp.Or(err, s.readFiles()); err != nil {
		return guarded, err
	}
	// The monotonic clock stops while the workstation sleeps, and the wall clock can be set.
	if freeSince.Before(began) && freeSince.Round(0).Before(began.Round(0)) {
		return guarded, readErr
	}
	s.headStart.abandon()
	return guarded, s.ReadHosts(guarded, s.Nodes)
}

// takeLocks returns a time since which no other run has held any of the locks.
func takeLocks(ctx context.Context, s *Session, nodes []config.Node) (freeSince time.Time, err error) {
	var mu sync.Mutex
	contest := newContest(nodes[0].Name)
	what := plan.Description{Action: "take", Subject: "the lock"}
	err = s.OnHosts(nodes, what, func(n config.Node, _ plan.Report) error {
		take := func() (*hosts.Lock, error) { return s.Env.Hosts[n.Name].Lock(ctx, holder()) }
		lock, err := contest.enter(ctx, n.Name, take)
		if lock == nil {
			return err
		}
		hold(s, lock, n.Name, s.lose)
		mu.Lock()
		defer mu.Unlock()
		if lock.FreeSince.After(freeSince) {
			freeSince = lock.FreeSince
		}
		return err
	})
	return freeSince, err
}
