// Package maintain takes hosts out of service one batch at a time, to run a command on them or to reboot them.
package maintain

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/health"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/limit"
	"github.com/slipway-k8s/slipway/internal/phase/workload"
	"github.com/slipway-k8s/slipway/internal/plan"
)

// ErrHostsAreBack means that hosts which were rebooting answer now, so the cluster must be observed anew.
var ErrHostsAreBack = errors.New("a host was still rebooting, and answers now; run the same command again")

// An input is all that planning reads.
type input struct {
	phase.Input
	request Request
	chosen  phase.Nodes
	// records has this maintenance only if the run goes on with it.
	records records
	record  record
	hosts   map[string]hostFacts // of the chosen hosts that answer
	locks   locks
}

type hostFacts struct {
	progress
	whyReboot string // read only if that decides whether there is anything to do
}

func (in input) resumes() bool {
	_, unfinished := in.records[in.request.key()]
	return unfinished
}

// Plan reads the rest of what a maintenance depends on, and plans it. The session has inspected the cluster.
// With wait, it waits for the hosts that an interrupted run has left rebooting.
func Plan(ctx context.Context, s *observe.Session, d *desired.Cluster, r Request, wait bool) (plan.Plan, error) {
	in, err := newInput(s, d, r.Hosts)
	if err != nil {
		return plan.Plan{}, err
	}
	in.request, in.locks = r.withDefaults(), sessionLocks{s}
	if err := in.readRecord(ctx, s.Env.API, d.Now); err != nil {
		return plan.Plan{}, err
	}
	rebooting := in.Unreachable.Where(func(n config.Node) bool { return kube.Withdrawn(in.Actual.API.Node(n.Name)) })
	if wait && in.resumes() && rebooting != nil {
		return plan.Plan{}, awaitRebooting(ctx, s, rebooting, in.request.Timeout)
	}
	if err := in.readHosts(ctx, s); err != nil {
		return plan.Plan{}, err
	}
	if err := checkSafe(in); err != nil {
		return plan.Plan{}, err
	}
	in.Actual.API.Workloads, err = kube.ReadWorkloads(ctx, s.Env.API)
	if err != nil {
		return plan.Plan{}, err
	}
	return planMaintenance(in)
}

// newInput refuses a cluster that is in the middle of something else.
func newInput(s *observe.Session, d *desired.Cluster, hosts []string) (input, error) {
	in := input{Input: phase.NewInput(d, s.Actual, nil, phase.Options{})}
	names, err := limit.Resolve(s.Config, hosts)
	in.chosen = phase.Nodes(d.Nodes).Where(func(n config.Node) bool { return names == nil || names[n.Name] })
	unknown := in.chosen.Where(func(n config.Node) bool {
		_, inCluster := s.Actual.State.Node(n.Name)
		return !inCluster
	})
	switch causes := health.Causes(s.Config, s.Actual); {
	case err != nil:
		return in, err
	case causes != nil:
		return in, errors.New(strings.Join(causes, "\n"))
	case in.State.Rehearsal:
		return in, errors.New("this cluster is a rehearsal of a restore, which has no nodes to maintain")
	case in.State.Adoption.Mixed():
		return in, errors.New("an adoption was interrupted\n" +
			"`slipway adopt` continues it, and `slipway adopt --rollback` undoes it")
	case unknown != nil:
		return in, fmt.Errorf("these nodes of cluster.yml are not in the cluster: %s\nrun `slipway up` first",
			plan.ShortList(unknown.Names()))
	case in.Actual.API == nil:
		return in, errors.Join(s.Unreachable,
			errors.New("no API server answers, so no node can be drained\nsee `slipway status`"))
	}
	return in, nil
}

func (in *input) readRecord(ctx context.Context, api *kube.Client, now time.Time) (err error) {
	if in.records, err = readRecords(ctx, api, now); err != nil {
		return err
	}
	if in.request.Restart {
		in.records = in.records.without(in.request.key())
	}
	if in.resumes() {
		in.record = in.records[in.request.key()]
		return nil
	}
	replicas, err := kube.CountReplicas(ctx, api)
	in.record = newRecord(now)
	in.record.Baseline = *workload.BaselineOf(replicas)
	return err
}

func (in *input) readHosts(ctx context.Context, s *observe.Session) error {
	nodes := in.chosen.Where(func(n config.Node) bool { return in.Host(n.Name) != nil })
	onlyIfNeeded := in.request.Reboot == IfNeeded && len(in.request.Command) == 0
	found, errs := make([]hostFacts, len(nodes)), make([]error, len(nodes))
	observe.Each(nodes, s.Options.Parallel, func(i int, n config.Node) {
		m := machine{s.Env.Hosts[n.Name].Docker.Script, in.record.ID}
		found[i].progress, errs[i] = m.progress(ctx)
		if errs[i] == nil && onlyIfNeeded {
			found[i].whyReboot, errs[i] = m.whyReboot(ctx)
		}
		if errs[i] != nil {
			errs[i] = plan.Refuse(n.Name, errs[i])
		}
	})
	in.hosts = map[string]hostFacts{}
	for i, n := range nodes {
		in.hosts[n.Name] = found[i]
	}
	return errors.Join(errs...)
}

func awaitRebooting(ctx context.Context, s *observe.Session, nodes phase.Nodes, limit time.Duration) error {
	names := plan.ShortList(nodes.Names())
	s.Options.Log.Infof("waiting for %s, which an earlier run has rebooted", names)
	if err := observe.AwaitHosts(ctx, s, nodes, limit); err != nil {
		return fmt.Errorf("%s has not come back from its reboot: %w\n%s", names, err, notBackFix)
	}
	return ErrHostsAreBack
}

// locks is how a step gives up the lock on a host that may restart.
type locks interface {
	release(ctx context.Context, n config.Node) error
	retake(ctx context.Context, n config.Node) error
}

type sessionLocks struct{ session *observe.Session }

func (l sessionLocks) release(ctx context.Context, n config.Node) error {
	return observe.Unlock(ctx, l.session, n.Name)
}

func (l sessionLocks) retake(ctx context.Context, n config.Node) error {
	return observe.Relock(ctx, l.session, n)
}
