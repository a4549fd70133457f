package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/adopt"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/phase/backup"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/snapshot"
	"github.com/slipway-k8s/slipway/internal/snapshotstore"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
)

// A Fetch gives a restore its data, once the hosts have been read.
type Fetch func(context.Context, *observe.Session) (backup.Source, error)

// Restore replaces etcd's data, and then starts the cluster. Without apply, it only plans.
func Restore(ctx context.Context, r *Run, fetch Fetch, apply bool) (Result, error) {
	ctx, err := surveyForRestore(ctx, r, apply)
	if err != nil {
		return Result{}, err
	}
	from, err := fetch(ctx, r.Session)
	if err != nil {
		return Result{}, err
	}
	defer from.File.Discard()
	p, err := planRestore(ctx, r, from)
	if err != nil || !apply {
		return Result{Plan: r.withNotes(p), Preview: true}, err
	}
	if err := r.Apply(ctx, p); err != nil {
		return Result{}, err
	}
	// That plan has said what follows, and to stop at a question now would leave the cluster down.
	r.agreed = everyStep
	if err := r.refresh(ctx); err != nil {
		return Result{}, err
	}
	return r.converge(ctx, true)
}

func surveyForRestore(ctx context.Context, r *Run, lock bool) (context.Context, error) {
	s := r.Session
	s.Actual.Adoption.MayTakeOver = true
	if err := errors.Join(readSupplied(r), readForHosts(ctx, r, false)); err != nil {
		return ctx, err
	}
	ctx, err := observe.Survey(ctx, s, observe.Request{Lock: lock, Restoring: true})
	if err != nil {
		return ctx, errors.Join(s.Unreachable, err)
	}
	if s.Unreachable != nil {
		return ctx, fmt.Errorf("%w\nevery host in cluster.yml is needed, "+
			"since a host that came back later would bring the old data with it\n"+
			"remove the hosts that are gone from cluster.yml, and wipe them before they return", s.Unreachable)
	}
	return ctx, checkFlags(s)
}

func planRestore(ctx context.Context, r *Run, from backup.Source) (plan.Plan, error) {
	s := r.Session
	if !from.Rehearse {
		if err := checkOriginalIsGone(ctx, s, from.State); err != nil {
			return plan.Plan{}, err
		}
		snapshotstore.HoldBackUploads(ctx, s)
	}
	plugin := adopt.PluginToInstall(s.Config, actual.Cluster{State: from.State}, r.request)
	if err := readPublished(ctx, s, plugin); err != nil {
		return plan.Plan{}, err
	}
	return PlanRestore(s.Config, s.Actual, from, r.request, time.Now())
}

// checkOriginalIsGone refuses a second live cluster with the same keys and workloads.
// Hosts that hold any cluster are the original's own.
func checkOriginalIsGone(ctx context.Context, s *observe.Session, then *state.State) error {
	if !s.Actual.Unused() {
		return nil
	}
	served, _ := observe.AtEndpoint(ctx, s) // no answer is what a disaster looks like
	for _, keys := range []*state.State{then, s.Actual.State} {
		if served != nil && keys != nil && keys.PKI.Authorities[pki.KubernetesCA].Signed(served) {
			return fmt.Errorf("the original cluster still answers at api_endpoint %s, "+
				"and this copy would have its keys and run its workloads too\n"+
				"to look at the snapshot, add --rehearse; to move the cluster, power off the old control plane first",
				s.Config.APIEndpoint)
		}
	}
	return nil
}

// FromSurvivor is the [Fetch] that takes the data of one member of an etcd that has lost its quorum.
func FromSurvivor(host string) Fetch {
	return func(ctx context.Context, s *observe.Session) (backup.Source, error) {
		if err := checkQuorumIsLost(ctx, s, host); err != nil {
			return backup.Source{}, err
		}
		file, err := snapshot.NewFile()
		name := "recovered-" + time.Now().UTC().Format("20060102T150405Z")
		return backup.Source{Name: name, File: file, State: s.Actual.State, Survivor: host}, err
	}
}

// checkQuorumIsLost does not take silence for an answer: a member that the workstation cannot read is asked on its
// own host.
func checkQuorumIsLost(ctx context.Context, s *observe.Session, survivor string) error {
	if !s.Actual.Established() {
		return observe.ErrNoCluster
	}
	if err := s.UseKeys(s.Actual.State); err != nil {
		return err
	}
	status := s.Env.Etcd.Status(ctx)
	s.Actual.Etcd, s.Actual.EtcdClusters = status.Members, status.Clusters
	if err := backup.CheckSurvivor(s.Config, s.Actual, survivor); err != nil {
		return err
	}
	for _, host := range slices.Sorted(maps.Keys(status.Failures)) {
		if err := confirmNoQuorum(ctx, s.Env.Hosts[host].Docker, status.Failures[host]); err != nil {
			return fmt.Errorf("%s: %w", host, err)
		}
	}
	return nil
}

// An etcdHost is the part of a host's Docker that asks a member about its health.
type etcdHost interface {
	Exec(ctx context.Context, container string, argv []string, stdin string) (string, error)
	Inspect(ctx context.Context, container string) (docker.Status, error)
}

// confirmNoQuorum returns nil only if the host's member says that it is unhealthy, or does not keep running.
// readErr is why the workstation could not read the member.
func confirmNoQuorum(ctx context.Context, host etcdHost, readErr error) error {
	_, probeErr := host.Exec(ctx, services.Etcd, []string{"/usr/local/bin/etcdctl", "endpoint", "health"}, "")
	if probeErr == nil {
		return fmt.Errorf("etcd has a quorum there, but its members cannot be read from here: %w\n"+
			"check that sshd forwards to %s, and that the state is this cluster's", readErr, services.LocalEtcd)
	}
	container, err := host.Inspect(ctx, services.Etcd)
	_, answered := errors.AsType[*docker.ExitError](probeErr)
	runsSteadily := container.Running && container.Restarts == 0
	if err != nil || runsSteadily && !answered {
		return fmt.Errorf("it is not known whether etcd has a quorum there: %w", cmp.Or(err, probeErr))
	}
	return nil
}
