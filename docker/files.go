package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/rand"
	_ "embed"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/container"
)

// Ledger lists, a path a line, every file that was put on the host. It tells Slipway's files apart from other files.
const Ledger = "/opt/slipway/files"

// PreviousSuffix marks the copy of a file that is kept until its new content is known to work.
const PreviousSuffix = ".slipway-previous"

// OriginalSuffix marks the copy of a foreign file as it was before Slipway first wrote to it.
const OriginalSuffix = ".before-slipway"

//go:embed scripts/put.sh
var putScript string

// A File is a file on a host.
type File struct {
	Path     string
	Content  string
	Mode     fs.FileMode
	UID, GID int
	// Foreign is set if the host had a file at this path that is not Slipway's. The file stays out of the [Ledger], so
	// Slipway never deletes it, and its first content is kept under [OriginalSuffix].
	Foreign bool `json:",omitempty"`
}

// String keeps the content, which may be a key, out of logs.
func (f File) String() string { return f.Path }

// Summary is equal for files of equal content, mode and owner.
func (f File) Summary() string {
	return fmt.Sprintf("%s %o:%d:%d", Sum(f.Content), f.Mode, f.UID, f.GID)
}

// Put writes files, each whole or not at all.
func (e *Engine) Put(ctx context.Context, files []File) error {
	return e.put(ctx, files, "", putScript)
}

// Try is [Engine.Put], but keeps what it overwrites until [Engine.Commit] or [Engine.Revert].
func (e *Engine) Try(ctx context.Context, files []File) error {
	return e.put(ctx, files, PreviousSuffix, putScript)
}

func (e *Engine) put(ctx context.Context, files []File, keepAs, script string) error {
	if len(files) == 0 {
		return nil
	}
	// The archive API is not atomic, so it only stages the files, inside the helper.
	stage := "/stage-" + rand.Text()
	args := []string{stage, Ledger, keepAs, foreignPaths(files), OriginalSuffix}
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for i, f := range files {
		header := &tar.Header{Name: stage[1:] + "/" + strconv.Itoa(i), Mode: 0o600, Size: int64(len(f.Content))}
		if err := writer.WriteHeader(header); err != nil {
			return fmt.Errorf("pack %s: %w", f, err)
		}
		if _, err := writer.Write([]byte(f.Content)); err != nil {
			return fmt.Errorf("pack %s: %w", f, err)
		}
		args = append(args, f.Path, fmt.Sprintf("%o", f.Mode), fmt.Sprintf("%d:%d", f.UID, f.GID))
	}
	if err := writer.Close(); err != nil {
		return fmt.Errorf("pack files: %w", err)
	}
	err := call(ctx, "copy files into", HelperName, func(ctx context.Context) error {
		return e.api.CopyToContainer(ctx, HelperName, "/", &archive, container.CopyToContainerOptions{})
	})
	if err != nil {
		return err
	}
	if err := e.changeFiles(ctx, script, args...); err != nil {
		return fmt.Errorf("write files: %w", err)
	}
	return nil
}

// changeFiles runs one such script at a time. A host's steps run side by side, and share files and the [Ledger].
func (e *Engine) changeFiles(ctx context.Context, script string, args ...string) error {
	e.changing.Lock()
	defer e.changing.Unlock()
	_, err := e.Script(ctx, script, args...)
	return err
}

func foreignPaths(files []File) string {
	var paths []string
	for _, f := range files {
		if f.Foreign {
			paths = append(paths, f.Path)
		}
	}
	return strings.Join(paths, "\n")
}

var (
	//go:embed scripts/commit.sh
	commitScript string
	//go:embed scripts/revert.sh
	revertScript string
)

// Commit deletes what [Engine.Try] kept of these files.
func (e *Engine) Commit(ctx context.Context, files []File) error {
	return e.eachKept(ctx, files, commitScript)
}

// Revert puts back what [Engine.Try] kept of these files.
func (e *Engine) Revert(ctx context.Context, files []File) error {
	return e.eachKept(ctx, files, revertScript)
}

func (e *Engine) eachKept(ctx context.Context, files []File, script string) error {
	if len(files) == 0 {
		return nil
	}
	args := []string{PreviousSuffix}
	for _, f := range files {
		args = append(args, f.Path)
	}
	if err := e.changeFiles(ctx, script, args...); err != nil {
		return fmt.Errorf("commit or revert changed files: %w", err)
	}
	return nil
}

//go:embed scripts/own.sh
var ownScript string

// Own creates folders that only an owner (UID:GID) can read, and gives everything in them to that owner. It returns the
// previous owner of the first folder.
func (e *Engine) Own(ctx context.Context, owner string, folders []string) (string, error) {
	// The folder itself goes last, since it is what shows that the rest is done.
	before, err := e.Script(ctx, ownScript, append([]string{owner}, folders...)...)
	if err != nil {
		return "", fmt.Errorf("set the owner of %s: %w", folders[0], err)
	}
	return strings.TrimSpace(before), nil
}
