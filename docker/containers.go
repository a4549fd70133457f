package docker

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
)

const (
	stopSeconds = 30
	logLines    = 8
)

// call runs one request about a container under a deadline, and names the container in the error.
func call(ctx context.Context, verb, name string, request func(context.Context) error) error {
	return callTo(ctx, verb+" the container "+name, request)
}

// callTo runs one request under a deadline, and starts the error with the request's purpose.
func callTo(ctx context.Context, purpose string, request func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := request(ctx); err != nil {
		return fmt.Errorf("%s: %w", purpose, err)
	}
	return nil
}

func (e *Engine) create(ctx context.Context, s Spec, restart container.RestartPolicyMode) error {
	return call(ctx, "create", s.Name, func(ctx context.Context) error {
		config, host := e.translate(s, restart)
		_, err := e.api.ContainerCreate(ctx, config, host, nil, nil, s.Name)
		return err
	})
}

// Start starts a container, unless it is running.
func (e *Engine) Start(ctx context.Context, name string) error {
	return call(ctx, "start", name, func(ctx context.Context) error {
		return e.api.ContainerStart(ctx, name, container.StartOptions{})
	})
}

// Stop stops a container gracefully.
func (e *Engine) Stop(ctx context.Context, name string) error { return e.stop(ctx, name, stopSeconds) }

func (e *Engine) stop(ctx context.Context, name string, seconds int) error {
	return call(ctx, "stop", name, func(ctx context.Context) error {
		return e.api.ContainerStop(ctx, name, container.StopOptions{Timeout: &seconds})
	})
}

// Restart stops and starts a container, if it is running.
func (e *Engine) Restart(ctx context.Context, name string) error {
	if status, err := e.Inspect(ctx, name); err != nil || !status.Running {
		return err
	}
	return call(ctx, "restart", name, func(ctx context.Context) error {
		return e.api.ContainerRestart(ctx, name, container.StopOptions{Timeout: new(stopSeconds)})
	})
}

func (e *Engine) rename(ctx context.Context, name, to string) error {
	return call(ctx, "rename", name, func(ctx context.Context) error { return e.api.ContainerRename(ctx, name, to) })
}

func (e *Engine) setRestart(ctx context.Context, name string, mode container.RestartPolicyMode) error {
	return call(ctx, "update", name, func(ctx context.Context) error {
		_, err := e.api.ContainerUpdate(ctx, name, container.UpdateConfig{
			RestartPolicy: container.RestartPolicy{Name: mode},
		})
		return err
	})
}

// Signal sends a signal, such as SIGUSR2, to a container's process.
func (e *Engine) Signal(ctx context.Context, name, signal string) error {
	return call(ctx, "signal", name, func(ctx context.Context) error { return e.api.ContainerKill(ctx, name, signal) })
}

// Remove kills a container and deletes it with the volumes that its image declared. A missing container is not an
// error.
func (e *Engine) Remove(ctx context.Context, name string) error {
	return call(ctx, "remove", name, func(ctx context.Context) error {
		err := e.api.ContainerRemove(ctx, name, container.RemoveOptions{Force: true, RemoveVolumes: true})
		if errdefs.IsNotFound(err) {
			return nil
		}
		return err
	})
}

// A Status is the current state of a container.
type Status struct {
	Container
	Exists   bool
	Restarts int
	ExitCode int
	Started  time.Time // by the host's clock; zero if it has never run
	Uptime   time.Duration
	Args     []string
	Mounts   map[string]string // the host's paths, by the container's
	// Spec has the image, the command, the variables, the user and the labels that the container was created with.
	Spec    Spec
	process int
}

// KeepsExiting is true of a container that Docker has had to restart several times, the last time just now.
func (s Status) KeepsExiting() bool { return s.Restarts >= 3 && s.Uptime < 45*time.Second }

