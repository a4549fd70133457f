// Package helm owns charts and their releases, through Helm's own library.
package helm

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/cli"
	"helm.sh/helm/v4/pkg/registry"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/templates"
)

// A Chart is a release as cluster.yml describes it.
type Chart struct {
	config.Chart
	loaded *chart.Chart
	// Sum changes with the chart's files and the values.
	Sum string
	// FilesSum changes with the chart's files alone.
	FilesSum string
}

// Ref names the release.
func (c Chart) Ref() Release { return Release{c.Namespace, c.Name} }

func (c Chart) String() string { return c.loaded.Name() + " " + c.loaded.Metadata.Version }

// VersionToKeep returns the installed version, if cluster.yml names no version and the repository's newest version
// differs. Otherwise it returns an empty string.
func (c Chart) VersionToKeep(installed *Installed) string {
	if !c.Remote() || c.Version != "" || installed == nil {
		return ""
	}
	if installed.Chart != c.loaded.Name() || installed.Version == c.loaded.Metadata.Version {
		return ""
	}
	return installed.Version
}

func newConfiguration() *action.Configuration {
	return action.NewConfiguration(action.ConfigurationSetLogger(slog.DiscardHandler))
}

// Download returns a chart's archive, from a repository or an OCI registry. Helm bounds each request by itself.
func Download(wanted config.Chart, login config.Registry, transport *http.Transport) ([]byte, error) {
	dir, err := os.MkdirTemp("", "slipway-chart-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	settings := cli.New()
	settings.RepositoryCache, settings.ContentCache = dir, dir
	settings.RepositoryConfig = filepath.Join(dir, "none.yaml")
	client, err := registry.NewClient(
		registry.ClientOptHTTPClient(&http.Client{Transport: transport, Timeout: 2 * time.Minute}),
		registry.ClientOptBasicAuth(login.User, string(login.Password)),
		registry.ClientOptCredentialsFile(settings.RegistryConfig),
	)
	if err != nil {
		return nil, err
	}
	locator := action.NewInstall(newConfiguration())
	locator.SetRegistryClient(client)
	locator.RepoURL, locator.Version = wanted.Repository, wanted.Version
	locator.Username, locator.Password = wanted.User, string(wanted.Password)
	if wanted.CACert != "" {
		locator.CaFile = filepath.Join(dir, "ca.pem")
		if err := os.WriteFile(locator.CaFile, []byte(wanted.CACert), 0o600); err != nil {
			return nil, err
		}
	}
	name := wanted.Chart
	if registry.IsOCI(wanted.Repository) {
		name, locator.RepoURL = strings.TrimSuffix(wanted.Repository, "/")+"/"+name, ""
	}
	path, err := locator.LocateChart(name, settings)
	if err != nil {
		// Helm quotes URLs whole, with any login or token.
		return nil, errors.New(regexp.MustCompile(`(://)[^/@\s]+@|()\?[^\s"]+`).ReplaceAllString(err.Error(), "$1"))
	}
	return os.ReadFile(path)
}

// Load reads a chart from its archive. If archive is nil, it reads the folder or file that cluster.yml names.
func Load(wanted config.Chart, archive []byte) (c Chart, err error) {
	c.Chart = wanted
	if archive != nil {
		c.loaded, err = loader.LoadArchive(bytes.NewReader(archive))
	} else {
		c.loaded, err = loader.Load(wanted.Chart)
	}
	if err != nil {
		return Chart{}, err
	}
	for _, needed := range c.loaded.Metadata.Dependencies {
		isNeeded := func(has *chart.Chart) bool { return has.Name() == needed.Name }
		if !slices.ContainsFunc(c.loaded.Dependencies(), isNeeded) {
			return Chart{}, fmt.Errorf("the dependency %s is missing: run `helm dependency build`", needed.Name)
		}
	}
	sum, filesSum := sha256.New(), sha256.New()
	fmt.Fprintf(sum, "%q", wanted.Values)
	byName := func(a, b *common.File) int { return strings.Compare(a.Name, b.Name) }
	for _, f := range slices.SortedFunc(slices.Values(c.loaded.Raw), byName) {
		fmt.Fprintf(io.MultiWriter(sum, filesSum), "%q %x", f.Name, sha256.Sum256(f.Data))
	}
	c.Sum, c.FilesSum = fmt.Sprintf("%.16x", sum.Sum(nil)), fmt.Sprintf("%.16x", filesSum.Sum(nil))
	return c, nil
}

func (c Chart) values() (valueTree, error) {
	return loader.LoadValues(strings.NewReader(string(c.Values)))
}

// Render returns the chart's objects, including its hooks. It contacts no cluster.
func (c Chart) Render(ctx context.Context, version config.Version) ([]templates.Object, error) {
	values, err := c.values()
	if err != nil {
		return nil, err
	}
	install := action.NewInstall(newConfiguration())
	install.ReleaseName, install.Namespace, install.DryRunStrategy = c.Name, c.Namespace, action.DryRunClient
	if install.KubeVersion, err = common.ParseKubeVersion(version.String()); err != nil {
		return nil, err
	}
	rendered, err := releaseOf(install.RunWithContext(ctx, c.loaded, values))
	if err != nil {
		return nil, err
	}
	manifest := rendered.Manifest
	for _, hook := range rendered.Hooks {
		if !slices.Contains(hook.Events, "test") {
			manifest += "\n---\n" + hook.Manifest
		}
	}
	return templates.Parse([]byte(manifest))
}
