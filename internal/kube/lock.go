package kube

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/slipway-k8s/slipway/internal/fence"
	"github.com/slipway-k8s/slipway/internal/poll"
)

// A holder that cannot renew its lock gives up well before another run may take the lock.
const (
	lockName    = "slipway-lock"
	renewEvery  = 2 * time.Second
	giveUpAfter = 15 * time.Second
	takeAfter   = 20 * time.Second
)

var errLocked = errors.New("another run holds it")

// A Lock keeps other runs out of a namespace for as long as its holder lives. It is client-go's lease lock, without the
// leader election: an election waits for its turn, where a second run must fail at once and name the holder.
type Lock struct {
	lease   *resourcelock.LeaseLock
	stop    func()
	gone    chan struct{}
	certain *fence.Lease
}

// Lock takes the lock of a namespace in the name of holder.
func (c *Client) Lock(ctx context.Context, namespace, holder string) (*Lock, error) {
	l := &Lock{gone: make(chan struct{}), lease: &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: namespace, Name: lockName},
		Client:     c.typed.CoordinationV1(),
		LockConfig: resourcelock.ResourceLockConfig{Identity: holder},
	}}
	if err := l.acquire(ctx); err != nil {
		return nil, fmt.Errorf("take the lock in the namespace %s: %w", namespace, err)
	}
	ctx, l.stop = context.WithCancel(context.WithoutCancel(ctx))
	l.certain = fence.NewLease(giveUpAfter)
	go l.hold(ctx)
	return l, nil
}

func (l *Lock) record() resourcelock.LeaderElectionRecord {
	return resourcelock.LeaderElectionRecord{
		HolderIdentity:       l.lease.Identity(),
		LeaseDurationSeconds: int(takeAfter.Seconds()),
		RenewTime:            metav1.Now(),
	}
}

// acquire trusts no other machine's clock. It watches another run's lease until that is renewed, or takeAfter is over.
func (l *Lock) acquire(ctx context.Context) error {
	var firstSeen []byte
	var since time.Time
	return poll.Until(ctx, takeAfter+2*requestTimeout, func(ctx context.Context) error {
		theirs, seen, err := l.lease.Get(ctx)
		switch {
		case apierrors.IsNotFound(err):
			firstSeen = nil
			err = l.lease.Create(ctx, l.record())
		case err != nil:
			return err
		case firstSeen == nil:
			firstSeen, since = seen, time.Now()
			return poll.NotYet(errLocked)
		case !bytes.Equal(seen, firstSeen):
			return fmt.Errorf("%w: %s\nwait for that run to end", errLocked, cmp.Or(theirs.HolderIdentity, "someone"))
		case time.Since(since) < takeAfter:
			return poll.NotYet(errLocked)
		default:
			err = l.lease.Update(ctx, l.record())
		}
		if apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) {
			return poll.NotYet(err)
		}
		return err
	})
}

func (l *Lock) hold(ctx context.Context) {
	defer close(l.gone)
	tick := time.NewTicker(renewEvery)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		err := poll.Until(ctx, giveUpAfter-renewEvery, l.renew)
		if ctx.Err() != nil {
			return
		}
		if err != nil || !l.certain.Renew() {
			l.certain.End()
			return
		}
	}
}

// renew reads the lease first, since a renewal whose answer was lost has changed the lease's version.
func (l *Lock) renew(ctx context.Context) error {
	current, _, err := l.lease.Get(ctx)
	if err != nil {
		return poll.NotYet(err)
	}
	if current.HolderIdentity != l.lease.Identity() {
		return errors.New("another run has taken the lock")
	}
	return poll.NotYet(l.lease.Update(ctx, l.record()))
}

// Gone is closed when the lock is not held any more, for whatever reason.
func (l *Lock) Gone() <-chan struct{} { return l.gone }

// Held reports whether it is certain that no other run has taken the lock.
func (l *Lock) Held() bool { return l.certain.Held() }

// Release gives the lock up, even if ctx has ended.
func (l *Lock) Release(ctx context.Context) {
	l.stop()
	<-l.gone
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), giveUpAfter-renewEvery)
	defer cancel()
	if l.renew(ctx) == nil {
		leases := l.lease.Client.Leases(l.lease.LeaseMeta.Namespace)
		_ = leases.Delete(ctx, lockName, metav1.DeleteOptions{}) // the next run takes over a lease that is left behind
	}
}

// ReleaseAndLeave is [Lock.Release]. A lease that is not deleted would keep the next run waiting.
func (l *Lock) ReleaseAndLeave(ctx context.Context) { l.Release(ctx) }