// Inspect returns a container's status, which is zero if there is no such container.
func (e *Engine) Inspect(ctx context.Context, name string) (Status, error) {
	var status Status
	err := call(ctx, "inspect", name, func(ctx context.Context) error {
		c, err := e.api.ContainerInspect(ctx, name)
		// Docker also matches a name against the start of ids.
		if errdefs.IsNotFound(err) || err == nil && c.Name != "/"+name {
			return nil
		} else if err != nil {
			return err
		}
		running := c.State.Status == container.StateRunning
		started, _ := time.Parse(time.RFC3339Nano, c.State.StartedAt)
		status = Status{
			Container: Container{name, c.Config.Image, running, c.Config.Labels, c.ID}, Exists: true,
			Restarts: c.RestartCount, ExitCode: c.State.ExitCode,
			Started: started, Uptime: time.Since(started) + e.info.ClockAhead, Args: c.Args,
			Mounts: map[string]string{}, process: c.State.Pid,
		}
		status.Spec = Spec{
			Name: name, Image: c.Config.Image, Command: slices.Concat(c.Config.Entrypoint, c.Config.Cmd),
			Env: c.Config.Env, User: c.Config.User, Labels: c.Config.Labels,
		}
		for _, mount := range c.Mounts {
			status.Mounts[path.Clean(mount.Destination)] = mount.Source
		}
		return nil
	})
	return status, err
}

// LogTail returns the lines of a container's log that are most likely to say why it failed, indented for an error.
func (e *Engine) LogTail(ctx context.Context, name string) string {
	var log strings.Builder
	if err := e.Logs(context.WithoutCancel(ctx), name, 1000, false, &log); err != nil {
		return "  (" + err.Error() + ")"
	}
	return errorLines(log.String())
}

// errorLines returns the last lines of a log. If the program printed its usage or a stack trace, it returns the
// lines before that, because the error is there.
func errorLines(log string) string {
	lines := strings.Split(strings.TrimSpace(log), "\n")
	for i, line := range lines {
		startsTrace := strings.HasPrefix(line, "goroutine ") && strings.HasSuffix(line, "]:")
		if i > 0 && (strings.HasPrefix(line, "Usage:") || startsTrace) {
			lines = lines[:i]
			break
		}
	}
	var kept []string
	for _, line := range lines[max(0, len(lines)-logLines):] {
		line = strings.TrimSpace(line)
		if line != "" {
			kept = append(kept, fmt.Sprintf("  | %.400s", line))
		}
	}
	return strings.Join(kept, "\n")
}

// An ExitError means that a program ran and failed.
type ExitError struct {
	Code   int
	Output string
}

func (e *ExitError) Error() string { return fmt.Sprintf("exit code %d:\n%s", e.Code, e.Output) }

// RunOnce runs a container to its end, and removes it.
func (e *Engine) RunOnce(ctx context.Context, s Spec) error {
	return e.RunWhile(ctx, s, func(ctx context.Context) error { return e.waitForExit(ctx, s.Name) })
}

// RunWhile runs a container for as long as some work takes, and removes it.
func (e *Engine) RunWhile(ctx context.Context, s Spec, work func(context.Context) error) error {
	if err := e.Remove(ctx, s.Name); err != nil {
		return err
	}
	if err := e.create(ctx, s, container.RestartPolicyDisabled); err != nil {
		return err
	}
	err := e.Start(ctx, s.Name)
	if err == nil {
		err = work(ctx)
	}
	if removeErr := e.Remove(context.WithoutCancel(ctx), s.Name); err == nil {
		return removeErr
	}
	return err
}

func (e *Engine) waitForExit(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	exited, failed := e.api.ContainerWait(ctx, name, container.WaitConditionNotRunning)
	select {
	case err := <-failed:
		return fmt.Errorf("wait for the container %s: %w", name, err)
	case exit := <-exited:
		if exit.StatusCode != 0 {
			return &ExitError{int(exit.StatusCode), e.LogTail(ctx, name)}
		}
		return nil
	}
}
