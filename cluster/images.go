package cluster

import (
	"context"
	"io"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/airgap"
	"github.com/slipway-k8s/slipway/internal/reconcile"
	"github.com/slipway-k8s/slipway/internal/state"
)

func listImages(ctx context.Context, run *reconcile.Run) ([]string, error) {
	if err := reconcile.ReadSources(ctx, run, true); err != nil {
		return nil, err
	}
	return reconcile.ListImages(ctx, run.Session)
}

// ListImages returns every image that [Up] pulls, including the images in the user's manifests and charts.
func ListImages(ctx context.Context, c *config.Config, o Options) ([]string, error) {
	return withRun(ctx, c, o, func(run *reconcile.Run) ([]string, error) { return listImages(ctx, run) })
}

// SaveImages writes the images of [ListImages], with the remote manifests and charts, as an archive for
// [Options.ImageArchive].
func SaveImages(ctx context.Context, c *config.Config, o Options, path string, architectures []string) error {
	return inRun(ctx, c, o, func(run *reconcile.Run) error {
		names, err := listImages(ctx, run)
		if err != nil {
			return err
		}
		return state.FillPrivate(path, func(to io.Writer) error {
			return airgap.Save(ctx, run.Session, names, architectures, to)
		})
	})
}

// PushImages copies the images of [Options.ImageArchive], or else of [ListImages], to a registry, under the names that
// they have when that registry is the default registry. It returns these names.
func PushImages(
	ctx context.Context, c *config.Config, o Options, registry string, architectures []string,
) (pushed []string, err error) {
	target := airgap.NewTarget(c, registry)
	return withRun(ctx, target.Source, o, func(run *reconcile.Run) (names []string, err error) {
		if archive := run.Session.Actual.Archive; archive != nil {
			names, err = archive.Names(), reconcile.ReadSources(ctx, run, false)
		} else {
			names, err = listImages(ctx, run)
		}
		if err != nil {
			return nil, err
		}
		return target.Push(ctx, run.Session, names, architectures)
	})
}
