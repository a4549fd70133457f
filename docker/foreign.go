package docker

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/image"
)

// KeptDir holds, at their own paths, copies of the files that [Engine.Claim] has taken from someone else.
const KeptDir = "/var/lib/slipway/kept"

// parkSeconds is short, because a server that takes longer is only waiting for its clients' watches to end.
const parkSeconds = 10

// Park keeps someone else's container under another name, stopped and unable to start at boot. A missing container is
// not an error.
func (e *Engine) Park(ctx context.Context, name, as string) error {
	current, err := e.Inspect(ctx, name)
	if err == nil && current.Exists && !current.Ours() {
		err = e.renameAnyway(ctx, name, as)
	}
	if err != nil {
		return err
	}
	if parked, err := e.Inspect(ctx, as); err != nil || !parked.Exists {
		return err
	}
	if err := e.setRestart(ctx, as, container.RestartPolicyDisabled); err != nil {
		return err
	}
	return e.stop(ctx, as, parkSeconds)
}

// Unpark undoes [Engine.Park]. The name comes back last, since that is what a later run can see.
func (e *Engine) Unpark(ctx context.Context, name, as string) error {
	if parked, err := e.Inspect(ctx, as); err != nil || !parked.Exists {
		return err
	}
	// Docker may still be stopping it for a run that was killed, and would then ignore the request to start it.
	if err := e.stop(ctx, as, parkSeconds); err != nil {
		return err
	}
	if err := e.setRestart(ctx, as, container.RestartPolicyAlways); err != nil {
		return err
	}
	if err := e.Start(ctx, as); err != nil {
		return err
	}
	if err := e.renameAnyway(ctx, as, name); err != nil {
		return err
	}
	return e.Start(ctx, name)
}

//go:embed scripts/claim.sh
var claimScript string

// Claim lets [Engine.Put] write over files that someone else wrote, and keeps a copy of each file.
func (e *Engine) Claim(ctx context.Context, paths []string) error {
	if err := e.changeFiles(ctx, claimScript, append([]string{Ledger, KeptDir}, paths...)...); err != nil {
		return fmt.Errorf("keep a copy of files: %w", err)
	}
	return nil
}

//go:embed scripts/changed-since-claim.sh
var changedSinceClaimScript string

// ChangedSinceClaim lists the files that differ from their kept copies.
func (e *Engine) ChangedSinceClaim(ctx context.Context) ([]string, error) {
	out, err := e.Script(ctx, changedSinceClaimScript, KeptDir)
	return strings.Fields(out), err
}

//go:embed scripts/give-back.sh
var giveBackScript string

// RestoreClaimed puts back what [Engine.Claim] kept of these files, or of all if none is named. The copies stay.
func (e *Engine) RestoreClaimed(ctx context.Context, files []File) error {
	args := []string{KeptDir}
	for _, f := range files {
		args = append(args, f.Path)
	}
	if err := e.changeFiles(ctx, giveBackScript, args...); err != nil {
		return fmt.Errorf("put files back: %w", err)
	}
	return nil
}

// Peek runs a script that only reads, in any privileged container that has a shell and the host's processes.
// It finds the host's files under $HOST. This is how a host with no helper container is read.
func (e *Engine) Peek(ctx context.Context, through string, to io.Writer, script string, args ...string) error {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	return e.stream(ctx, through, append([]string{"/bin/sh", "-c", "HOST=/proc/1/root\n" + script, "sh"}, args...), nil,
		to)
}

// A LocalImage is what Docker knows about an image on the host. It is zero if the host does not have the image.
type LocalImage struct {
	Size   int64
	Pulled bool // as far as Docker can tell, it was not built or loaded here
}

// LocalImage looks up an image on the host.
func (e *Engine) LocalImage(ctx context.Context, reference string) (found LocalImage, err error) {
	err = callTo(ctx, "inspect the image "+reference, func(ctx context.Context) error {
		image, err := e.api.ImageInspect(ctx, reference)
		found = LocalImage{image.Size, len(image.RepoDigests) > 0}
		if errdefs.IsNotFound(err) || errdefs.IsInvalidArgument(err) {
			return nil
		}
		return err
	})
	return found, err
}

//go:embed scripts/pipe-image.sh
var pipeImageScript string

// PipeImage feeds an image's archive to a command in a container, with the host's own client, so that it does not leave
// the host.
func (e *Engine) PipeImage(ctx context.Context, socket, reference, name string, argv []string) error {
	return e.Feed(ctx, HelperName, ScriptCommand(pipeImageScript, append([]string{socket, reference, name}, argv...)...),
		nil)
}

// WithTag gives an image another name for as long as some work takes.
func (e *Engine) WithTag(ctx context.Context, reference, tag string, work func() error) error {
	if err := e.tag(ctx, reference, tag); err != nil {
		return err
	}
	workErr := work()
	untagErr := callTo(context.WithoutCancel(ctx), "untag the image "+reference, func(ctx context.Context) error {
		_, err := e.api.ImageRemove(ctx, tag, image.RemoveOptions{})
		return err
	})
	return errors.Join(workErr, untagErr)
}

func (e *Engine) tag(ctx context.Context, reference, tag string) error {
	return callTo(ctx, "tag the image "+reference, func(ctx context.Context) error {
		return e.api.ImageTag(ctx, reference, tag)
	})
}
