// Package poll waits for something by probing it, under a deadline.
package poll

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const quickest, slowest = 50 * time.Millisecond, 2 * time.Second

type notYet struct{ error }

func (n notYet) Unwrap() error { return n.error }

// NotYet marks an error as one that may pass. Any other ends the wait.
func NotYet(err error) error {
	if err == nil {
		return nil
	}
	return notYet{err}
}

// Until probes until it succeeds, fails for good, or the limit is up.
func Until(ctx context.Context, limit time.Duration, probe func(context.Context) error) error {
	began := time.Now()
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var reason error
	for {
		err := probe(limited)
		if _, passing := errors.AsType[notYet](err); err == nil || !passing && limited.Err() == nil {
			return err
		}
		// A probe that the deadline cut short says less than the one before it.
		if limited.Err() == nil || reason == nil {
			reason = err
		}
		// The longer the wait has been, the less a late answer matters.
		select {
		case <-time.After(min(slowest, quickest+time.Since(began)/40)):
		case <-limited.Done():
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			// Not wrapped, or an outer wait would take it for passing.
			return fmt.Errorf("timed out after %s: %s", limit, reason.Error())
		}
	}
}

// WhileAdvancing is [Until] for work that grows with the cluster. The limit counts from when the probe last reached a new high.
func WhileAdvancing(ctx context.Context, limit time.Duration, probe func(ctx context.Context, reached func(int)) error) error {
	high, since := 0, time.Now()
	for {
		from, passing := since, false
		err := Until(ctx, (limit - time.Since(since)).Round(time.Second), func(ctx context.Context) error {
			err := probe(ctx, func(n int) {
				if n > high {
					high, since = n, time.Now()
				}
			})
			_, passing = errors.AsType[notYet](err)
			return err
		})
		if err == nil || !passing || since.Equal(from) || ctx.Err() != nil {
			return err
		}
	}
}
