package observe

import (
	"context"
	"fmt"
	"os"
	"os/user"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/controlplane"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/images"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/image"
	"github.com/slipway-k8s/slipway/internal/phase/node"
	"github.com/slipway-k8s/slipway/internal/plan"
)

// HoldsLock is true of an etcd or control-plane node. Two runs on one cluster share such a host,
// whatever their files say about workers.
func HoldsLock(n config.Node) bool { return n.Is(config.Etcd) || n.Is(config.ControlPlane) }

// LockControlPlane takes the control plane's own lock, if it has one. The returned context ends if the lock is lost.
func LockControlPlane(ctx context.Context, s *Session) (context.Context, error) {
	lock, err := s.ControlPlane.Lock(ctx, holder())
	if lock == nil {
		return ctx, err
	}
	guarded, lose := context.WithCancelCause(ctx)
	hold(s, lock, hostCluster, lose)
	// A run that ended just now may have changed the state and the control plane.
	if err := s.readFiles(); err != nil {
		return guarded, err
	}
	return guarded, s.ReadControlPlane(guarded)
}

// LockHosts starts the helper on the session's hosts, and takes their locks. The returned context ends if one is lost.
func LockHosts(ctx context.Context, s *Session) (context.Context, error) {
	if err := CheckHosts(s.Actual); err != nil || len(s.Nodes) == 0 {
		return ctx, err
	}
	guarded, lose := context.WithCancelCause(ctx)
	s.lose = lose
	if err := startNewHelpers(ctx, s, s.Nodes); err != nil {
		return guarded, err
	}
	// A run that ended just now may have changed the files.
	return guarded, s.readFiles()
}

// startNewHelpers also notes the hosts that had nothing of Slipway's.
func startNewHelpers(ctx context.Context, s *Session, nodes []config.Node) error {
	var unused []string
	for _, n := range nodes {
		if h := s.Actual.Hosts[n.Name]; h.ClusterID() == "" && !h.Containers[docker.HelperName].Ours() {
			unused = append(unused, n.Name)
		}
	}
	if err := startHelpers(ctx, s, nodes, s.lose); err != nil {
		return err
	}
	s.newHelpers = unused
	return nil
}

// startHelpers starts each host's helper, and takes its lock. If lose is nil, the run may go on without these locks.
func startHelpers(ctx context.Context, s *Session, nodes []config.Node, lose func(error)) error {
	helper, err := helperSpec(s)
	if err != nil {
		return err
	}
	first := max(0, slices.IndexFunc(nodes, HoldsLock))
	contest := newContest(nodes[first].Name)
	start := func(n config.Node, report plan.Report) error {
		take := func() (*hosts.Lock, error) { return startHelper(ctx, s, n, helper, report) }
		lock, err := contest.enter(ctx, n.Name, take)
		if lock != nil {
			hold(s, lock, n.Name, lose)
		}
		return err
	}
	// One host goes first, so that a run which does not get through starts and replaces no other helper.
	what := plan.Description{Action: "start", Subject: "the helper"}
	s.Options.Watcher.Stage("Prepare", len(nodes))
	if err := s.OnHosts(nodes[first:first+1], what, start); err != nil {
		return err
	}
	return s.OnHosts(slices.Delete(slices.Clone(nodes), first, first+1), what, start)
}

// withoutHelper lists the session's nodes whose helper is not running, or not up to date.
func withoutHelper(s *Session) ([]config.Node, error) {
	helper, err := helperSpec(s)
	if err != nil {
		return nil, err
	}
	return phase.Nodes(s.Nodes).Where(func(n config.Node) bool {
		current := s.Actual.Hosts[n.Name].Containers[helper.Name]
		return !current.Running || len(helper.Differences(current)) > 0
	}), nil
}

func helperSpec(s *Session) (docker.Spec, error) {
	version, err := desired.Version(s.Config, s.Actual)
	if err != nil {
		return docker.Spec{}, err
	}
	return docker.HelperSpec(s.Config.Images(version).Helper), nil
}

// hold keeps a lock until the session closes.
// Unless lose is nil, the loss of the lock ends the run, and lets nothing more reach any host.
func hold(s *Session, lock controlplane.Lock, place string, lose func(error)) {
	if lose != nil {
		s.Env.Fence.Add(place, lock)
		go func() {
			<-lock.Gone()
			if err := s.Env.Fence.Check(); err != nil {
				lose(err)
			}
		}()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.locks[place] = lock
}

// removeNewHelpers leaves unused hosts as they were found, after a run that has changed nothing else.
func removeNewHelpers(ctx context.Context, s *Session) {
	if s.Changed || s.Env.Fence.Check() != nil {
		return
	}
	Each(s.newHelpers, s.Options.Parallel, func(_ int, host string) {
		if err := (node.RemoveHelper{Host: host}).Run(context.WithoutCancel(ctx), s.Env, nil); err != nil {
			s.Options.Log.Warnf("a helper container is left on %s: %v", host, err)
		}
	})
}

func startHelper(
	ctx context.Context, s *Session, n config.Node, helper docker.Spec, report plan.Report,
) (*hosts.Lock, error) {
	host, seen := s.Env.Hosts[n.Name], s.Actual.Hosts[n.Name]
	lock := func() (*hosts.Lock, error) {
		if !HoldsLock(n) {
			return nil, nil
		}
		return host.Lock(ctx, holder())
	}
	if current := seen.Containers[helper.Name]; current.Running {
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
		if err := pullHelper(ctx, s, n.Name, helper.Image, report); err != nil {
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

// pullHelper runs before any plan, so it gets the login and writes the registries' CAs by itself.
func pullHelper(ctx context.Context, s *Session, host, reference string, report plan.Report) (err error) {
	c := *s.Config
	if c.RegistryFor(reference).Password == "" {
		c.PrivateRegistries, err = images.Logins(ctx, c.PrivateRegistries)
		if err != nil {
			return err
		}
	}
	if err := (image.TrustRegistries{Host: host, CAs: c.RegistryCAs()}).Run(ctx, s.Env, report); err != nil {
		return err
	}
	return image.PullOn(&c, s.Actual, host, reference).Run(ctx, s.Env, report)
}

// holder describes this run, for the error that another run gets when the lock is taken.
func holder() string {
	name := "someone"
	if me, err := user.Current(); err == nil {
		name = me.Username
	}
	machine, _ := os.Hostname() // the text is still of use without it
	return fmt.Sprintf("%s on %s, process %d, since %s", name, machine, os.Getpid(), time.Now().Format(time.RFC3339))
}
