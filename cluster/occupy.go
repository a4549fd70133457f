package cluster

import (
	"context"
	"fmt"
	"os"
	"os/user"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/images"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/step"
)

// occupy starts each host's helper and takes the locks. If they are vital, the context that it returns ends when one is lost.
func (s *session) occupy(ctx context.Context, nodes []config.Node, vital bool) (context.Context, error) {
	if err := plan.CheckStrangers(s.world); err != nil || len(nodes) == 0 {
		return ctx, err
	}
	helper, err := s.helperSpec()
	if err != nil {
		return ctx, err
	}
	var untouched []string
	for _, n := range nodes {
		if h := s.world.Hosts[n.Name]; h.ClusterID() == "" && !h.Containers[helper.Name].Ours() {
			untouched = append(untouched, n.Name)
		}
	}
	guarded, lose := context.WithCancelCause(ctx)
	occupy := func(n config.Node, report step.Report) error {
		lock, err := s.occupyHost(ctx, n, helper, report)
		if lock == nil {
			return err
		}
		s.keep(lock, n.Name, lose, vital)
		return err
	}
	// One host goes first, so that of two runs that start together one gets through.
	first := max(0, slices.IndexFunc(nodes, holdsLock))
	what := step.Description{Action: "start", Subject: "the helper"}
	s.watcher.Stage("Prepare", len(nodes))
	if err := s.onHosts(nodes[first:first+1], what, occupy); err != nil {
		return guarded, err
	}
	if err := s.onHosts(slices.Delete(slices.Clone(nodes), first, first+1), what, occupy); err != nil {
		return guarded, err
	}
	if !vital {
		return ctx, nil
	}
	s.newHelpers = untouched
	// A run that ended just now may have changed them.
	return guarded, s.loadFiles()
}

func (s *session) helperSpec() (docker.Spec, error) {
	version, err := plan.VersionOf(s.config, s.world)
	if err != nil {
		return docker.Spec{}, err
	}
	return docker.HelperSpec(s.config.Images(version).Helper), nil
}

// keep holds a lock until the session closes. If it is vital, its loss ends the run, and lets nothing more reach any host.
func (s *session) keep(l lock, place string, lose func(error), vital bool) {
	if vital {
		s.env.Fence.Add(place, l)
		go func() {
			<-l.Gone()
			if err := s.env.Fence.Check(); err != nil {
				lose(err)
			}
		}()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.locks = append(s.locks, l)
}

// removeNewHelpers leaves empty hosts as they were found, after a run that has changed nothing else.
func (s *session) removeNewHelpers(ctx context.Context) {
	if s.changed || s.env.Fence.Check() != nil {
		return
	}
	var g errgroup.Group
	g.SetLimit(s.options.Parallel)
	for _, host := range s.newHelpers {
		g.Go(func() error { return step.RemoveHelper{Host: host}.Run(context.WithoutCancel(ctx), &s.env, nil) })
	}
	if err := g.Wait(); err != nil {
		s.options.Log.Warnf("a helper container is left on a host: %v", err)
	}
}

// Two runs on one cluster share an etcd or control-plane host, whatever their files say of workers.
func holdsLock(n config.Node) bool { return n.Is(config.Etcd) || n.Is(config.ControlPlane) }

func (s *session) occupyHost(ctx context.Context, n config.Node, helper docker.Spec, report step.Report) (*hosts.Lock, error) {
	host, seen := s.env.Hosts[n.Name], s.world.Hosts[n.Name]
	lock := func() (*hosts.Lock, error) {
		if !holdsLock(n) {
			return nil, nil
		}
		return host.Lock(ctx, holder())
	}
	current := seen.Containers[helper.Name]
	if current.Running {
		held, err := lock()
		if err != nil || len(helper.Differences(current)) == 0 {
			return held, err
		}
		// Nobody else is using the old helper, so it can go.
		if held != nil {
			held.Release(ctx)
		}
	}
	if !seen.Images.Has(helper.Image) {
		if err := s.pullHelper(ctx, n.Name, helper.Image, report); err != nil {
			return nil, fmt.Errorf("pull %s: %w", helper.Image, err)
		}
		seen.Images.Add(helper.Image)
	}
	if err := host.Docker.StartHelper(ctx, helper.Image); err != nil {
		return nil, err
	}
	seen.Containers[helper.Name] = helper.AsCreated()
	return lock()
}

// pullHelper comes before any plan, so it sees to the login and the CAs by itself.
func (s *session) pullHelper(ctx context.Context, host, image string, report step.Report) (err error) {
	c := *s.config
	if c.RegistryFor(image).Password == "" {
		if c.PrivateRegistries, err = images.Logins(ctx, c.PrivateRegistries); err != nil {
			return err
		}
	}
	if err := (step.TrustRegistries{Host: host, CAs: c.RegistryCAs()}).Run(ctx, &s.env, report); err != nil {
		return err
	}
	return s.world.Pull(&c, host, image).Run(ctx, &s.env, report)
}

func holder() string {
	name := "someone"
	if me, err := user.Current(); err == nil {
		name = me.Username
	}
	machine, _ := os.Hostname()
	return fmt.Sprintf("%s on %s, process %d, since %s", name, machine, os.Getpid(), time.Now().Format(time.RFC3339))
}
