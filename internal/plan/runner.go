package plan

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// A Watcher is told how a run goes. Its methods are called from many goroutines.
type Watcher interface {
	Stage(name string, steps int)
	// Step is called when a step starts. It returns the step's progress callback, and a function to call at its end.
	Step(d Description) (Report, func(error))
}

// failureGrace is how long running steps may continue after a step has failed. Steps often fail for the same reason,
// and their errors are best listed together. But a step that waits for the failed step would wait in vain.
const failureGrace = 3 * time.Second

var errOtherFailed = errors.New("another step failed")

// A Runner runs stages.
type Runner struct {
	Env     *Env
	Watcher Watcher
	Pool    int // how many hosts are worked on at once, at the most
	// Interrupted, once closed, keeps further steps from starting.
	Interrupted <-chan struct{}
}

// ErrInterrupted is a run that stopped between steps because it was asked to.
var ErrInterrupted = errors.New("interrupted; run the same command again to continue")

// Run stops at the first stage in which a step fails.
func (r Runner) Run(ctx context.Context, stages []Stage) error {
	for _, stage := range stages {
		if err := r.runStage(ctx, stage); err != nil {
			return err
		}
	}
	return nil
}

func (r Runner) runStage(ctx context.Context, stage Stage) error {
	r.Watcher.Stage(stage.Name, len(stage.Steps))
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	failed := make(chan struct{})
	fail := sync.OnceFunc(func() {
		close(failed)
		if !stage.Independent {
			time.AfterFunc(failureGrace, func() { cancel(errOtherFailed) })
		}
	})
	limit := r.Pool
	if stage.Together {
		limit = len(stage.Steps)
	} else if stage.Parallel > 0 {
		limit = min(limit, stage.Parallel)
	}
	slots := make(chan struct{}, limit)
	errs := make([]error, len(stage.Steps))
	var stopped error
	var running sync.WaitGroup
	for _, group := range groups(stage) {
		slots <- struct{}{}
		stopped = r.reasonToStop(ctx)
		if stopped != nil || closed(failed) {
			break
		}
		running.Go(func() {
			defer func() { <-slots }()
			var host sync.WaitGroup
			for _, i := range group {
				host.Go(func() {
					errs[i] = r.runStep(ctx, stage.Steps[i])
					if errs[i] != nil {
						fail()
					}
				})
			}
			host.Wait()
		})
	}
	running.Wait()
	if !errors.Is(stopped, errOtherFailed) {
		errs = append(errs, stopped)
	}
	return errors.Join(errs...)
}

func (r Runner) reasonToStop(ctx context.Context) error {
	if closed(r.Interrupted) {
		return ErrInterrupted
	}
	if r.Env != nil && ctx.Err() == nil {
		return r.Env.Fence.Check()
	}
	return context.Cause(ctx)
}

func (r Runner) runStep(ctx context.Context, s Step) error {
	d := s.Describe()
	report, finish := r.Watcher.Step(d)
	if d.Interruptible {
		var cancel context.CancelCauseFunc
		ctx, cancel = context.WithCancelCause(ctx)
		defer cancel(nil)
		go func(done <-chan struct{}) {
			select {
			case <-r.Interrupted:
				cancel(ErrInterrupted)
			case <-done:
			}
		}(ctx.Done())
	}
	err := s.Run(ctx, r.Env, report)
	cause := context.Cause(ctx)
	switch {
	case err == nil:
		finish(nil)
		return nil
	case errors.Is(cause, errOtherFailed):
		finish(context.Canceled)
		return nil
	case cause != nil && !errors.Is(err, cause):
		err = fmt.Errorf("%w (%w)", cause, err)
	}
	finish(err)
	return &Failure{d.Host, d.String(), err}
}

// groups returns the indexes of the steps that start together: one group for each host, in order of first appearance.
func groups(stage Stage) [][]int {
	var groups [][]int
	groupOf := map[string]int{}
	for i, s := range stage.Steps {
		host := s.Describe().Host
		if _, seen := groupOf[host]; !seen || stage.InOrder {
			groupOf[host] = len(groups)
			groups = append(groups, nil)
		}
		groups[groupOf[host]] = append(groups[groupOf[host]], i)
	}
	return groups
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
