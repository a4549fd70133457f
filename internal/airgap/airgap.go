// Package airgap copies a cluster's images into an archive or a registry, for hosts that cannot reach the Internet.
package airgap

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/images"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/plan"
)

// eachImage does one thing for each image, in turn.
func eachImage(
	ctx context.Context, watcher plan.Watcher, action string, names []string, do func(context.Context, string) error,
) error {
	watcher.Stage("Images", len(names))
	for _, name := range names {
		_, finish := watcher.Step(plan.Description{Action: action, Subject: name})
		limited, cancel := context.WithTimeout(ctx, images.TransferTimeout)
		err := do(limited, name)
		cancel()
		finish(err)
		if err != nil {
			return fmt.Errorf("%s %s: %w", action, name, err)
		}
	}
	return nil
}

// fetchBuilds needs a build for each of the architectures.
// If no architecture is named, either of amd64 and arm64 will do.
func fetchBuilds(ctx context.Context, s *observe.Session, name string, architectures []string) (images.Builds, error) {
	wanted := architectures
	if wanted == nil {
		wanted = []string{"amd64", "arm64"}
	}
	builds, err := images.Fetch(ctx, s.Config, name, wanted)
	lacking := slices.DeleteFunc(slices.Clone(wanted), func(one string) bool { return builds[one] != nil })
	missing := strings.Join(lacking, " or ")
	switch {
	case err != nil || missing == "":
	case architectures != nil || len(builds) == 0:
		err = errors.New("the image has no build for " + missing)
	default:
		s.WarnOnce("some images have no build for " + missing + "; use --arch to name the architectures that you need")
	}
	return builds, err
}

// Save writes images as an archive, with the remote manifests and charts that the session has read.
func Save(ctx context.Context, s *observe.Session, names, architectures []string, to io.Writer) error {
	archive := images.NewWriter(to)
	err := eachImage(ctx, s.Options.Watcher, "save", names, func(ctx context.Context, name string) error {
		builds, err := fetchBuilds(ctx, s, name, architectures)
		if err != nil {
			return err
		}
		for _, architecture := range slices.Sorted(maps.Keys(builds)) {
			if err := archive.Add(name, architecture, builds[architecture]); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	downloads := s.Actual.Sources.Downloads
	for _, key := range slices.Sorted(maps.Keys(downloads)) {
		if err := archive.AddFile(key, downloads[key]); err != nil {
			return err
		}
	}
	return archive.Close()
}

// A Target is a registry to push to.
// Each image gets the name that it would have if the target were the default registry.
type Target struct {
	// Source is cluster.yml, changed so that the images do not come from the target itself.
	Source *config.Config

	registry string
	// prefix is what the default registry of cluster.yml puts before each image's name.
	prefix string
}

// NewTarget takes the registry as HOST[:PORT][/PATH], or as its URL.
func NewTarget(c *config.Config, registry string) Target {
	source := *c
	t := Target{Source: &source, registry: strings.TrimSuffix(strings.TrimPrefix(registry, "https://"), "/")}
	source.PrivateRegistries = slices.Clone(c.PrivateRegistries)
	for i, r := range slices.Backward(c.PrivateRegistries) {
		if r.IsDefault {
			source.PrivateRegistries[i].IsDefault, t.prefix = r.URL != t.registry, r.URL+"/"
		}
	}
	return t
}

// NameOf is an image's name in the target.
func (t Target) NameOf(image string) string {
	if rest, found := strings.CutPrefix(image, t.prefix); found && t.prefix != "" {
		return t.registry + "/" + rest
	}
	_, path, _ := strings.Cut(image, "/")
	return t.registry + "/" + path
}

// Push copies images from the session's archive, or else from their registries. It returns their new names.
func (t Target) Push(
	ctx context.Context, s *observe.Session, names, architectures []string,
) (pushed []string, err error) {
	archive := s.Actual.Archive
	err = eachImage(ctx, s.Options.Watcher, "push", names, func(ctx context.Context, name string) error {
		byDigest := strings.Contains(name, "@")
		if byDigest && archive != nil {
			s.Options.Log.Warnf("%s is not pushed: its digest covers all architectures, "+
				"and an archive does not keep that digest, so push it without --images", name)
			return nil
		}
		pushed = append(pushed, t.NameOf(name))
		switch {
		case byDigest:
			return images.Copy(ctx, s.Config, name, t.NameOf(name))
		case archive != nil:
			return images.Push(ctx, s.Config, t.NameOf(name), archive.Builds(name))
		}
		builds, err := fetchBuilds(ctx, s, name, architectures)
		if err != nil {
			return err
		}
		return images.Push(ctx, s.Config, t.NameOf(name), builds)
	})
	return pushed, err
}
