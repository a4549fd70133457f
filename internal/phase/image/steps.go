package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/services"
)

// Ctr runs `ctr images` beside a host's containerd.
func Ctr(ctx context.Context, engine *docker.Engine, args ...string) error {
	_, err := engine.Exec(ctx, services.Containerd, append([]string{"ctr", "images"}, args...), "")
	return err
}

// ByTag moves an image from Docker to containerd under a tag, since an archive has no place for a digest as a name.
func ByTag(ctx context.Context, engine *docker.Engine, name string, move func(tag string) error) error {
	if !strings.Contains(name, "@") {
		return move(name)
	}
	standIn := "localhost/slipway-copy:" + docker.Sum(name)[:16]
	if err := engine.WithTag(ctx, name, standIn, func() error { return move(standIn) }); err != nil {
		return err
	}
	return errors.Join(Ctr(ctx, engine, "tag", "--force", standIn, name), Ctr(ctx, engine, "rm", standIn))
}

// Check asks a registry for an image that only pods will pull, so that a missing image is found before any change.
type Check struct {
	Host  string
	Image docker.Image
}

// Describe implements [plan.Step].
func (s Check) Describe() plan.Description {
	return plan.Description{Host: s.Host, Action: "check", Subject: "image " + s.Image.Reference}
}

// Run implements [plan.Step].
func (s Check) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	lookup := func(func(done, total int64)) error { return env.Hosts[s.Host].Docker.Lookup(ctx, s.Image) }
	return withHint(retry(ctx, report, lookup))
}

// withHint adds what to do to the error of a pull.
func withHint(err error) error {
	switch {
	case err == nil, errors.Is(err, plan.ErrInterrupted):
		return err
	case errors.Is(err, docker.ErrRateLimit):
		return fmt.Errorf("%w\n%s", err, docker.RateLimitFix)
	case errors.Is(err, docker.ErrNoImage):
		return fmt.Errorf("%w\ncorrect kubernetes_version, system_images or the login in private_registries, "+
			"or push the image to that registry", err)
	}
	return fmt.Errorf("%w\ncheck that the host can reach and trusts that registry, "+
		"name another registry in private_registries or system_images, or bring the image with --images", err)
}

// Pull fetches an image into a host's Docker.
type Pull struct {
	Host  string
	Image docker.Image
	// Archived is set if the run's image archive has it.
	Archived bool
}

// Describe implements [plan.Step].
func (s Pull) Describe() plan.Description {
	if s.Archived {
		return plan.Description{Host: s.Host, Action: "load", Subject: s.Image.Reference, Interruptible: true}
	}
	return plan.Description{Host: s.Host, Action: "pull", Subject: s.Image.Reference, Interruptible: true}
}

// Run implements [plan.Step].
func (s Pull) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	engine := env.Hosts[s.Host].Docker
	if !s.Archived {
		pull := func(progress func(done, total int64)) error { return engine.Pull(ctx, s.Image, progress) }
		return withHint(retry(ctx, report, pull))
	}
	if strings.Contains(s.Image.Reference, "@") {
		return errors.New("an archive is loaded into Docker by tag only: remove the digest from the image's name")
	}
	return Pipe(s.extract(env), func(from io.Reader) error { return engine.Load(ctx, from) })
}

// extract returns a function that writes the image from the run's archive, for the host's architecture.
func (s Pull) extract(env *plan.Env) func(io.Writer) error {
	architecture := env.Hosts[s.Host].Docker.Info().Architecture
	return func(to io.Writer) error { return env.Archive.Extract(s.Image.Reference, architecture, to) }
}

