package docker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/distribution/reference"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/registry"
)

// pullSilence is how long a pull may report nothing. A pull as a whole takes as long as the link needs.
const pullSilence = 10 * time.Minute

// An Image is a reference, with the login for its registry.
type Image struct {
	Reference      string
	User, Password string
	Mirrors        []Image // the same image by other names, to try first
}

func (i Image) String() string { return i.Reference }

func (i Image) auth() string {
	if i.User == "" {
		return ""
	}
	// strings always encode
	encoded, _ := registry.EncodeAuthConfig(registry.AuthConfig{Username: i.User, Password: i.Password})
	return encoded
}

// An ImageSet is the images that a host has.
type ImageSet map[string]bool

// Has reports whether the set holds a reference, however it is spelled.
func (s ImageSet) Has(ref string) bool { return s[FullName(ref)] }

// Add puts a reference in the set.
func (s ImageSet) Add(ref string) { s[FullName(ref)] = true }

// FullName spells a reference as containerd stores it.
func FullName(ref string) string {
	if named, err := reference.ParseDockerRef(ref); err == nil {
		return named.String()
	}
	return ref
}

// Images lists the host's images.
func (e *Engine) Images(ctx context.Context) (ImageSet, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	list, err := e.api.ImageList(ctx, image.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list images: %w", err)
	}
	set := ImageSet{}
	for _, summary := range list {
		for _, ref := range append(summary.RepoTags, summary.RepoDigests...) {
			set.Add(ref)
		}
	}
	return set, nil
}

// Lookup asks an image's registry for it, from the host, without pulling it.
func (e *Engine) Lookup(ctx context.Context, im Image) error {
	if slices.ContainsFunc(im.Mirrors, func(mirror Image) bool { return e.Lookup(ctx, mirror) == nil }) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	_, err := e.api.DistributionInspect(ctx, im.Reference, im.auth())
	return imageError(err)
}

type pullMessage struct {
	ID, Status, Error string
	ProgressDetail    struct{ Current, Total int64 }
}

// Pull fetches an image. It reports the bytes downloaded, and the total known so far.
func (e *Engine) Pull(ctx context.Context, im Image, progress func(done, total int64)) error {
	// Docker itself has mirrors only for its Hub, and cannot give a digest another name.
	var errs []error
	for _, mirror := range im.Mirrors {
		if strings.Contains(im.Reference, "@") {
			break
		}
		err := e.pull(ctx, mirror, progress)
		if err == nil {
			return e.tag(ctx, mirror.Reference, im.Reference)
		}
		errs = append(errs, fmt.Errorf("as %s: %w", mirror, err))
	}
	if err := e.pull(ctx, im, progress); err != nil {
		return errors.Join(append(errs, err)...)
	}
	return nil
}

func (e *Engine) pull(ctx context.Context, im Image, progress func(done, total int64)) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(pullSilence, func() { cancel(fmt.Errorf("no progress for %s", pullSilence)) })
	defer silence.Stop()
	stream, err := e.api.ImagePull(ctx, im.Reference, image.PullOptions{RegistryAuth: im.auth()})
	if err != nil {
		return imageError(err)
	}
	defer stream.Close()
	var done, total int64
	layers := map[string]struct{ Current, Total int64 }{}
	for decoder := json.NewDecoder(stream); ; silence.Reset(pullSilence) {
		var m pullMessage
		switch err := decoder.Decode(&m); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return imageError(errors.Join(err, context.Cause(ctx)))
		case m.Error != "":
			return imageError(errors.New(m.Error))
		case m.Status == "Downloading":
			done += m.ProgressDetail.Current - layers[m.ID].Current
			total += m.ProgressDetail.Total - layers[m.ID].Total
			layers[m.ID] = m.ProgressDetail
			progress(done, total)
		}
	}
}

// RemoveImage deletes an image, unless a container uses it or it is gone already.
func (e *Engine) RemoveImage(ctx context.Context, reference string) error {
	return callTo(ctx, "remove the image "+reference, func(ctx context.Context) error {
		_, err := e.api.ImageRemove(ctx, reference, image.RemoveOptions{PruneChildren: true})
		if errdefs.IsConflict(err) || errdefs.IsNotFound(err) {
			return nil
		}
		return err
	})
}
