package observe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/adopt/recognize"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/hosting"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/probe"
	"github.com/slipway-k8s/slipway/services"
)

// ReadControlPlane reads whatever of the control plane is not on hosts.
func (s *Session) ReadControlPlane(ctx context.Context) (err error) {
	s.Actual.HostCluster, err = s.ControlPlane.Observe(ctx, s.Actual.State)
	return err
}

// ReadHosts reads the facts and files of each of these hosts whose helper runs.
func (s *Session) ReadHosts(ctx context.Context, nodes []config.Node) error {
	return readAsStage(ctx, s, nodes, true)
}

// readFacts is [Session.ReadHosts] for hosts that have only just been connected to, and so have been listed.
func readFacts(ctx context.Context, s *Session) error { return readAsStage(ctx, s, s.Nodes, false) }

func readAsStage(ctx context.Context, s *Session, nodes []config.Node, listAgain bool) error {
	if len(nodes) == 0 {
		return nil
	}
	s.Options.Watcher.Stage("Observe", len(nodes))
	return readHosts(ctx, s, nodes, listAgain)
}

func readHosts(ctx context.Context, s *Session, nodes []config.Node, listAgain bool) error {
	what := plan.Description{Action: "read", Subject: "facts and files"}
	withFirewalls := worthReadingFirewalls(s.Actual, nodes)
	return onHosts(s, nodes, s.Options.ParallelReads, what, func(n config.Node, _ plan.Report) error {
		host, seen := s.Env.Hosts[n.Name], s.Actual.Hosts[n.Name]
		if !seen.Containers[docker.HelperName].Running {
			return nil
		}
		var g errgroup.Group
		if seen.ClusterID() == "" && seen.Machine == nil {
			query := actual.MachineQuery(s.Config, n, seen)
			g.Go(func() error {
				machine, err := host.Machine(ctx, query)
				if err == nil {
					seen.Machine = &machine
				}
				return err
			})
		}
		// Another run may have ended between the first listing and this run's lock.
		if listAgain {
			g.Go(func() (err error) {
				seen.Containers, err = host.Docker.Containers(ctx)
				seen.Adoptable = recognize.Containers(seen.Containers)
				return err
			})
		}
		// This run may have pulled some images.
		if s.Env.Saved != nil {
			g.Go(func() (err error) { seen.Images, err = host.Docker.Images(ctx); return err })
		}
		seen.Firewalls = nil
		if withFirewalls[n.Name] {
			g.Go(func() error { seen.Firewalls = readFirewalls(ctx, s, n.Name); return nil })
		}
		facts, err := host.Facts(ctx, actual.Query(s.Config, n))
		if err == nil {
			seen.Facts = &facts
		}
		return errors.Join(err, g.Wait())
	})
}

// Depth says how much [Inspect] reads.
type Depth struct {
	// Objects compares every object and release with the desired cluster, which is the costly part.
	// Without it, Inspect asks Docker about every container's restarts instead.
	Objects bool
	// AfterEtcd, if set, gets etcd's members as soon as they are known. Its error ends the inspection at once.
	AfterEtcd func(actual.Cluster) error
}

// Inspect probes the components, and reads etcd and the API.
func Inspect(ctx context.Context, s *Session, d *desired.Cluster, depth Depth) error {
	inspection, err := useKeysAndHeadStart(ctx, s, d.State)
	if err != nil {
		return err
	}
	ctx, refuse := context.WithCancelCause(ctx)
	defer refuse(nil)
	// Each of these reads its own copy, and writes its own result.
	before := s.Actual
	var api *actual.API
	var controlPlane hosting.Status
	var reads sync.WaitGroup
	reads.Go(func() { probeComponents(ctx, s, d, !depth.Objects) })
	reads.Go(func() {
		objects := comparedObjects(d, before, depth)
		api = confirmUnready(func() *actual.API { return readAPI(ctx, s, objects) })
	})
	reads.Go(func() {
		var err error
		if controlPlane, err = s.ControlPlane.Inspect(ctx, d, before.HostCluster, depth.Objects); err != nil {
			refuse(err)
		}
	})
	withEtcd := before
	reads.Go(func() {
		withEtcd.Etcd, withEtcd.EtcdClusters = readEtcd(ctx, s, inspection)
		if depth.AfterEtcd == nil {
			return
		}
		if err := depth.AfterEtcd(withEtcd); err != nil {
			refuse(err)
		}
	})
	reads.Wait()
	s.Actual = withEtcd
	s.Actual.API, s.Actual.HostCluster = api, controlPlane
	deferCutOffNodes(ctx, s, d)
	if err := readStaticPods(ctx, s, d); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	if !depth.Objects || ctx.Err() != nil {
		return context.Cause(ctx)
	}
	err = errors.Join(readReleases(ctx, s, d), readPodImages(ctx, s, d))
	return cmp.Or(context.Cause(ctx), err)
}

// readEtcd reads the members, compares their data, and asks the log of each member that is down why it is down.
func readEtcd(ctx context.Context, s *Session, inspection etcd.Inspection) (etcd.Members, [][]string) {
	status := inspection.Finish(ctx)
	members := status.Members
	for _, n := range s.Nodes {
		h := s.Actual.Hosts[n.Name]
		h.EtcdDamage = ""
		if status.Failures[n.Name] != nil && members.Quorum() && h.Containers[services.Etcd].Ours() {
			h.EtcdDamage = probe.EtcdDamage(ctx, s.Env, n.Name)
		}
	}
	return members, status.Clusters
}

func probeComponents(ctx context.Context, s *Session, d *desired.Cluster, allRestarts bool) {
	type target struct {
		host      string
		component *services.Component
	}
	var targets []target
	for _, n := range s.Nodes {
		seen := s.Actual.Hosts[n.Name]
		seen.Unhealthy = map[string]string{}
		for i, c := range d.Components[n.Name] {
			container := seen.Containers[c.Spec.Name]
			// A probe that is a command may change with the container's spec, so the old container cannot be asked yet.
			probeMayDiffer := c.Probe.URL == "" && len(c.Spec.Differences(container)) > 0
			if container.Running && container.Ours() && !probeMayDiffer {
				targets = append(targets, target{n.Name, &d.Components[n.Name][i]})
			}
		}
	}
	Each(targets, max(s.Options.ParallelReads, len(services.Names())), func(_ int, t target) {
		if err := checkComponent(ctx, s.Env, t.host, *t.component, allRestarts); err != nil {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.Actual.Hosts[t.host].Unhealthy[t.component.Spec.Name] = err.Error()
		}
	})
}

// checkComponent probes a component. It also asks Docker about restarts: with allRestarts, or if the component
// would pass its probe between two exits.
func checkComponent(ctx context.Context, env *plan.Env, host string, c services.Component, allRestarts bool) error {
	var g errgroup.Group
	g.Go(func() error { return probe.Component(ctx, env, host, c) })
	if allRestarts || services.WaitsToLead(c.Spec.Name) {
		g.Go(func() error {
			status, err := env.Hosts[host].Docker.Inspect(ctx, c.Spec.Name)
			if err == nil && status.KeepsExiting() {
				return fmt.Errorf("it keeps exiting, and has been restarted %d times", status.Restarts)
			}
			return err
		})
	}
	return g.Wait()
}