// Pipe runs a writer and a reader at once, and gives the reader what the writer writes.
func Pipe(write func(io.Writer) error, read func(io.Reader) error) error {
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

const (
	// PinnedLabel keeps the kubelet from collecting an image.
	PinnedLabel = "io.cri-containerd.pinned"
	// ourLabel says that Slipway has pinned the image.
	ourLabel = "slipway.pinned"
)

// Pinned lists the images that Slipway has put into a host's containerd.
func Pinned(ctx context.Context, env *plan.Env, host string) ([]string, error) {
	return Labelled(ctx, env, host, ourLabel)
}

// Labelled lists the images in a host's containerd that have a label.
func Labelled(ctx context.Context, env *plan.Env, host, label string) ([]string, error) {
	command := []string{"ctr", "images", "ls", "-q", `labels."` + label + `"==true`}
	out, err := env.Hosts[host].Docker.Exec(ctx, services.Containerd, command, "")
	return strings.Fields(out), err
}

// Import puts an image into a host's containerd, and pins it against the kubelet's garbage collection.
// The image comes from the archive, or else Docker pulls it first.
type Import Pull

// Describe implements [plan.Step].
func (s Import) Describe() plan.Description {
	return plan.Description{Host: s.Host, Action: "load", Subject: s.Image.Reference + " for pods", Interruptible: true}
}

// Run implements [plan.Step].
func (s Import) Run(ctx context.Context, env *plan.Env, report plan.Report) (err error) {
	engine, name := env.Hosts[s.Host].Docker, docker.FullName(s.Image.Reference)
	load := func(from io.Reader) error {
		return engine.Feed(ctx, services.Containerd, []string{"ctr", "images", "import", "-"}, from)
	}
	if s.Archived {
		err = Pipe(Pull(s).extract(env), load)
	} else {
		if err := Pull(s).Run(ctx, env, report); err != nil {
			return err
		}
		err = ByTag(ctx, engine, name, func(tag string) error {
			return Pipe(func(to io.Writer) error { return engine.Save(ctx, tag, to) }, load)
		})
	}
	if err != nil {
		return err
	}
	return pin(ctx, engine, name)
}

func pin(ctx context.Context, engine *docker.Engine, name string) error {
	return Ctr(ctx, engine, "label", name, PinnedLabel+"=pinned", ourLabel+"=true")
}

// ImportOnHost is [Import] for a host with a slow link, over which the image is not sent to the workstation and back.
type ImportOnHost struct {
	Pull
	DockerSocket string
	Keep         bool // Docker had the image before, and keeps it
}

// Describe implements [plan.Step].
func (s ImportOnHost) Describe() plan.Description { return Import(s.Pull).Describe() }

// Run implements [plan.Step].
func (s ImportOnHost) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	if err := s.Pull.Run(ctx, env, report); err != nil {
		return err
	}
	engine, name := env.Hosts[s.Host].Docker, docker.FullName(s.Image.Reference)
	err := ByTag(ctx, engine, name, func(tag string) error {
		return engine.FeedImage(ctx, s.DockerSocket, tag, services.Containerd, []string{"ctr", "images", "import", "-"})
	})
	if err != nil {
		return err
	}
	if err := pin(ctx, engine, name); err != nil || s.Keep {
		return err
	}
	return engine.RemoveImage(ctx, name)
}

// Unpin leaves an image that is no longer needed to the kubelet's image collection.
type Unpin struct{ Host, Image string }

// Describe implements [plan.Step].
func (s Unpin) Describe() plan.Description {
	return plan.Description{Host: s.Host, Action: "unpin", Subject: s.Image}
}

// Run implements [plan.Step].
func (s Unpin) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	return Ctr(ctx, env.Hosts[s.Host].Docker, "label", s.Image, PinnedLabel+"=", ourLabel+"=")
}

// TrustRegistries gives a host registries' CAs, and removes the CAs that cluster.yml no longer has.
type TrustRegistries struct {
	Host   string
	CAs    map[string]string // by registry
	Unused []string          // the files of the CAs to remove
}

// Describe implements [plan.Step].
func (s TrustRegistries) Describe() plan.Description {
	return plan.Description{
		Host: s.Host, Action: "update", Subject: "the registries' CAs", Effect: plan.Change,
		Reason: plan.ShortList(append(slices.Sorted(maps.Keys(s.CAs)), s.Unused...)),
	}
}

// Run implements [plan.Step].
func (s TrustRegistries) Run(ctx context.Context, env *plan.Env, _ plan.Report) (err error) {
	engine := env.Hosts[s.Host].Docker
	for registry, ca := range s.CAs {
		if err := engine.TrustRegistry(ctx, registry, ca); err != nil {
			return err
		}
	}
	if s.Unused != nil {
		const remove = `for file; do rm -f "$file"; rmdir "${file%/*}" 2>/dev/null || true; done`
		_, err = engine.Script(ctx, remove, s.Unused...)
	}
	return err
}
