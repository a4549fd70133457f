package adopt

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/image"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/services"
)

// findLocalImages finds the pods' images that no registry has.
// It asks the registry only about an image that Docker did not pull, or that a pod may not pull.
func findLocalImages(ctx context.Context, s *observe.Session, inventory *Inventory) error {
	inventory.OnlyLocal = map[string][]string{}
	var mu sync.Mutex
	var g errgroup.Group
	g.SetLimit(s.Options.Parallel)
	for _, n := range s.Nodes {
		neverPulled := pullPolicies(slices.DeleteFunc(slices.Clone(inventory.Pods), func(pod corev1.Pod) bool {
			return pod.Spec.NodeName != n.Name || kube.Ended(pod)
		}))
		g.Go(func() error {
			engine := s.Env.Hosts[n.Name].Docker
			for reference, never := range neverPulled {
				// RKE's own add-ons are replaced, not pushed.
				if strings.Contains("/"+reference, "/rancher/") {
					continue
				}
				local, err := engine.LocalImage(ctx, reference)
				if err != nil {
					return fmt.Errorf("%s: %w", n.Name, err)
				}
				mayBeLocal := local.Size > 0 && (never || !local.Pulled)
				if mayBeLocal && engine.Lookup(ctx, image.Resolve(s.Config, reference)) != nil {
					mu.Lock()
					hosts := append(inventory.OnlyLocal[reference], n.Name)
					inventory.OnlyLocal[reference] = slices.Sorted(slices.Values(hosts))
					mu.Unlock()
				}
			}
			return nil
		})
	}
	return g.Wait()
}

// pullPolicies lists the pods' images. The value is true if any pod has imagePullPolicy Never for the image.
func pullPolicies(pods []corev1.Pod) map[string]bool {
	neverPulled := map[string]bool{}
	for _, pod := range pods {
		for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			neverPulled[c.Image] = neverPulled[c.Image] || c.ImagePullPolicy == corev1.PullNever
		}
	}
	return neverPulled
}

// lookups lists the questions that show whether every host can pull Slipway's images. Registries count each question
// against their rate limits, so each image is looked up from one host, and each registry is tried from every host.
func lookups(in phase.Input) []image.Pull {
	var pulls []image.Pull
	asked := map[string]bool{}
	images := in.Config.Images(in.Desired.Version)
	for _, n := range in.Online {
		inDocker := []string{images.Helper, in.Desired.Plugins().Installer.Image}
		for _, c := range in.Desired.Components[n.Name] {
			inDocker = append(inDocker, c.Spec.Image)
		}
		wanted := slices.DeleteFunc(inDocker, in.Host(n.Name).Images.Has)
		// Docker looks the images up, and knows nothing of mirrors that only containerd is given.
		if !in.Config.For(n).Services.Containerd.Mentions("registry") {
			wanted = slices.Concat(wanted, []string{images.Pause}, image.Of(in.Desired.AddOns))
		}
		tried := map[string]bool{}
		for _, reference := range wanted {
			pull := image.PullOn(in.Config, in.Actual, n.Name, reference)
			registry, _, _ := strings.Cut(docker.FullName(reference), "/")
			if !pull.Archived && (!asked[reference] || !tried[registry]) {
				asked[reference], tried[registry] = true, true
				pulls = append(pulls, pull)
			}
		}
	}
	return pulls
}

// findMissingImages finds those of Slipway's images that a host could not pull.
func findMissingImages(ctx context.Context, s *observe.Session, in phase.Input) []MissingImage {
	pulls := lookups(in)
	missing := make([]MissingImage, len(pulls))
	observe.Each(pulls, s.Options.Parallel, func(i int, p image.Pull) {
		missing[i] = MissingImage{p.Host, p.Image.Reference, s.Env.Hosts[p.Host].Docker.Lookup(ctx, p.Image)}
	})
	return slices.DeleteFunc(missing, func(m MissingImage) bool {
		// The adoption gives Docker the registry's CA before it pulls.
		registry, _, _ := strings.Cut(docker.FullName(m.Reference), "/")
		getsCA := m.Err != nil && in.Config.RegistryCAs()[registry] != "" && strings.Contains(m.Err.Error(), "x509")
		return m.Err == nil || getsCA
	})
}

// A MissingImage is one of Slipway's own images, which a host did not find.
type MissingImage struct {
	Host, Reference string
	Err             error
}

func (e *checker) checkImages() {
	absent, unreachable := map[string]bool{}, map[string]error{}
	for _, m := range e.MissingImages {
		if errors.Is(m.Err, docker.ErrNoImage) {
			absent[m.Reference] = true
		} else if unreachable[m.Host] == nil {
			unreachable[m.Host] = fmt.Errorf("%s: %w", m.Reference, m.Err)
		}
	}
	const orBring = ", or bring the images with `slipway images save` and --images"
	if len(absent) > 0 {
		e.block("", "push them there (`slipway images list` prints all that the cluster needs), "+
			"correct the login in private_registries"+orBring,
			"the registry does not have these images of Slipway's, or refuses the login: %s",
			strings.Join(slices.Sorted(maps.Keys(absent)), ", "))
	}
	if hosts := slices.Sorted(maps.Keys(unreachable)); len(hosts) > 0 {
		e.block("", "let the hosts reach that registry, name another registry in private_registries"+orBring,
			"%s cannot look up Slipway's images: %v", plan.ShortList(hosts), unreachable[hosts[0]])
	}
}

// findFullDisks finds the hosts that have no room for a copy of the pods' images.
func findFullDisks(ctx context.Context, s *observe.Session, pods []corev1.Pod) []error {
	errs := make([]error, len(s.Nodes))
	observe.Each(s.Nodes, s.Options.Parallel, func(i int, n config.Node) {
		throughKubelet := func(ctx context.Context, script string, args []string, _ io.Reader, to io.Writer) error {
			return peek(ctx, s, n.Name, to, `set -- "$HOST$1"; `+script, args...)
		}
		room, err := roomForImages(ctx, s.Env.Hosts[n.Name].Docker, pods)
		if err == nil {
			err = docker.Shell(throughKubelet).CheckRoom(ctx, services.FoldersOf(s.Config).Containerd, room)
		}
		if err != nil {
			errs[i] = fmt.Errorf("%s: the pods' images are copied to containerd: %w", n.Name, err)
		}
	})
	return slices.DeleteFunc(errs, func(err error) bool { return err == nil })
}
