package step

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/services"
)

// CheckImage asks a registry for an image that only pods will pull, so that a missing one is found before any change.
type CheckImage struct {
	Host  string
	Image docker.Image
}

// Describe implements [Step].
func (s CheckImage) Describe() Description {
	return Description{Host: s.Host, Action: "check", Subject: "image " + s.Image.Reference}
}

// Run implements [Step].
func (s CheckImage) Run(ctx context.Context, env *Env, _ Report) error {
	return ImageCure(env.Hosts[s.Host].Docker.Lookup(ctx, s.Image))
}

// ImageCure adds what to do to the error of a pull.
func ImageCure(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, docker.ErrNoImage):
		return fmt.Errorf("%w\ncorrect kubernetes_version, system_images or the login in private_registries, or push the image there", err)
	}
	return fmt.Errorf("%w\ncheck that the host can reach and trusts that registry, name another in private_registries or system_images, or bring the image with --images", err)
}

// Pull fetches an image into a host's Docker.
type Pull struct {
	Host  string
	Image docker.Image
	// Archived is set if the run's image archive has it.
	Archived bool
}

// Describe implements [Step].
func (s Pull) Describe() Description {
	if s.Archived {
		return Description{Host: s.Host, Action: "load", Subject: s.Image.Reference}
	}
	return Description{Host: s.Host, Action: "pull", Subject: s.Image.Reference}
}

// Run implements [Step].
func (s Pull) Run(ctx context.Context, env *Env, report Report) error {
	engine := env.Hosts[s.Host].Docker
	if !s.Archived {
		return ImageCure(engine.Pull(ctx, s.Image, func(done, total int64) { report(done, total, "") }))
	}
	if strings.Contains(s.Image.Reference, "@") {
		return errors.New("from an archive, Docker takes images only by tag: leave the digest out")
	}
	return pipe(func(to io.Writer) error {
		return env.Archive.Extract(s.Image.Reference, engine.Info().Architecture, to)
	},
		func(from io.Reader) error { return engine.Load(ctx, from) })
}

func pipe(write func(io.Writer) error, read func(io.Reader) error) error {
	reader, writer := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := write(writer)
		writer.CloseWithError(err)
		written <- err
	}()
	err := read(reader)
	_ = reader.Close()
	if writeErr := <-written; !errors.Is(writeErr, io.ErrClosedPipe) {
		return errors.Join(writeErr, err)
	}
	return err
}

// The first label keeps the kubelet from collecting an image, and the second says that Slipway set it.
const pinnedLabel, ourLabel = "io.cri-containerd.pinned", "slipway.pinned"

// Pinned lists the images that Slipway has put into a host's containerd.
func (env *Env) Pinned(ctx context.Context, host string) ([]string, error) {
	return env.imagesLabelled(ctx, host, ourLabel)
}

func (env *Env) imagesLabelled(ctx context.Context, host, label string) ([]string, error) {
	out, err := env.Hosts[host].Docker.Exec(ctx, services.Containerd, []string{"ctr", "images", "ls", "-q", `labels."` + label + `"==true`}, "")
	return strings.Fields(out), err
}

// Import puts an image into a host's containerd, safe from the kubelet's image collection: from the archive, or else by way of Docker.
type Import Pull

// Describe implements [Step].
func (s Import) Describe() Description {
	return Description{Host: s.Host, Action: "load", Subject: s.Image.Reference + " for pods"}
}

// Run implements [Step].
func (s Import) Run(ctx context.Context, env *Env, report Report) (err error) {
	engine, name := env.Hosts[s.Host].Docker, docker.FullName(s.Image.Reference)
	load := func(from io.Reader) error {
		return engine.Feed(ctx, services.Containerd, []string{"ctr", "images", "import", "-"}, from)
	}
	if s.Archived {
		err = pipe(func(to io.Writer) error {
			return env.Archive.Extract(s.Image.Reference, engine.Info().Architecture, to)
		}, load)
	} else if err = Pull(s).Run(ctx, env, report); err == nil {
		err = byTag(ctx, engine, name, func(tag string) error {
			return pipe(func(to io.Writer) error { return engine.Save(ctx, tag, to) }, load)
		})
	}
	if err != nil {
		return err
	}
	return ctrImages(ctx, engine, "label", name, pinnedLabel+"=pinned", ourLabel+"=true")
}

// Unpin leaves an image that is no longer needed to the kubelet's image collection.
type Unpin struct{ Host, Image string }

// Describe implements [Step].
func (s Unpin) Describe() Description {
	return Description{Host: s.Host, Action: "unpin", Subject: s.Image}
}

// Run implements [Step].
func (s Unpin) Run(ctx context.Context, env *Env, _ Report) error {
	_, err := env.Hosts[s.Host].Docker.Exec(ctx, services.Containerd, []string{"ctr", "images", "label", s.Image, pinnedLabel + "=", ourLabel + "="}, "")
	return err
}

// TrustRegistries gives a host registries' CAs, and takes away those that the file has dropped.
type TrustRegistries struct {
	Host    string
	CAs     map[string]string // by registry
	Dropped []string          // files
}

// Describe implements [Step].
func (s TrustRegistries) Describe() Description {
	return Description{Host: s.Host, Action: "update", Subject: "the registries' CAs", Reason: Few(append(slices.Sorted(maps.Keys(s.CAs)), s.Dropped...))}
}

// Run implements [Step].
func (s TrustRegistries) Run(ctx context.Context, env *Env, _ Report) (err error) {
	engine := env.Hosts[s.Host].Docker
	for registry, ca := range s.CAs {
		if err := engine.TrustRegistry(ctx, registry, ca); err != nil {
			return err
		}
	}
	if s.Dropped != nil {
		_, err = engine.Script(ctx, `for file; do rm -f "$file"; rmdir "${file%/*}" 2>/dev/null || true; done`, s.Dropped...)
	}
	return err
}
