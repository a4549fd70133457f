package plan

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

type standIn struct {
	host string
	run  func(context.Context) error
}

func (s standIn) Describe() Description {
	return Description{Host: s.host, Action: "do", Subject: "it"}
}

func (s standIn) Run(ctx context.Context, _ *Env, _ Report) error { return s.run(ctx) }

type unwatched struct{}

func (unwatched) Stage(string, int) {}

func (unwatched) Step(Description) (Report, func(error)) { return nil, func(error) {} }

func TestAllFailuresAreListedAndTheRestIsStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		err := Runner{Watcher: unwatched{}, Pool: 10}.Run(t.Context(), []Stage{
			{Steps: []Step{
				standIn{"c", func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }},
				standIn{"a", func(context.Context) error { <-time.After(time.Second); return errors.New("first") }},
				standIn{"b", func(context.Context) error { <-time.After(2 * time.Second); return errors.New("second") }},
			}},
			{Steps: []Step{standIn{"a", func(context.Context) error { t.Error("a later stage ran"); return nil }}}},
		})
		if err == nil || err.Error() != "a: do it: first\nb: do it: second" {
			t.Errorf("got %v", err)
		}
	})
}

func TestARollIsBoundedAndStopsAtItsFirstFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var running, ran atomic.Int32
		var steps []Step
		for _, host := range strings.Fields("a b c d") {
			steps = append(steps, standIn{host, func(context.Context) error {
				defer running.Add(-1)
				if running.Add(1) > 1 {
					t.Error("two at once")
				}
				if <-time.After(time.Second); ran.Add(1) == 2 {
					return errors.New("bad")
				}
				return nil
			}})
		}
		err := Runner{Watcher: unwatched{}, Pool: 10}.Run(t.Context(), []Stage{{Parallel: 1, Steps: steps}})
		if err == nil || ran.Load() != 2 {
			t.Errorf("%d ran, with %v", ran.Load(), err)
		}
	})
}

func TestAnInterruptLetsTheRunningStepFinish(t *testing.T) {
	interrupt := make(chan struct{})
	err := Runner{Watcher: unwatched{}, Pool: 1, Interrupted: interrupt}.Run(t.Context(), []Stage{{Steps: []Step{
		standIn{"a", func(ctx context.Context) error { close(interrupt); return ctx.Err() }},
		standIn{"b", func(context.Context) error { t.Error("a step started after the interrupt"); return nil }},
	}}})
	if err == nil || err.Error() != ErrInterrupted.Error() {
		t.Errorf("got %v", err)
	}
}

func TestAQuorumFormsInAPoolOfOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var started sync.WaitGroup
		started.Add(3)
		member := func(context.Context) error { started.Done(); started.Wait(); return nil }
		stage := Stage{Together: true, Steps: []Step{standIn{"a", member}, standIn{"b", member}, standIn{"c", member}}}
		if err := (Runner{Watcher: unwatched{}, Pool: 1}).Run(t.Context(), []Stage{stage}); err != nil {
			t.Error(err)
		}
	})
}
