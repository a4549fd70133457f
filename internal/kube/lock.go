package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/slipway-k8s/slipway/internal/fence"
	"github.com/slipway-k8s/slipway/internal/poll"
)

// A holder that cannot renew its lock gives up well before another may take it.
const (
	lockName    = "slipway-lock"
	renewEvery  = 2 * time.Second
	giveUpAfter = 15 * time.Second
	takeAfter   = 20 * time.Second
)

// A Lock keeps other runs out of a namespace for as long as its holder lives.
type Lock struct {
	leases  coordination.LeaseInterface
	lease   *coordinationv1.Lease
	release func()
	gone    chan struct{}
	certain *fence.Lease
}

// Lock takes it in the name of holder. It trusts no clock: another's lock is watched until it is renewed, or has long not been.
func (c *Client) Lock(ctx context.Context, namespace, holder string) (*Lock, error) {
	l := &Lock{leases: c.typed.CoordinationV1().Leases(namespace), gone: make(chan struct{})}
	ours := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: lockName}, Spec: coordinationv1.LeaseSpec{HolderIdentity: &holder}}
	var since time.Time
	err := poll.Until(ctx, takeAfter+2*requestTimeout, func(ctx context.Context) error {
		theirs, err := l.leases.Get(ctx, lockName, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
			ours.ResourceVersion = ""
			l.lease, err = l.leases.Create(ctx, ours, metav1.CreateOptions{})
		case err != nil:
		case ours.ResourceVersion == "":
			ours.ResourceVersion, since = theirs.ResourceVersion, time.Now()
			return poll.NotYet(errors.New("another run holds it"))
		case ours.ResourceVersion != theirs.ResourceVersion:
			return fmt.Errorf("another run holds it: %s\nwait for that run to end", *cmp.Or(theirs.Spec.HolderIdentity, new("someone")))
		case time.Since(since) < takeAfter:
			return poll.NotYet(errors.New("another run holds it"))
		default:
			l.lease, err = l.leases.Update(ctx, ours, metav1.UpdateOptions{})
		}
		if apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) {
			return poll.NotYet(err)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("take the lock in the namespace %s: %w", namespace, err)
	}
	ctx, l.release = context.WithCancel(context.WithoutCancel(ctx))
	l.certain = fence.NewLease(giveUpAfter)
	go l.hold(ctx)
	return l, nil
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

// renew reads first, since a renewal whose answer was lost has changed the version.
func (l *Lock) renew(ctx context.Context) error {
	lease, err := l.leases.Get(ctx, lockName, metav1.GetOptions{})
	if err == nil && *cmp.Or(lease.Spec.HolderIdentity, new("")) != *l.lease.Spec.HolderIdentity {
		return errors.New("another run has taken it")
	} else if err == nil {
		lease.Spec.RenewTime = new(metav1.NowMicro())
		_, err = l.leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
	return poll.NotYet(err)
}

// Gone is closed when the lock is not held any more, for whatever reason.
func (l *Lock) Gone() <-chan struct{} { return l.gone }

// Held reports whether no other run can have taken the lock.
func (l *Lock) Held() bool { return l.certain.Held() }

// Release gives the lock up, even if ctx has ended.
func (l *Lock) Release(ctx context.Context) {
	l.release()
	<-l.gone
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), giveUpAfter-renewEvery)
	defer cancel()
	// One that is left behind is taken over by the next run.
	if l.renew(ctx) == nil {
		_ = l.leases.Delete(ctx, lockName, metav1.DeleteOptions{})
	}
}
