package hosts

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/fence"
)

const (
	heartbeatEvery = 3 * time.Second
	// lockTimeout is how long a lock outlives a holder that vanished without closing its connection.
	lockTimeout = 30 * time.Second
	// lockLease leaves time for a last request to arrive before that.
	lockLease = lockTimeout - 8*time.Second
)

// The lock is a flock on a file in the helper container, so it cannot outlive the script.
//
//go:embed scripts/lock.sh
var lockScript string

// ErrLockHeld means that another run has the host's lock.
var ErrLockHeld = errors.New("another run holds the lock")

// A Lock keeps other runs off a host for as long as its holder lives.
type Lock struct {
	session *docker.Session
	lease   *fence.Lease
	// FreeSince is a time from which nobody else has held the lock. The true time may be earlier.
	FreeSince time.Time
}

// Lock takes the host's lock in the name of holder. The helper must be running.
func (h *Host) Lock(ctx context.Context, holder string) (*Lock, error) {
	session, err := h.Docker.ScriptSession(ctx, lockScript, holder, strconv.Itoa(int(lockTimeout.Seconds())))
	if err != nil {
		return nil, fmt.Errorf("take the lock: %w", err)
	}
	uptimes, isOurs := strings.CutPrefix(session.Greeting, "locked")
	l := &Lock{session, fence.NewLease(lockLease), time.Now().Add(-idleTime(uptimes))}
	if !isOurs {
		l.Release(ctx)
		if other, held := strings.CutPrefix(session.Greeting, "held "); held {
			return nil, fmt.Errorf("%w: %s\nwait for that run to finish; if it was killed, the lock frees itself within %s",
				ErrLockHeld, other, lockTimeout)
		}
		return nil, fmt.Errorf("take the lock: %s", session.Greeting)
	}
	go func() {
		tick := time.NewTicker(heartbeatEvery)
		defer tick.Stop()
		for {
			select {
			case <-tick.C:
				if l.lease.Renew() {
					session.Beat()
				}
			case <-session.Ended():
				return
			}
		}
	}()
	return l, nil
}

// idleTime is the least time that the lock was free. It is 0 if the last holder was killed, or if there was none.
func idleTime(uptimes string) time.Duration {
	const precision = 0.01
	var now, freed float64
	if _, err := fmt.Sscan(uptimes, &now, &freed); err != nil {
		return 0
	}
	return time.Duration(max(0, now-freed-precision) * float64(time.Second))
}

// Gone is closed when the lock is not held any more, for whatever reason.
func (l *Lock) Gone() <-chan struct{} { return l.session.Ended() }

// Held reports whether no other run can have taken the lock.
func (l *Lock) Held() bool {
	select {
	case <-l.Gone():
		return false
	default:
		return l.lease.Held()
	}
}

// Release gives the lock up, even if ctx has ended.
func (l *Lock) Release(ctx context.Context) { closeSession(ctx, l.session) }

// ReleaseAndLeave is [Lock.Release] for a run that ends. A distant host's answer is not worth the wait: the next run
// needs many round trips before it asks for the lock.
func (l *Lock) ReleaseAndLeave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 50*time.Millisecond)
	defer cancel()
	l.session.Close(ctx)
}

func closeSession(ctx context.Context, session *docker.Session) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	session.Close(ctx)
}
