package step

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/images"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/services"
)

// CopyImages gives a host's containerd those of the cluster's pods' images that its Docker has.
type CopyImages struct {
	Host, Socket string
	Folders      services.Folders
}

// Describe implements [Step].
func (s CopyImages) Describe() Description {
	return Description{Host: s.Host, Action: "copy", Subject: "pods' images from Docker"}
}

// Run implements [Step]. Other nodes' pods count too, since a drain may send them here.
func (s CopyImages) Run(ctx context.Context, env *Env, report Report) error {
	engine := env.Hosts[s.Host].Docker
	wanted, err := env.podImagesInDocker(ctx, s.Host)
	if err != nil {
		return err
	}
	has, err := env.imagesLabelled(ctx, s.Host, copiedLabel)
	if err != nil {
		return err
	}
	for _, name := range wanted {
		if !slices.Contains(has, name) {
			report(0, 0, name)
			if err := s.copy(ctx, engine, name); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	return nil
}

func (env *Env) podImagesInDocker(ctx context.Context, host string) (names []string, err error) {
	pods, err := env.API.Pods(ctx, "", metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	inDocker, err := env.Hosts[host].Docker.Images(ctx)
	for _, image := range kube.ImagesOf(pods...) {
		if name := images.Normal(image); inDocker.Has(name) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names, err
}

// CheckImageRoom finds a disk that is too small for [CopyImages] before any host is converted.
type CheckImageRoom struct {
	Host    string
	Folders services.Folders
}

// Describe implements [Step].
func (s CheckImageRoom) Describe() Description {
	return Description{Host: s.Host, Action: "check", Subject: "the room for pods' images"}
}

// Run implements [Step].
func (s CheckImageRoom) Run(ctx context.Context, env *Env, _ Report) error {
	engine := env.Hosts[s.Host].Docker
	names, err := env.podImagesInDocker(ctx, s.Host)
	if err != nil {
		return err
	}
	var size int64
	for _, name := range names {
		local, err := engine.LocalImage(ctx, name)
		if err != nil {
			return err
		}
		size += local.Size
	}
	return engine.CheckRoom(ctx, s.Folders.Containerd, 2*size)
}

// copiedLabel is set once an image's copy is whole.
const copiedLabel = "slipway.copied"

func (s CopyImages) copy(ctx context.Context, engine *docker.Engine, name string) error {
	ctr := func(args ...string) error {
		_, err := engine.Exec(ctx, services.Containerd, append([]string{"ctr", "images"}, args...), "")
		return err
	}
	local, err := engine.LocalImage(ctx, name)
	if err == nil {
		// containerd keeps the layers both packed and unpacked.
		err = engine.CheckRoom(ctx, s.Folders.Containerd, 2*local.Size)
	}
	if err != nil {
		return err
	}
	// An archive has no place for a digest as a name.
	if standIn := "localhost/slipway-copy:" + docker.Sum(name)[:16]; !strings.Contains(name, "@") {
		err = s.transfer(ctx, engine, name)
	} else if err = engine.WithTag(ctx, name, standIn, func() error { return s.transfer(ctx, engine, standIn) }); err == nil {
		err = errors.Join(ctr("tag", "--force", standIn, name), ctr("rm", standIn))
	}
	if err != nil {
		return err
	}
	if local.Pulled {
		return ctr("label", name, copiedLabel+"=true")
	}
	return ctr("label", name, copiedLabel+"=true", pinnedLabel+"=pinned")
}

func (s CopyImages) transfer(ctx context.Context, engine *docker.Engine, name string) error {
	load := []string{"ctr", "images", "import", "-"}
	if err := engine.PipeImage(ctx, s.Socket, name, services.Containerd, load); err == nil || ctx.Err() != nil {
		return err
	}
	// The host has no client that works, so the image goes by way of the workstation.
	return pipe(func(to io.Writer) error { return engine.Save(ctx, name, to) },
		func(from io.Reader) error { return engine.Feed(ctx, services.Containerd, load, from) })
}
