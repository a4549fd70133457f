package adopt

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/phase/image"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/services"
)

// CopyImages copies the images of the cluster's pods from a host's Docker to its containerd.
type CopyImages struct {
	Host, Socket string
	Folders      services.Folders
}

// Describe implements [plan.Step].
func (s CopyImages) Describe() plan.Description {
	return plan.Description{Host: s.Host, Action: "copy", Subject: "pods' images from Docker", Interruptible: true}
}

// Run implements [plan.Step]. Other nodes' pods count too, since a drain may send them here.
func (s CopyImages) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	engine := env.Hosts[s.Host].Docker
	pods, err := env.API.Pods(ctx, "", metav1.ListOptions{})
	if err != nil {
		return err
	}
	wanted, err := podImagesInDocker(ctx, engine, pods)
	if err != nil {
		return err
	}
	has, err := image.Labelled(ctx, env, s.Host, copiedLabel)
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

// podImagesInDocker finds the pods' images that a host's Docker has.
// The value is true if a pod has imagePullPolicy Never.
func podImagesInDocker(ctx context.Context, engine *docker.Engine, pods []corev1.Pod) (map[string]bool, error) {
	inDocker, err := engine.Images(ctx)
	neverPulled := map[string]bool{}
	for reference, never := range pullPolicies(pods) {
		if name := docker.FullName(reference); inDocker.Has(name) {
			neverPulled[name] = neverPulled[name] || never
		}
	}
	return neverPulled, err
}

// roomForImages is how many bytes [CopyImages] needs on a host.
func roomForImages(ctx context.Context, engine *docker.Engine, pods []corev1.Pod) (int64, error) {
	names, err := podImagesInDocker(ctx, engine, pods)
	if err != nil {
		return 0, err
	}
	var size int64
	for name := range names {
		local, err := engine.LocalImage(ctx, name)
		if err != nil {
			return 0, err
		}
		size += local.Size
	}
	return 2 * size, nil
}

// CheckImageRoom finds a disk that is too small for [CopyImages], now that Slipway's own images are on that disk.
type CheckImageRoom struct {
	Host    string
	Folders services.Folders
}

// Describe implements [plan.Step].
func (s CheckImageRoom) Describe() plan.Description {
	return plan.Description{Host: s.Host, Action: "check", Subject: "the room for pods' images"}
}

// Run implements [plan.Step].
func (s CheckImageRoom) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	engine := env.Hosts[s.Host].Docker
	pods, err := env.API.Pods(ctx, "", metav1.ListOptions{})
	if err != nil {
		return err
	}
	room, err := roomForImages(ctx, engine, pods)
	if err != nil {
		return err
	}
	return engine.CheckRoom(ctx, s.Folders.Containerd, room)
}

// copiedLabel is set once an image's copy is complete.
const copiedLabel = "slipway.copied"

func (s CopyImages) copy(ctx context.Context, engine *docker.Engine, name string, neverPulled bool) error {
	local, err := engine.LocalImage(ctx, name)
	if err == nil {
		// containerd keeps the layers both packed and unpacked.
		err = engine.CheckRoom(ctx, s.Folders.Containerd, 2*local.Size)
	}
	if err == nil {
		err = image.ByTag(ctx, engine, name, func(tag string) error { return s.transfer(ctx, engine, tag) })
	}
	if err != nil {
		return err
	}
	// With its containerd store, Docker calls every image pulled.
	if local.Pulled && !neverPulled {
		return image.Ctr(ctx, engine, "label", name, copiedLabel+"=true")
	}
	return image.Ctr(ctx, engine, "label", name, copiedLabel+"=true", image.PinnedLabel+"=pinned")
}

func (s CopyImages) transfer(ctx context.Context, engine *docker.Engine, name string) error {
	load := []string{"ctr", "images", "import", "-"}
	if err := engine.PipeImage(ctx, s.Socket, name, services.Containerd, load); err == nil || ctx.Err() != nil {
		return err
	}
	// The host has no working Docker client, so the image is copied through the workstation.
	return image.Pipe(func(to io.Writer) error { return engine.Save(ctx, name, to) },
		func(from io.Reader) error { return engine.Feed(ctx, services.Containerd, load, from) })
}
