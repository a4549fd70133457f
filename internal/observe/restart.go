package observe

import (
	"context"
	"errors"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/poll"
)

// relockTimeout outlasts another run that finds this one lock free, and then fails on the next.
const relockTimeout = time.Minute

// Unlock gives up the lock on a host whose Docker is about to stop. The locks on the other hosts still keep other runs
// out.
func Unlock(ctx context.Context, s *Session, host string) error {
	if err := s.Env.Fence.Check(); err != nil {
		return err
	}
	s.Env.Fence.Remove(host)
	s.mu.Lock()
	lock := s.locks[host]
	delete(s.locks, host)
	s.mu.Unlock()
	if lock != nil {
		lock.Release(ctx)
	}
	return nil
}

// Relock takes a host's lock again, after [Unlock].
func Relock(ctx context.Context, s *Session, n config.Node) error {
	if !HoldsLock(n) {
		return nil
	}
	return poll.Until(ctx, relockTimeout, func(ctx context.Context) error {
		lock, err := s.Env.Hosts[n.Name].Lock(ctx, holder())
		if err == nil {
			hold(s, lock, n.Name, s.lose)
		}
		return poll.NotYet(err)
	})
}

// AwaitHosts waits until the Docker of some hosts answers. They do not become part of the session.
func AwaitHosts(ctx context.Context, s *Session, nodes []config.Node, limit time.Duration) error {
	return poll.Until(ctx, limit, func(ctx context.Context) error {
		errs := make([]error, len(nodes))
		Each(nodes, s.Options.Parallel, func(i int, n config.Node) { _, errs[i] = dial(ctx, s, n) })
		return poll.NotYet(errors.Join(errs...))
	})
}
