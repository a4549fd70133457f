package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/snapshot"
	"github.com/slipway-k8s/slipway/services"
)

// RecoverEtcd rebuilds a cluster whose etcd has lost its quorum, from the data on one host. That data is first saved as a snapshot.
func RecoverEtcd(ctx context.Context, c *config.Config, o Options, host string) error {
	_, err := recoverEtcd(ctx, c, o, host, true)
	return err
}

// PreviewRecoverEtcd returns what [RecoverEtcd] would do, and changes nothing.
func PreviewRecoverEtcd(ctx context.Context, c *config.Config, o Options, host string) (Plan, error) {
	return recoverEtcd(ctx, c, o, host, false)
}

func recoverEtcd(ctx context.Context, c *config.Config, o Options, host string, apply bool) (Plan, error) {
	if c.Hosted != nil {
		return Plan{}, errors.New("a hosted etcd cannot be rebuilt from one member: run `slipway etcd snapshot-restore`")
	}
	i := slices.IndexFunc(c.Nodes, func(n config.Node) bool { return n.Is(config.Etcd) && (n.Name == host || n.Address == host) })
	if i < 0 {
		return Plan{}, fmt.Errorf("the file has no etcd node %q: give --from its hostname_override or address", host)
	}
	return restore(ctx, c, o, apply, func(ctx context.Context, s *session) (plan.Snapshot, error) {
		if err := s.checkQuorumIsLost(ctx, c.Nodes[i].Name); err != nil {
			return plan.Snapshot{}, err
		}
		file, err := snapshot.NewFile()
		name := "recovered-" + time.Now().UTC().Format("20060102T150405Z")
		return plan.Snapshot{Name: name, File: file, State: s.world.State, Survivor: c.Nodes[i].Name}, err
	})
}

// checkQuorumIsLost does not take silence for an answer: a member that the workstation cannot read is asked on its own host.
func (s *session) checkQuorumIsLost(ctx context.Context, survivor string) error {
	if err := s.checkExists(); err != nil {
		return err
	}
	if err := s.useKeys(s.world.State); err != nil {
		return err
	}
	sight := s.env.Etcd.Look(ctx)
	s.world.Etcd, s.world.EtcdClusters = sight.Members, sight.Clusters
	if err := plan.CheckSurvivor(s.config, s.world, survivor); err != nil {
		return err
	}
	for _, host := range slices.Sorted(maps.Keys(sight.Failures)) {
		engine := s.env.Hosts[host].Docker
		_, probeErr := engine.Exec(ctx, services.Etcd, []string{"/usr/local/bin/etcdctl", "endpoint", "health"}, "")
		if probeErr == nil {
			return fmt.Errorf("%s: etcd has a quorum there, but its members cannot be read from here: %w\n"+
				"check that sshd forwards to %s, and that the state is this cluster's", host, sight.Failures[host], services.LocalEtcd)
		}
		status, err := engine.Inspect(ctx, services.Etcd)
		if _, answered := errors.AsType[*docker.ExitError](probeErr); err != nil || !answered && status.Running && status.Restarts == 0 {
			return fmt.Errorf("%s: it is not known whether etcd has a quorum there: %w", host, cmp.Or(err, probeErr))
		}
	}
	return nil
}
