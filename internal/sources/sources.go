// Package sources gathers what cluster.yml points to: published manifests, the user's manifests, and charts.
package sources

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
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

// Limits on the user's add-ons.
const (
	maxManifestBytes = 64 << 20
	maxObjects       = 50_000
)

// Sources are what was gathered.
type Sources struct {
	// These are the published manifests of the built-in add-ons that need one.
	Calico, MetalLB []byte
	GatewayAPI      [][]byte
	// Own is set if the user's manifests and charts were gathered. If not, a run leaves them as they are.
	Own     bool
	Objects []templates.Object
	Charts  []helm.Chart
	// Downloads are the remote files, by the key that an image archive keeps them under.
	Downloads map[string][]byte
}

type gatherer struct {
	Sources
	config    *config.Config
	archive   *images.Archive
	localOnly bool
	index     map[string]int // in Objects, by key
}

// Gather reads the user's manifests and charts, if own is set.
// A remote file comes from the archive, if the archive has the file.
func Gather(ctx context.Context, c *config.Config, archive *images.Archive, own bool) (Sources, error) {
	g := &gatherer{Sources: Sources{Own: own, Downloads: map[string][]byte{}}, config: c, archive: archive}
	if !own {
		return g.Sources, nil
	}
	if err := c.CheckReferences(config.ForCharts); err != nil {
		return g.Sources, err
	}
	mistakes := g.gather(ctx)
	var errs []error
	for _, key := range slices.Sorted(maps.Keys(mistakes)) {
		errs = append(errs, fmt.Errorf("%s: %w", key, mistakes[key]))
	}
	return g.Sources, errors.Join(errs...)
}

// CheckLocal reads the manifests and charts that are on the workstation, and downloads nothing.
// Mistakes come back together in a [config.InvalidError].
func CheckLocal(ctx context.Context, c *config.Config) error {
	g := &gatherer{config: c, localOnly: true}
	return c.Invalid(g.gather(ctx))
}

// gather returns the mistakes, by their key in cluster.yml.
func (g *gatherer) gather(ctx context.Context) map[string]error {
	g.index = map[string]int{}
	mistakes := map[string]error{"addons": g.add([]byte(g.config.Addons))}
	for i, entry := range g.config.AddonsInclude {
		mistakes[fmt.Sprintf("addons_include[%d]", i)] = g.include(ctx, entry)
	}
	for i, wanted := range g.config.HelmCharts {
		var chart helm.Chart
		var err error
		wanted.Values, err = helm.MergeValues(g.config, wanted)
		if err == nil && (!g.localOnly || !wanted.Remote()) {
			chart, err = g.chart(wanted)
		}
		if err != nil {
			mistakes[fmt.Sprintf("helm_charts[%d]", i)] = fmt.Errorf("the chart of %s: %w", wanted.Name, err)
		}
		g.Charts = append(g.Charts, chart)
	}
	maps.DeleteFunc(mistakes, func(_ string, err error) bool { return err == nil })
	return mistakes
}

// WithPublished adds the manifests that the built-in add-ons and a pod network need, unless they have been read.
func (s Sources) WithPublished(
	ctx context.Context, c *config.Config, archive *images.Archive, plugin string,
) (_ Sources, err error) {
	g := &gatherer{Sources: s, config: c, archive: archive}
	if url, sum := config.CalicoManifest(plugin); url != "" && s.Calico == nil {
		if g.Calico, err = g.read(ctx, cmp.Or(c.Network.Manifest, url), sum); err != nil {
			return s, fmt.Errorf("get Calico's manifest: %w\nnetwork.manifest can name a copy of %s", err, url)
		}
	}
	if c.LoadBalancer.Enabled() && s.MetalLB == nil {
		if g.MetalLB, err = g.readPublished(ctx, "load_balancer", config.MetalLBManifest()); err != nil {
			return s, err
		}
	}
	if c.Ingress.GatewayAPI && s.GatewayAPI == nil {
		for _, m := range config.GatewayAPIManifests() {
			definition, err := g.readPublished(ctx, "ingress.gateway_api", m)
			if err != nil {
				return s, err
			}
			g.GatewayAPI = append(g.GatewayAPI, definition)
		}
	}
	return g.Sources, nil
}

