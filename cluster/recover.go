package cluster

import (
	"context"
	"errors"
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
)

// RecoverState fetches the state from the hosts, over SSH alone, and returns
// where it wrote it. A file that was there is kept under another name.
func RecoverState(ctx context.Context, c *config.Config, o Options) (string, error) {
	return recoverFile(ctx, c, o, func(s *session, found *state.State) (string, error) {
		if err := s.files.CheckSeal(); err != nil {
			return "", err
		}
		if err := s.setAside(s.files.State); err != nil {
			return "", err
		}
		return s.files.State, s.files.Save(found)
	})
}

// RecoverKubeconfig is [RecoverState] for the admin's kubeconfig.
func RecoverKubeconfig(ctx context.Context, c *config.Config, o Options) (string, error) {
	return recoverFile(ctx, c, o, func(s *session, found *state.State) (string, error) {
		keys := keysOf(c, found)
		running := slices.DeleteFunc(slices.Clone(s.nodes), func(n config.Node) bool { return !s.world.Hosts[n.Name].Containers[services.APIServer].Running })
		content, err := keys.AdminKubeconfig(keys.AdminServers(append(running, c.NodesWith(config.ControlPlane)...))[0])
		if err == nil {
			err = s.setAside(s.files.Kubeconfig)
		}
		if err != nil {
			return "", err
		}
		return s.files.Kubeconfig, state.WritePrivate(s.files.Kubeconfig, content)
	})
}

func (s *session) setAside(path string) error {
	aside, err := state.SetAside(path)
	if aside != "" {
		s.options.Log.Infof("the file that was there is now %s", aside)
	}
	return err
}

func recoverFile(ctx context.Context, c *config.Config, o Options, write func(*session, *state.State) (string, error)) (string, error) {
	s, err := newSession(c, o)
	if err != nil {
		return "", err
	}
	defer s.close(ctx)
	// The workstation's state may be the very thing that is broken.
	s.stateless = true
	if err := s.lookAtHostCluster(ctx); err != nil {
		return "", err
	}
	s.nodes, err = s.connect(ctx, slices.DeleteFunc(s.nodes, func(n config.Node) bool { return !holdsLock(n) }))
	if len(s.nodes) == 0 && err != nil {
		return "", err
	} else if err != nil {
		s.options.Log.Warn(err)
	}
	if err := s.checkBeforeHelpers(ctx); err != nil {
		return "", err
	}
	if ctx, err = s.occupy(ctx, s.nodes, true); err != nil {
		return "", err
	}
	if err := s.gatherFacts(ctx, s.nodes); err != nil {
		return "", err
	}
	copies, err := s.stateCopies(ctx, nil)
	if err != nil {
		return "", err
	}
	found, err := plan.Newest(nil, copies)
	if err == nil && found == nil {
		found, err = s.stateFromSnapshot(ctx)
	}
	if err != nil {
		return "", err
	}
	s.world.State = found
	if err := plan.CheckName(c, s.clusterNames(ctx)); err != nil {
		return "", err
	}
	return write(s, found)
}

func (s *session) stateFromSnapshot(ctx context.Context) (*state.State, error) {
	for _, listed := range s.snapshots(ctx) {
		fetched, err := s.fetchSnapshot(ctx, SnapshotOptions{Name: listed.Name}, s.hostCopies(listed))
		if err != nil {
			s.options.Log.Warn(err)
			continue
		}
		fetched.File.Discard()
		// Snapshots outlive their cluster, so one may be of an earlier cluster on these hosts.
		if s.world.Hosted.ClusterID == fetched.State.ClusterID || slices.ContainsFunc(s.nodes, func(n config.Node) bool { return s.world.Hosts[n.Name].ClusterID() == fetched.State.ClusterID }) {
			s.options.Log.Warnf("no host has a copy of the state, so the one in the snapshot %s is used", listed.Name)
			return fetched.State, nil
		}
	}
	return nil, errors.New("no host of this file has a copy of the state, or a snapshot of its cluster")
}
