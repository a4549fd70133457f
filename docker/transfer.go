package docker

import (
	"context"
	_ "embed"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/pkg/stdcopy"
)

const transferTimeout = time.Hour

// CopyOut copies a program from a running container to the host, unless it is there.
func (e *Engine) CopyOut(ctx context.Context, name, path, to string) error {
	status, err := e.Inspect(ctx, name)
	if err == nil {
		const script = `[ -x "$3" ] || ` +
			`{ mkdir -p "${3%/*}"; cp "/proc/$1/root$2" "$3.new"; $flush "$3.new"; mv "$3.new" "$3"; }`
		_, err = e.Script(ctx, script, strconv.Itoa(status.process), path, to)
	}
	if err != nil {
		return fmt.Errorf("copy %s out of the container %s: %w", path, name, err)
	}
	return nil
}

// Logs copies a container's last lines, and with follow continues until ctx ends.
func (e *Engine) Logs(ctx context.Context, name string, tail int, follow bool, to io.Writer) error {
	read := func(ctx context.Context) error {
		stream, err := e.api.ContainerLogs(ctx, name, container.LogsOptions{
			ShowStdout: true, ShowStderr: true, Tail: fmt.Sprint(tail), Follow: follow,
		})
		if err != nil {
			return err
		}
		defer stream.Close()
		_, err = stdcopy.StdCopy(to, to, stream)
		return err
	}
	if follow {
		return read(ctx)
	}
	return call(ctx, "read the log of", name, read)
}

//go:embed scripts/delete.sh
var deleteScript string

// Delete deletes files that Slipway wrote, and removes them from the [Ledger].
func (e *Engine) Delete(ctx context.Context, paths []string) error {
	if err := e.changeFiles(ctx, deleteScript, append([]string{Ledger}, paths...)...); err != nil {
		return fmt.Errorf("delete files: %w", err)
	}
	return nil
}

// StopAndRemove stops a container gracefully, and removes it together with any container that it was replacing.
func (e *Engine) StopAndRemove(ctx context.Context, name string) error {
	if status, err := e.Inspect(ctx, name); err != nil {
		return err
	} else if status.Exists {
		if err := e.Stop(ctx, name); err != nil {
			return err
		}
	}
	if err := e.Remove(ctx, Previous(name)); err != nil {
		return err
	}
	return e.Remove(ctx, name)
}
