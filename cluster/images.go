package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/images"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/sources"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/step"
)

// gather reads what the file points to on the workstation or the network, before any host is touched.
func (s *session) gather(ctx context.Context, own bool) (err error) {
	if err := s.resolveLogins(ctx); err != nil {
		return err
	}
	if s.world.Sources, err = sources.Gather(ctx, s.config, s.world.Archive, own); err != nil {
		return fmt.Errorf("%w\n%s", err, skipCure)
	}
	// Whether the pod network is Slipway's to install is not known yet.
	if s.world.TakesRKE || s.world.State == nil && s.world.RKEState != "" {
		return nil
	}
	return s.gatherPlugin(ctx, plan.OwnPlugin(s.config, s.world, s.wish))
}

func (s *session) gatherPlugin(ctx context.Context, plugin string) (err error) {
	s.world.Sources, err = s.world.Sources.WithPlugin(ctx, s.config, s.world.Archive, plugin)
	return err
}

const skipCure = "to work on the cluster meanwhile, `slipway up --skip-addons` leaves your manifests and charts as they are"

func (s *session) resolveLogins(ctx context.Context) error {
	registries, err := images.Logins(ctx, s.config.PrivateRegistries)
	if err == nil {
		resolved := *s.config
		resolved.PrivateRegistries, s.config = registries, &resolved
	}
	return err
}

// renderCharts finds the charts' objects, for their images.
func (s *session) renderCharts(ctx context.Context, version config.Version) error {
	s.world.ChartObjects = nil
	for _, chart := range s.world.Sources.Charts {
		objects, err := chart.Render(ctx, version)
		if err != nil {
			return fmt.Errorf("render the chart of %s, to find its images: %w", chart.Name, err)
		}
		s.world.ChartObjects = append(s.world.ChartObjects, objects...)
	}
	return nil
}

// listImages contacts no host. Only the version is taken from the state.
func (s *session) listImages(ctx context.Context) ([]string, error) {
	version, err := plan.VersionOf(s.config, s.world)
	if err == nil {
		err = errors.Join(s.renderCharts(ctx, version), s.gatherPlugin(ctx, plan.Inherit(s.config, s.world.State).Network.Plugin))
	}
	if err != nil {
		return nil, err
	}
	c, w := *plan.Inherit(s.config, s.world.State), s.world
	c.KubernetesVersion, c.Certificates.KeyType, w.State = version.String(), "", nil
	desired, err := plan.Desire(&c, w, plan.Wish{}, time.Now())
	if err != nil {
		return nil, err
	}
	return desired.Images(w), nil
}

// ListImages returns every image that [Up] pulls, those of the user's manifests and charts among them.
func ListImages(ctx context.Context, c *config.Config, o Options) ([]string, error) {
	s, err := open(c, o)
	if err != nil {
		return nil, err
	}
	defer s.close(ctx)
	if err := s.gather(ctx, true); err != nil {
		return nil, err
	}
	return s.listImages(ctx)
}

// eachImage does one thing for each, in turn.
func (s *session) eachImage(ctx context.Context, action string, names []string, do func(context.Context, string) error) error {
	s.watcher.Stage("Images", len(names))
	for _, name := range names {
		_, finish := s.watcher.Step(step.Description{Action: action, Subject: name})
		limited, cancel := context.WithTimeout(ctx, images.TransferTimeout)
		err := do(limited, name)
		cancel()
		if finish(err); err != nil {
			return fmt.Errorf("%s %s: %w", action, name, err)
		}
	}
	return nil
}

// fetchBuilds needs each of the architectures; with none named, either of amd64 and arm64 will do.
func (s *session) fetchBuilds(ctx context.Context, name string, architectures []string) (images.Builds, error) {
	wanted := architectures
	if wanted == nil {
		wanted = []string{"amd64", "arm64"}
	}
	builds, err := images.Fetch(ctx, s.config, name, wanted)
	missing := strings.Join(slices.DeleteFunc(slices.Clone(wanted), func(architecture string) bool { return builds[architecture] != nil }), " or ")
	switch {
	case err != nil || missing == "":
	case architectures != nil || len(builds) == 0:
		err = errors.New("it has no build for " + missing)
	default:
		s.warnOnce("some images have no build for " + missing + "; --arch names those that you need")
	}
	return builds, err
}

// SaveImages writes the images of [ListImages], with the remote manifests and charts, as an archive for [Options.ImageArchive].
func SaveImages(ctx context.Context, c *config.Config, o Options, path string, architectures []string) error {
	s, err := open(c, o)
	if err != nil {
		return err
	}
	defer s.close(ctx)
	if err := s.gather(ctx, true); err != nil {
		return err
	}
	names, err := s.listImages(ctx)
	if err != nil {
		return err
	}
	return state.FillPrivate(path, func(to io.Writer) error {
		archive := images.NewWriter(to)
		err := s.eachImage(ctx, "save", names, func(ctx context.Context, name string) error {
			builds, err := s.fetchBuilds(ctx, name, architectures)
			for _, architecture := range slices.Sorted(maps.Keys(builds)) {
				if err == nil {
					err = archive.Add(name, architecture, builds[architecture])
				}
			}
			return err
		})
		for _, key := range slices.Sorted(maps.Keys(s.world.Sources.Downloads)) {
			if err == nil {
				err = archive.AddFile(key, s.world.Sources.Downloads[key])
			}
		}
		if err != nil {
			return err
		}
		return archive.Close()
	})
}

// PushImages copies those of [Options.ImageArchive], or else of [ListImages], to where a default registry would have them. It returns their new names.
func PushImages(ctx context.Context, c *config.Config, o Options, registry string, architectures []string) (pushed []string, err error) {
	registry = strings.TrimSuffix(strings.TrimPrefix(registry, "https://"), "/")
	// If the file takes its images from there already, they come from their makers.
	upstream, prefix := *c, ""
	upstream.PrivateRegistries = slices.Clone(c.PrivateRegistries)
	for i, r := range slices.Backward(upstream.PrivateRegistries) {
		if upstream.PrivateRegistries[i].IsDefault = r.IsDefault && r.URL != registry; r.IsDefault {
			prefix = r.URL + "/"
		}
	}
	s, err := open(&upstream, o)
	if err != nil {
		return nil, err
	}
	defer s.close(ctx)
	if err := s.gather(ctx, o.ImageArchive == ""); err != nil {
		return nil, err
	}
	var names []string
	if s.world.Archive != nil {
		names = s.world.Archive.Names()
	} else if names, err = s.listImages(ctx); err != nil {
		return nil, err
	}
	err = s.eachImage(ctx, "push", names, func(ctx context.Context, name string) (err error) {
		_, path, _ := strings.Cut(name, "/")
		if rest, found := strings.CutPrefix(name, prefix); found && prefix != "" {
			path = rest
		}
		target, byDigest, builds := registry+"/"+path, strings.Contains(name, "@"), s.world.Archive.Builds(name)
		switch {
		case byDigest && s.world.Archive != nil:
			s.options.Log.Warnf("%s is not pushed: its digest is that of all its architectures, so push it without --images", name)
			return nil
		case byDigest:
			pushed = append(pushed, target)
			return images.Copy(ctx, s.config, name, target)
		case s.world.Archive == nil:
			if builds, err = s.fetchBuilds(ctx, name, architectures); err != nil {
				return err
			}
		}
		pushed = append(pushed, target)
		return images.Push(ctx, s.config, target, builds)
	})
	return pushed, err
}
