package helm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"helm.sh/helm/v4/pkg/action"
	helmkube "helm.sh/helm/v4/pkg/kube"
	anyrelease "helm.sh/helm/v4/pkg/release"
	"helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage/driver"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/slipway-k8s/slipway/templates"
)

// sumLabel marks a release as ours, and holds [Chart.Sum].
const sumLabel = "slipway-k8s.github.io/sum"

// A Release identifies a Helm release by namespace and name.
type Release struct {
	Namespace, Name string
}

func (r Release) String() string { return "release " + r.Namespace + "/" + r.Name }

// An Installed is a release's last revision.
type Installed struct {
	Sum      string // empty if Slipway has never installed or upgraded it
	Status   string
	Deployed bool
	Objects  []templates.Object
	// Chart and Version identify the chart that the release was installed from.
	Chart, Version string
	// Values are the values that the release was given, in JSON.
	Values []byte
	labels map[string]string
	// Waiting says why each workload is not ready. The caller fills it in.
	Waiting map[templates.Ref]string
}

// A Client works on the releases of one cluster.
type Client struct{ REST *rest.Config }

// getter gives Helm its clients for a cluster.
type getter struct {
	config    *rest.Config
	namespace string
	discovery discovery.CachedDiscoveryInterface
}

func (g getter) ToRESTConfig() (*rest.Config, error) { return rest.CopyConfig(g.config), nil }
func (g getter) ToDiscoveryClient() (discovery.CachedDiscoveryInterface, error) {
	return g.discovery, nil
}

func (g getter) ToRESTMapper() (meta.RESTMapper, error) {
	return restmapper.NewDeferredDiscoveryRESTMapper(g.discovery), nil
}

func (g getter) ToRawKubeConfigLoader() clientcmd.ClientConfig {
	return clientcmd.NewDefaultClientConfig(api.Config{}, &clientcmd.ConfigOverrides{
		Context: api.Context{Namespace: g.namespace}, ClusterInfo: api.Cluster{Server: g.config.Host},
	})
}

// open gives each request a deadline, since not all of Helm's calls take a context.
func (c Client) open(namespace string, timeout time.Duration) (*action.Configuration, error) {
	// The default field manager is the program's name.
	// With that name, Helm would take over the fields that Slipway applies.
	helmkube.ManagedFieldsManager = "helm"
	config := rest.CopyConfig(c.REST)
	config.Timeout = timeout
	finder, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	configuration := newConfiguration()
	clients := getter{config, namespace, memory.NewMemCacheClient(finder)}
	return configuration, configuration.Init(clients, namespace, "secret")
}

func releaseOf(some anyrelease.Releaser, err error) (*release.Release, error) {
	if r, known := some.(*release.Release); err != nil || known {
		return r, err
	}
	return nil, errors.New("the release is in a format that this Slipway does not know")
}

func objectsOf(r *release.Release) ([]templates.Object, error) {
	objects, err := templates.Parse([]byte(r.Manifest))
	for i := range objects {
		objects[i].Namespace = cmp.Or(objects[i].Namespace, r.Namespace)
	}
	return objects, err
}

// Last returns nil if there is no such release.
func (c Client) Last(r Release) (*Installed, error) {
	configuration, err := c.open(r.Namespace, time.Minute)
	if err != nil {
		return nil, err
	}
	return lastRevision(configuration, r)
}

func lastRevision(configuration *action.Configuration, r Release) (*Installed, error) {
	last, err := releaseOf(configuration.Releases.Last(r.Name))
	if errors.Is(err, driver.ErrReleaseNotFound) || err == nil && last.Info.Status == common.StatusUninstalled {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("read the %s: %w", r, err)
	}
	objects, err := objectsOf(last)
	values, valuesErr := json.Marshal(last.Config)
	return &Installed{
		Values: values, labels: last.Labels,
		Sum: last.Labels[sumLabel], Status: last.Info.Status.String(),
		Deployed: last.Info.Status == common.StatusDeployed,
		Objects:  objects, Chart: last.Chart.Name(), Version: last.Chart.Metadata.Version,
	}, errors.Join(err, valuesErr)
}

// Deploy installs or upgrades a release, runs its hooks, and returns its objects.
func (c Client) Deploy(ctx context.Context, chart Chart, timeout time.Duration) ([]templates.Object, error) {
	configuration, err := c.open(chart.Namespace, timeout)
	if err != nil {
		return nil, err
	}
	return deploy(ctx, configuration, chart, timeout)
}

// wasInterrupted is true of a release that an earlier run left pending.
// This run has the lock, so no other run is at work.
func wasInterrupted(r *release.Release) bool {
	pending := r.Info.Status.IsPending() || r.Info.Status == common.StatusUninstalling
	return pending && r.Labels[sumLabel] != ""
}

func deploy(
	ctx context.Context, configuration *action.Configuration, chart Chart, timeout time.Duration,
) ([]templates.Object, error) {
	values, err := chart.values()
	if err != nil {
		return nil, err
	}
	last, err := releaseOf(configuration.Releases.Last(chart.Name))
	if err == nil && wasInterrupted(last) {
		last.SetStatus(common.StatusFailed, "cut off")
		err = configuration.Releases.Update(last)
	}
	switch labels := chart.labels(); {
	case errors.Is(err, driver.ErrReleaseNotFound), err == nil && last.Info.Status == common.StatusUninstalled:
		install := action.NewInstall(configuration)
		install.ReleaseName, install.Namespace = chart.Name, chart.Namespace
		install.CreateNamespace, install.Replace = true, true
		install.Labels, install.Timeout, install.WaitStrategy = labels, timeout, helmkube.HookOnlyStrategy
		last, err = releaseOf(install.RunWithContext(ctx, chart.loaded, values))
	case err == nil:
		upgrade := action.NewUpgrade(configuration)
		upgrade.Namespace, upgrade.ResetValues, upgrade.MaxHistory = chart.Namespace, true, 10
		upgrade.ForceConflicts = last.ApplyMethod == string(release.ApplyMethodServerSideApply)
		upgrade.Labels, upgrade.Timeout, upgrade.WaitStrategy = labels, timeout, helmkube.HookOnlyStrategy
		last, err = releaseOf(upgrade.RunWithContext(ctx, chart.Name, chart.loaded, values))
	}
	if err != nil {
		return nil, err
	}
	return objectsOf(last)
}

// Uninstall removes a release, if there is one.
func (c Client) Uninstall(r Release, timeout time.Duration) error {
	configuration, err := c.open(r.Namespace, timeout)
	if err != nil {
		return err
	}
	uninstall := action.NewUninstall(configuration)
	uninstall.IgnoreNotFound, uninstall.DeletionPropagation = true, "background"
	uninstall.Timeout, uninstall.WaitStrategy = timeout, helmkube.HookOnlyStrategy
	_, err = uninstall.Run(r.Name)
	return err
}
