package site

import (
	"context"
	"slices"
	"strings"
	"time"
)

// allFailedError has the error of each attempt.
type allFailedError []error

func (all allFailedError) Unwrap() []error { return all }

func (all allFailedError) Error() string {
	var texts []string
	for _, err := range all {
		if !slices.Contains(texts, err.Error()) {
			texts = append(texts, err.Error())
		}
	}
	return strings.Join(texts, "\n")
}

// firstOf returns the result of the attempt that succeeds first, and cancels the others. Each attempt begins when the
// attempt before it has failed, or has had its head start. A result that comes too late goes to discard.
func firstOf[T any](
	ctx context.Context, headStart time.Duration, discard func(T), attempts ...func(context.Context) (T, error),
) (T, error) {
	type result struct {
		value T
		err   error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results, returned := make(chan result), make(chan struct{})
	defer close(returned)
	run := func(attempt func(context.Context) (T, error)) {
		value, err := attempt(ctx)
		select {
		case results <- result{value, err}:
		case <-returned:
			if err == nil {
				discard(value)
			}
		}
	}
	var failures allFailedError
	for begun := 0; len(failures) < len(attempts); {
		var nextIsDue <-chan time.Time
		if begun < len(attempts) {
			go run(attempts[begun])
			begun++
			nextIsDue = time.After(headStart)
		}
		select {
		case <-nextIsDue:
		case r := <-results:
			if r.err == nil {
				return r.value, nil
			}
			failures = append(failures, r.err)
		}
	}
	var none T
	return none, failures
}
