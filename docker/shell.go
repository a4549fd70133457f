package docker

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"io"
	"strings"
)

// A Shell runs a script with BusyBox's tools, beside the files of a host or of a pod. The script
// is fixed text: whatever varies goes in args, and no secret does.
type Shell func(ctx context.Context, script string, args []string, stdin io.Reader, stdout io.Writer) error

// Script runs a script, and returns what it printed.
func (sh Shell) Script(ctx context.Context, script string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var out strings.Builder
	err := sh(ctx, script, args, nil, &out)
	return out.String(), err
}

// CheckRoom returns an error unless a folder, which need not exist, has room for size bytes and some free space
// besides: etcd stops on a full disk.
func (sh Shell) CheckRoom(ctx context.Context, dir string, size int64) error {
	const script = `dir=$1; until [ -e "$dir" ]; do dir=$(dirname "$dir"); done; stat -f -c '%a %b %S' "$dir/"`
	out, err := sh.Script(ctx, script, dir)
	var free, all, block int64
	if err == nil {
		_, err = fmt.Sscan(out, &free, &all, &block)
	}
	if err != nil {
		return fmt.Errorf("read the free space of %s: %w", dir, err)
	}
	if needed := size + min(all*block/10, 256<<20); free*block < needed {
		return fmt.Errorf("no space left for %s: %.1f MB are needed, and %.1f MB are free\nmake room on that disk", dir,
			float64(needed)/1e6, float64(free*block)/1e6)
	}
	return nil
}

//go:embed scripts/keep-upload.sh
var keepUploadScript string

// Upload streams a large private file to the host. It gets its name only once
// it is whole, and is not in the [Ledger], so it outlives the cluster.
func (sh Shell) Upload(ctx context.Context, path string, content io.Reader) error {
	const receive = `umask 077; mkdir -p "${1%/*}"; cat >"$1.partial" || { rm -f "$1.partial"; exit 1; }`
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	sum := sha256.New()
	err := sh(ctx, receive, []string{path}, io.TeeReader(content, sum), io.Discard)
	if err == nil {
		_, err = sh.Script(ctx, keepUploadScript, path, fmt.Sprintf("%x", sum.Sum(nil)))
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}

// Download streams a file from the host.
func (sh Shell) Download(ctx context.Context, path string, to io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	if err := sh(ctx, `cat "$1"`, []string{path}, nil, to); err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	return nil
}
