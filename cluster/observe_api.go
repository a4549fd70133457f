package cluster

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/helm"
	"github.com/slipway-k8s/slipway/internal/hosting"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/rke"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

// mostRequests is how many the API is asked at once.
const mostRequests = 50

// observeAPI leaves the API unobserved if it does not answer: the plan then does all that it might need.
func (s *session) observeAPI(ctx context.Context, objects []templates.Object) {
	if !slices.ContainsFunc(s.reached(), func(n config.Node) bool { return s.world.Hosts[n.Name].Containers[services.APIServer].Running }) &&
		!slices.ContainsFunc(s.world.Hosted.Pods, func(pod hosting.Pod) bool { return pod.Workload == services.APIServer && pod.Trouble == "" }) {
		return
	}
	// The first request also finds a server that works, if the first does not.
	var snapshot kube.Snapshot
	var err error
	for range max(1, len(s.config.NodesWith(config.ControlPlane))) {
		if snapshot, err = s.env.API.Snapshot(ctx, objects...); err == nil {
			break
		}
	}
	unanswered := func(err error) bool {
		if err != nil && ctx.Err() == nil {
			s.options.Log.Warnf("the API does not answer: %v", err)
		}
		return err != nil
	}
	if unanswered(err) {
		return
	}
	api := &plan.API{Snapshot: snapshot, Objects: map[string]kube.Seen{}}
	var g errgroup.Group
	g.SetLimit(mostRequests)
	for _, o := range objects {
		g.Go(func() error {
			seen, err := s.env.API.Compare(ctx, o)
			s.mu.Lock()
			defer s.mu.Unlock()
			api.Objects[o.Key()] = seen
			return err
		})
	}
	if !unanswered(g.Wait()) {
		s.world.API = api
	}
}

func (s *session) observeReleases(ctx context.Context, desired *plan.Desired) (err error) {
	api := s.world.API
	if api == nil {
		return nil
	}
	api.Releases = map[helm.Release]*helm.Installed{}
	for _, r := range desired.Releases(s.world) {
		if api.Releases[r], err = (helm.Client{REST: s.env.API.REST()}).Last(r); err != nil {
			return fmt.Errorf("%w\n%s", err, skipCure)
		}
		installed := cmp.Or(api.Releases[r], &helm.Installed{})
		installed.Waiting = map[templates.Ref]string{}
		for _, o := range installed.Objects {
			if !kube.Rolls(o.Ref) {
				continue
			}
			seen, err := s.env.API.Compare(ctx, templates.Object{Ref: o.Ref})
			if err != nil {
				return fmt.Errorf("%w\n%s", err, skipCure)
			}
			if seen.Waiting != "" {
				installed.Waiting[o.Ref] = seen.Waiting
			}
		}
	}
	s.world.Sources, err = s.world.Sources.WithInstalledVersions(s.config, s.world.Archive, api.Releases)
	return err
}

// observePodImages costs a command on each host, so it is left out unless the plan can depend on it.
func (s *session) observePodImages(ctx context.Context, desired *plan.Desired) error {
	var g errgroup.Group
	g.SetLimit(s.options.Parallel)
	if s.world.Archive != nil {
		g.Go(func() error { return s.renderCharts(ctx, desired.Version) })
	}
	for _, n := range s.nodes {
		seen := s.world.Hosts[n.Name]
		c, _ := desired.Component(n.Name, services.Containerd)
		changes := len(c.Spec.Differences(seen.Containers[c.Spec.Name])) > 0
		if seen.Healthy(services.Containerd) && (s.world.Archive != nil || desired.PauseNeedsImport() || changes) {
			g.Go(func() error {
				seen.Pinned, _ = s.env.Pinned(ctx, n.Name) // what is not seen is loaded again
				return nil
			})
		}
	}
	return g.Wait()
}

// observeInherited reads what decides how RKE's add-ons give way.
func (s *session) observeInherited(ctx context.Context, desired *plan.Desired) (err error) {
	if s.world.API == nil || desired.Replacing == nil {
		return nil
	}
	seen := &s.world.API.Inherited
	seen.Objects = map[templates.AddOn][]templates.Object{}
	for _, addOn := range desired.Replacing {
		if seen.Objects[addOn], err = s.appliedByRKE(ctx, rke.Manifests(addOn)); err != nil {
			return err
		}
	}
	if !slices.Contains(desired.Replacing, templates.Ingress) {
		return nil
	}
	for _, protocol := range []string{"tcp", "udp"} {
		ports, err := s.env.API.ConfigMap(ctx, rke.NginxNamespace, protocol+"-services")
		if err != nil {
			return err
		}
		for _, port := range slices.Sorted(maps.Keys(ports)) {
			seen.NginxPorts = append(seen.NginxPorts, port+"/"+protocol)
		}
	}
	if seen.NginxOptions, err = s.env.API.ConfigMap(ctx, rke.NginxNamespace, "ingress-nginx-controller"); err == nil {
		seen.Ingresses, err = s.env.API.Ingresses(ctx)
	}
	return err
}

func (s *session) appliedByRKE(ctx context.Context, manifests []string) (all []templates.Object, err error) {
	for _, name := range manifests {
		data, err := s.env.API.ConfigMap(ctx, templates.Namespace, name)
		if err != nil {
			return nil, err
		}
		objects, err := templates.Parse([]byte(data[name]))
		if err != nil {
			s.warnOnce(fmt.Sprintf("the ConfigMap %s cannot be read, so nothing that RKE applied from it will be deleted: %v", name, err))
		}
		all = append(all, objects...)
	}
	return all, nil
}
