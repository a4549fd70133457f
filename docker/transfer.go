package docker

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/pkg/stdcopy"
)

const transferTimeout = time.Hour

// CheckRoom returns an error unless a folder, which need not exist, can take so many bytes and leave some free: etcd stops on a full disk.
func (e *Engine) CheckRoom(ctx context.Context, dir string, size int64) error {
	out, err := e.Script(ctx, `dir=$1; until [ -e "$dir" ]; do dir=$(dirname "$dir"); done; stat -f -c '%a %b %S' "$dir/"`, dir)
	var free, all, block int64
	if err == nil {
		_, err = fmt.Sscan(out, &free, &all, &block)
	}
	if err != nil {
		return fmt.Errorf("read the free space of %s: %w", dir, err)
	}
	if needed := size + min(all*block/10, 256<<20); free*block < needed {
		return fmt.Errorf("no space left for %s: %.1f MB are needed, and %.1f MB are free\nmake room on that disk", dir, float64(needed)/1e6, float64(free*block)/1e6)
	}
	return nil
}

// CopyOut copies a program from a running container to the host, unless it is there.
func (e *Engine) CopyOut(ctx context.Context, name, path, to string) error {
	status, err := e.Inspect(ctx, name)
	if err == nil {
		_, err = e.Script(ctx, `[ -x "$3" ] || { mkdir -p "${3%/*}"; cp "/proc/$1/root$2" "$3.new"; sync "$3.new"; mv "$3.new" "$3"; }`,
			strconv.Itoa(status.process), path, to)
	}
	if err != nil {
		return fmt.Errorf("copy %s out of the container %s: %w", path, name, err)
	}
	return nil
}

// Upload streams a large private file to the host. It gets its name only once
// it is whole, and is not in the [Ledger], so it outlives the cluster.
func (e *Engine) Upload(ctx context.Context, path string, content io.Reader) error {
	const (
		receive = `umask 077; mkdir -p "${1%/*}"; cat >"$1.partial" || { rm -f "$1.partial"; exit 1; }`
		keep    = `[ "$(sha256sum <"$1.partial")" = "$2  -" ] || { rm "$1.partial"; echo "it arrived damaged"; exit 1; }
sync "$1.partial"; mv "$1.partial" "$1"`
	)
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	sum := sha256.New()
	err := e.stream(ctx, HelperName, scriptCommand(receive, []string{path}), io.TeeReader(content, sum), io.Discard)
	if err == nil {
		_, err = e.Script(ctx, keep, path, fmt.Sprintf("%x", sum.Sum(nil)))
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}

// Download streams a file from the host.
func (e *Engine) Download(ctx context.Context, path string, to io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	if err := e.stream(ctx, HelperName, scriptCommand(`cat "$1"`, []string{path}), nil, to); err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	return nil
}

// Logs copies a container's last lines, and with follow goes on until ctx ends.
func (e *Engine) Logs(ctx context.Context, name string, tail int, follow bool, to io.Writer) error {
	read := func(ctx context.Context) error {
		stream, err := e.api.ContainerLogs(ctx, name, container.LogsOptions{ShowStdout: true, ShowStderr: true, Tail: fmt.Sprint(tail), Follow: follow})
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

// Delete removes files of ours, and strikes them from the [Ledger].
func (e *Engine) Delete(ctx context.Context, paths []string) error {
	const script = `ledger=$1; shift
for path; do
	rm -f "$path" "$path".slipway-*
	grep -vxF "$path" "$ledger" >"$ledger.new"
	sync "$ledger.new"
	mv "$ledger.new" "$ledger"
done`
	if _, err := e.Script(ctx, script, append([]string{Ledger}, paths...)...); err != nil {
		return fmt.Errorf("delete files: %w", err)
	}
	return nil
}

// Retire stops a container in good order, and removes it with any that it was replacing.
func (e *Engine) Retire(ctx context.Context, name string) error {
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
