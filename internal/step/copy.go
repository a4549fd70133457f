package step

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/docker"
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
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if !slices.Contains(has, name) {
			report(0, 0, name)
			if err := s.copy(ctx, engine, name, wanted[name]); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	return nil
}

// podImagesInDocker says of each whether some pod may never pull it.
func (env *Env) podImagesInDocker(ctx context.Context, host string) (map[string]bool, error) {
	pods, err := env.API.Pods(ctx, "", metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	inDocker, err := env.Hosts[host].Docker.Images(ctx)
	neverPulled := map[string]bool{}
	for _, pod := range pods {
		for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			if name := docker.FullName(c.Image); inDocker.Has(name) {
				neverPulled[name] = neverPulled[name] || c.ImagePullPolicy == corev1.PullNever
			}
		}
	}
	return neverPulled, err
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
	for name := range names {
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

func (s CopyImages) copy(ctx context.Context, engine *docker.Engine, name string, neverPulled bool) error {
	local, err := engine.LocalImage(ctx, name)
	if err == nil {
		// containerd keeps the layers both packed and unpacked.
		err = engine.CheckRoom(ctx, s.Folders.Containerd, 2*local.Size)
	}
	if err == nil {
		err = byTag(ctx, engine, name, func(tag string) error { return s.transfer(ctx, engine, tag) })
	}
	if err != nil {
		return err
	}
	// With its containerd store, Docker calls every image pulled.
	if local.Pulled && !neverPulled {
		return ctrImages(ctx, engine, "label", name, copiedLabel+"=true")
	}
	return ctrImages(ctx, engine, "label", name, copiedLabel+"=true", pinnedLabel+"=pinned")
}

func ctrImages(ctx context.Context, engine *docker.Engine, args ...string) error {
	_, err := engine.Exec(ctx, services.Containerd, append([]string{"ctr", "images"}, args...), "")
	return err
}

// byTag moves an image from Docker to containerd under a tag, since an archive has no place for a digest as a name.
func byTag(ctx context.Context, engine *docker.Engine, name string, move func(tag string) error) error {
	if !strings.Contains(name, "@") {
		return move(name)
	}
	standIn := "localhost/slipway-copy:" + docker.Sum(name)[:16]
	if err := engine.WithTag(ctx, name, standIn, func() error { return move(standIn) }); err != nil {
		return err
	}
	return errors.Join(ctrImages(ctx, engine, "tag", "--force", standIn, name), ctrImages(ctx, engine, "rm", standIn))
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