func (g *gatherer) readPublished(ctx context.Context, key string, m config.Manifest) ([]byte, error) {
	manifest, err := g.read(ctx, m.URL, m.SHA256)
	if err != nil {
		return nil, fmt.Errorf("get the manifest for %s: %w\nwith no network here, run `slipway images save` "+
			"on a machine that has one, and give its archive to --images", key, err)
	}
	return manifest, nil
}

// WithInstalledVersions holds each remote chart that has no version in cluster.yml at the version that is installed.
func (s Sources) WithInstalledVersions(
	c *config.Config, archive *images.Archive, installed map[helm.Release]*helm.Installed,
) (Sources, error) {
	g := &gatherer{Sources: s, config: c, archive: archive}
	g.Charts = slices.Clone(s.Charts)
	for i, chart := range g.Charts {
		wanted := chart.Chart
		wanted.Version = chart.VersionToKeep(installed[chart.Ref()])
		if wanted.Version == "" {
			continue
		}
		var err error
		if g.Charts[i], err = g.chart(wanted); err != nil {
			return s, fmt.Errorf("get the installed version, %s, of the chart of %s: %w\n"+
				"to use another version, set it in helm_charts",
				wanted.Version, wanted.Name, err)
		}
	}
	return g.Sources, nil
}

// add lets a later copy of an object replace an earlier one, as kubectl apply does.
func (g *gatherer) add(manifest []byte) error {
	objects, err := templates.Parse(manifest)
	for _, o := range objects {
		if i, seen := g.index[o.Key()]; seen {
			g.Objects[i] = o
			continue
		}
		g.index[o.Key()] = len(g.Objects)
		g.Objects = append(g.Objects, o)
	}
	if len(g.Objects) > maxObjects {
		return fmt.Errorf("the add-ons have over %d objects: leave the rest to a deployment tool", maxObjects)
	}
	return err
}

func (g *gatherer) include(ctx context.Context, entry string) (err error) {
	place, sum, remote := config.SplitInclude(entry)
	if place == "" || remote && g.localOnly {
		return nil
	}
	if !remote {
		folder, err := g.config.Locate(place)
		if err != nil {
			return err
		}
		if info, err := os.Stat(folder); err == nil && info.IsDir() {
			if sum != "" {
				return errors.New("a folder has no checksum\nremove #sha256=, or list each file with its own checksum")
			}
			return g.includeFolder(folder)
		}
	}
	manifest, err := g.read(ctx, place, sum)
	if err != nil {
		return err
	}
	// A failed export leaves such a file, and its objects would be pruned.
	if len(manifest) == 0 {
		return errors.New("the file is empty\nput the manifest there, or remove the entry")
	}
	return g.add(manifest)
}

func (g *gatherer) includeFolder(folder string) error {
	manifests := 0
	// With the slash, a link to a folder is followed.
	err := filepath.WalkDir(folder+string(filepath.Separator), func(file string, found fs.DirEntry, err error) error {
		isManifest := slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(file)))
		if err != nil || found.IsDir() || !isManifest {
			return err
		}
		manifests++
		manifest, err := readFile(file)
		if err == nil {
			err = g.add(manifest)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
		return nil
	})
	if err == nil && manifests == 0 {
		return fmt.Errorf("the folder %s has no .yaml, .yml or .json file\n"+
			"put the manifests there, or remove the entry", folder)
	}
	return err
}

func (g *gatherer) chart(wanted config.Chart) (helm.Chart, error) {
	if !wanted.Remote() {
		var err error
		if wanted.Chart, err = g.config.Locate(wanted.Chart); err != nil {
			return helm.Chart{}, err
		}
		return helm.Load(wanted, nil)
	}
	exact := regexp.MustCompile(`^v?\d+\.\d+\.\d+([-+][\w.+-]+)?$`).MatchString(wanted.Version)
	key := sumOf(fmt.Appendf(nil, "%q %q %q", wanted.Repository, wanted.Chart, wanted.Version))
	archive, err := g.remote(key, exact, func() ([]byte, error) {
		reference := strings.TrimPrefix(wanted.Repository+"/", "/") + wanted.Chart
		login := g.config.RegistryFor(strings.TrimPrefix(reference, "oci://"))
		return helm.Download(wanted, login, images.Transport(g.config))
	})
	if err != nil {
		return helm.Chart{}, err
	}
	return helm.Load(wanted, archive)
}
