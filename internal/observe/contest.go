package observe

import (
	"context"
	"errors"
	"time"

	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/poll"
)

// contestTimeout outlasts the run that has lost the first host, and is about to give up the others.
const contestTimeout = 10 * time.Second

// A contest lets one of two runs that start together get through, though both ask for every lock at once.
// The run that gets the first host's lock waits for the other locks, and the other run gives up.
type contest struct {
	first   string
	decided chan struct{}
	won     bool // it may be read once decided is closed
}

func newContest(first string) *contest { return &contest{first: first, decided: make(chan struct{})} }

// enter takes one host's lock. If the run has lost, only the first host has an error.
func (c *contest) enter(ctx context.Context, host string, take func() (*hosts.Lock, error)) (*hosts.Lock, error) {
	lock, err := take()
	if host == c.first {
		c.won = err == nil
		close(c.decided)
		return lock, err
	}
	if !errors.Is(err, hosts.ErrLockHeld) {
		return lock, err
	}
	<-c.decided
	if !c.won {
		return nil, nil
	}
	waitErr := poll.Until(ctx, contestTimeout, func(context.Context) error {
		lock, err = take()
		if errors.Is(err, hosts.ErrLockHeld) {
			return poll.NotYet(err)
		}
		return nil
	})
	if ctx.Err() != nil {
		return lock, errors.Join(err, waitErr)
	}
	return lock, err
}
