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

// NotYet marks an error as temporary. Any other error ends the wait.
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
		_, temporary := errors.AsType[notYet](err)
		failed := !temporary && limited.Err() == nil
		if err == nil || failed {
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
			// Not wrapped, or an outer wait would treat the error as temporary.
			return fmt.Errorf("timed out after %s: %s", limit, reason.Error())
		}
	}
}

// WhileAdvancing is [Until] for work that grows with the cluster.
// The limit counts from the last time that the probe reported progress.
func WhileAdvancing(
	ctx context.Context, limit time.Duration, probe func(ctx context.Context, reached func(int)) error,
) error {
	high, since := 0, time.Now()
	for {
		from, temporary := since, false
		err := Until(ctx, (limit - time.Since(since)).Round(time.Second), func(ctx context.Context) error {
			err := probe(ctx, func(n int) {
				if n > high {
					high, since = n, time.Now()
				}
			})
			_, temporary = errors.AsType[notYet](err)
			return err
		})
		advanced := temporary && !since.Equal(from)
		if !advanced || ctx.Err() != nil {
			return err
		}
	}
}
