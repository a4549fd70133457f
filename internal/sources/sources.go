// Package sources gathers what a cluster file points to: Calico's manifest, the user's manifests, and charts.
package sources

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/helm"
	"github.com/slipway-k8s/slipway/internal/images"
	"github.com/slipway-k8s/slipway/templates"
)

// Sources are what was gathered.
type Sources struct {
	Calico []byte
	// Own is set if the user's manifests and charts were gathered. If not, a run leaves them as they are.
	Own     bool
	Objects []templates.Object
	Charts  []helm.Chart
	// Downloads are the remote files, by the key that an image archive keeps them under.
	Downloads map[string][]byte
}

type gatherer struct {
	Sources
	config  *config.Config
	archive *images.Archive
}

// Gather reads the user's own, if asked to. A remote file comes from the archive, if that has it.
func Gather(ctx context.Context, c *config.Config, archive *images.Archive, own bool) (Sources, error) {
	g := &gatherer{Sources{Own: own, Downloads: map[string][]byte{}}, c, archive}
	var errs []error
	note := func(what string, err error) {
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", what, err))
		}
	}
	if !own {
		return g.Sources, nil
	}
	note("addons", g.add([]byte(c.Addons)))
	for i, entry := range c.AddonsInclude {
		note(fmt.Sprintf("addons_include[%d]", i), g.include(ctx, entry))
	}
	for _, wanted := range c.HelmCharts {
		note("the chart of "+wanted.Name, g.chart(wanted))
	}
	return g.Sources, errors.Join(errs...)
}

// WithPlugin adds what a pod network needs, unless that is there.
func (s Sources) WithPlugin(ctx context.Context, c *config.Config, archive *images.Archive, plugin string) (_ Sources, err error) {
	g := &gatherer{s, c, archive}
	if url, sum := config.CalicoManifest(plugin); url != "" && s.Calico == nil {
		if g.Calico, err = g.read(ctx, cmp.Or(c.Network.Manifest, url), sum); err != nil {
			return s, fmt.Errorf("get Calico's manifest: %w\nnetwork.manifest can name a copy of %s", err, url)
		}
	}
	return g.Sources, nil
}

// add lets a later copy of an object replace an earlier one.
func (g *gatherer) add(manifest []byte) error {
	objects, err := templates.Parse(manifest)
	for _, o := range objects {
		if i := slices.IndexFunc(g.Objects, func(other templates.Object) bool { return other.Name == o.Name && other.Key() == o.Key() }); i >= 0 {
			g.Objects[i] = o
		} else {
			g.Objects = append(g.Objects, o)
		}
	}
	return err
}

func (g *gatherer) include(ctx context.Context, entry string) error {
	place, sum, remote := config.SplitInclude(entry)
	if place == "" {
		return nil
	}
	if info, err := os.Stat(place); remote || err != nil || !info.IsDir() {
		manifest, err := g.read(ctx, place, sum)
		if err != nil {
			return err
		}
		return g.add(manifest)
	}
	// With the slash, a link to a folder is followed.
	return filepath.WalkDir(place+string(filepath.Separator), func(file string, found fs.DirEntry, err error) error {
		if err != nil || found.IsDir() || !slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(file)) {
			return err
		}
		manifest, err := os.ReadFile(file)
		if err == nil {
			err = g.add(manifest)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
		return nil
	})
}

func (g *gatherer) chart(wanted config.Chart) (err error) {
	var archive []byte
	if wanted.Remote() {
		exact := regexp.MustCompile(`^v?\d+\.\d+\.\d+([-+][\w.+-]+)?$`).MatchString(wanted.Version)
		archive, err = g.remote(sumOf(fmt.Appendf(nil, "%q %q %q", wanted.Repository, wanted.Chart, wanted.Version)), exact, func() ([]byte, error) {
			login := g.config.RegistryFor(strings.TrimPrefix(strings.TrimPrefix(wanted.Repository+"/", "/")+wanted.Chart, "oci://"))
			return helm.Download(wanted, login, images.Transport(g.config))
		})
	}
	if err != nil {
		return err
	}
	chart, err := helm.Load(wanted, archive)
	g.Charts = append(g.Charts, chart)
	return err
}
