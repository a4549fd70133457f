package observe

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/helm"
	"github.com/slipway-k8s/slipway/internal/hosting"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/image"
	"github.com/slipway-k8s/slipway/internal/phase/static"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

// SkipAddOnsHint follows an error about the user's manifests or charts.
const SkipAddOnsHint = "to work on the cluster meanwhile, " +
	"`slipway up --skip-addons` leaves your manifests and charts as they are"

func comparedObjects(d *desired.Cluster, seen actual.Cluster, depth Depth) []templates.Object {
	if !depth.Objects {
		return nil
	}
	compared := append(d.Objects(), d.AppliedFile)
	for _, removed := range d.RemovedObjects(seen) {
		compared = append(compared, templates.Object{Ref: removed.Ref})
	}
	return compared
}

func anyAPIServerRuns(s *Session) bool {
	onHost := func(n config.Node) bool { return s.Actual.Hosts[n.Name].Containers[services.APIServer].Running }
	ready := func(pod hosting.Pod) bool { return pod.Trouble == "" }
	pods := s.Actual.HostCluster.PodsOf(services.APIServer)
	return slices.ContainsFunc(s.Reached(), onHost) || slices.ContainsFunc(pods, ready)
}

// confirmUnready reads a second time if a pod or a workload is not ready. Before Kubernetes 1.35, a kubelet that has
// restarted marks each pod as not ready for some milliseconds, just before it first probes that pod.
func confirmUnready(read func() *actual.API) *actual.API {
	api := read()
	if api == nil {
		return nil
	}
	podWaits := slices.ContainsFunc(api.Pods, func(pod corev1.Pod) bool { return kube.PodTrouble(pod) != "" })
	objects := slices.Collect(maps.Values(api.Objects))
	objectWaits := slices.ContainsFunc(objects, func(seen kube.Seen) bool { return seen.Waiting != "" })
	if podWaits || objectWaits {
		return read()
	}
	return api
}

// readAPI returns nil if the API does not answer. The plan then does all that the API might need.
func readAPI(ctx context.Context, s *Session, objects []templates.Object) *actual.API {
	if !anyAPIServerRuns(s) {
		return nil
	}
	var api actual.API
	var err error
	// After a failure, the client moves on to the next server that was reached.
	for range max(1, len(phase.Nodes(s.Nodes).With(config.ControlPlane))) {
		api.Readiness, err = s.Env.API.Readiness(ctx, objects...)
		if err == nil {
			break
		}
	}
	if err == nil {
		api.Objects, err = kube.CompareAll(ctx, s.Env.API, objects)
	}
	if err == nil {
		return &api
	}
	if ctx.Err() == nil {
		s.Options.Log.Warnf("the API does not answer: %v", err)
	}
	return nil
}

func readReleases(ctx context.Context, s *Session, d *desired.Cluster) (err error) {
	api := s.Actual.API
	if api == nil {
		return nil
	}
	releases := d.RemovedReleases(s.Actual)
	for _, chart := range s.Actual.Sources.Charts {
		releases = append(releases, chart.Ref())
	}
	api.Releases = map[helm.Release]*helm.Installed{}
	for _, r := range releases {
		api.Releases[r], err = readRelease(ctx, s.Env.API, r)
		if err != nil {
			return fmt.Errorf("%w\n%s", err, SkipAddOnsHint)
		}
	}
	s.Actual.Sources, err = s.Actual.Sources.WithInstalledVersions(s.Config, s.Actual.Archive, api.Releases)
	return err
}

// readRelease returns nil for a release that is not installed.
func readRelease(ctx context.Context, api *kube.Client, r helm.Release) (*helm.Installed, error) {
	installed, err := helm.Client{REST: api.REST()}.Last(r)
	if installed == nil || err != nil {
		return nil, err
	}
	installed.Waiting = map[templates.Ref]string{}
	for _, o := range installed.Objects {
		if !kube.Rolls(o.Ref) {
			continue
		}
		seen, err := api.Compare(ctx, templates.Object{Ref: o.Ref})
		if err != nil {
			return nil, err
		}
		installed.Waiting[o.Ref] = seen.Waiting
	}
	return installed, nil
}

// readPodImages costs a command on each host, so it asks only the hosts on which the plan can depend on the answer.
func readPodImages(ctx context.Context, s *Session, d *desired.Cluster) error {
	imports := s.Actual.Archive != nil || image.PauseNeedsImport(d)
	Each(s.Nodes, s.Options.Parallel, func(_ int, n config.Node) {
		seen := s.Actual.Hosts[n.Name]
		containerd, _ := d.Component(n.Name, services.Containerd)
		changes := len(containerd.Spec.Differences(seen.Containers[services.Containerd])) > 0
		if seen.Healthy(services.Containerd) && (imports || changes || static.Concerns(d, n.Name, seen)) {
			seen.Pinned, _ = image.Pinned(ctx, s.Env, n.Name) // an image that is not seen is loaded again
		}
	})
	if s.Actual.Archive == nil {
		return nil
	}
	return RenderCharts(ctx, s, d.Version)
}

// RenderCharts finds the objects of the user's charts, for their images.
func RenderCharts(ctx context.Context, s *Session, version config.Version) error {
	s.Actual.ChartObjects = nil
	for _, chart := range s.Actual.Sources.Charts {
		objects, err := chart.Render(ctx, version)
		if err != nil {
			return fmt.Errorf("render the chart of %s, to find its images: %w", chart.Name, err)
		}
		s.Actual.ChartObjects = append(s.Actual.ChartObjects, objects...)
	}
	return nil
}
