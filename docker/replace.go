package docker

import (
	"context"
	"errors"
	"fmt"

	"github.com/docker/docker/api/types/container"
)

// Previous is the name under which a container waits until its replacement is healthy.
func Previous(name string) string { return name + "-previous" }

// A Replacement is a container that replaces the existing container of the same name, if there is one.
type Replacement struct {
	Spec Spec
	// Prepare, if set, is called while neither container runs.
	Prepare func(context.Context) error
	// Gate returns once the container of that name is healthy.
	Gate func(context.Context) error
	// OneWay keeps a new container that has started, even if it fails: the old container may not be able to read what
	// the new container wrote.
	OneWay bool
	// Undo, if set, is called before the old container is started again.
	Undo func(context.Context) error
}

// ErrNoWayBack is in the error of a one-way replacement whose new container may have run.
var ErrNoWayBack = errors.New("the old container is not put back")

// Replace starts the new container, and deletes the old container only after the gate has passed. Otherwise the old
// container is started again. If there is no old container, a new container that fails is kept for its log. Replace can
// be called again after an interruption at any point.
func (e *Engine) Replace(ctx context.Context, r Replacement) error {
	name := r.Spec.Name
	var leftOver Status
	if r.OneWay {
		var err error
		leftOver, err = e.Inspect(ctx, Previous(name))
		if err != nil {
			return err
		}
	}
	hasOld, err := e.SetAside(ctx, name)
	if err == nil && r.Prepare != nil {
		err = r.Prepare(ctx)
	}
	if err == nil {
		err = e.create(ctx, r.Spec, container.RestartPolicyAlways)
	}
	if err == nil {
		err = e.Start(ctx, name)
	}
	if err == nil {
		err = r.Gate(ctx)
	}
	switch {
	case !hasOld:
		return err
	case err == nil:
		return e.Remove(ctx, Previous(name))
	case r.OneWay && (leftOver.Exists || e.mayHaveRun(context.WithoutCancel(ctx), name)):
		return fmt.Errorf("%w\n%w", err, ErrNoWayBack)
	}
	// An interrupted run must not leave the host with neither container.
	if undoErr := e.putBack(context.WithoutCancel(ctx), r); undoErr != nil {
		return errors.Join(err, fmt.Errorf("and the old container could not be put back: %w", undoErr))
	}
	return fmt.Errorf("%w\nthe old container was put back", err)
}

// mayHaveRun is false only if Docker says that the container does not exist, or has never started.
func (e *Engine) mayHaveRun(ctx context.Context, name string) bool {
	status, err := e.Inspect(ctx, name)
	return err != nil || !status.Started.IsZero()
}

// SetAside frees the name, and reports whether an old container now waits, stopped, under its previous name.
func (e *Engine) SetAside(ctx context.Context, name string) (bool, error) {
	previous, err := e.Inspect(ctx, Previous(name))
	if err != nil {
		return false, err
	}
	current, err := e.Inspect(ctx, name)
	switch {
	case err != nil:
		return false, err
	case previous.Exists && current.Exists:
		// A run was interrupted, so the container with the name never passed its gate.
		if err := errors.Join(e.Stop(ctx, name), e.Remove(ctx, name)); err != nil {
			return false, err
		}
	case current.Exists:
		// Renaming comes first, since that is what a later run can see.
		if err := e.renameAnyway(ctx, name, Previous(name)); err != nil {
			return false, err
		}
	case !previous.Exists:
		return false, nil
	}
	// Otherwise a reboot would start both containers.
	if err := e.setRestart(ctx, Previous(name), container.RestartPolicyDisabled); err != nil {
		return true, err
	}
	return true, e.Stop(ctx, Previous(name))
}

func (e *Engine) putBack(ctx context.Context, r Replacement) error {
	name := r.Spec.Name
	if err := e.Remove(ctx, name); err != nil {
		return err
	}
	if r.Undo != nil {
		if err := r.Undo(ctx); err != nil {
			return err
		}
	}
	if err := e.setRestart(ctx, Previous(name), container.RestartPolicyAlways); err != nil {
		return err
	}
	if err := e.rename(ctx, Previous(name), name); err != nil {
		return err
	}
	return e.Start(ctx, name)
}

// renameAnyway stops the container if it must: Docker cannot rename a container that is between two restarts.
func (e *Engine) renameAnyway(ctx context.Context, name, to string) error {
	if e.rename(ctx, name, to) == nil {
		return nil
	}
	if err := e.Stop(ctx, name); err != nil {
		return err
	}
	return e.rename(ctx, name, to)
}
