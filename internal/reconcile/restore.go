package reconcile

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/adopt"
	"github.com/slipway-k8s/slipway/internal/controlplane"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/addon"
	"github.com/slipway-k8s/slipway/internal/phase/backup"
	"github.com/slipway-k8s/slipway/internal/phase/canal"
	"github.com/slipway-k8s/slipway/internal/phase/component"
	"github.com/slipway-k8s/slipway/internal/phase/persist"
	"github.com/slipway-k8s/slipway/internal/phase/preflight"
	"github.com/slipway-k8s/slipway/internal/phase/tunnel"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
)

// restorePhases puts a snapshot's data on every etcd member. It leaves starting the cluster to the next plan, of `up`.
func restorePhases(in phase.Input, cp controlplane.Restore, from backup.Source) phase.Func {
	// A cluster that another tool still runs stays that tool's until nothing is likely to fail any more.
	prepareEarly, prepare := phase.Func(phase.Skip), cp.Prepare
	if in.Actual.Empty() && !in.Actual.Unused() {
		prepareEarly, prepare = prepare, prepareEarly
	}
	// After a restore that was interrupted, the older copy may be the only one of the data from before that restore.
	deleteOldData := cp.DeleteOldData
	if in.Actual.Empty() || in.Actual.State.Restoring != "" {
		deleteOldData = phase.Skip
	}
	return phase.Sequence(
		preflight.CheckAndPull,
		cp.CheckRoom,
		prepareEarly,
		saveStateOfNewHosts,
		cp.CopyState,
		markNewHosts,
		prepare,
		record("a restore begins", func(s *state.State) { s.Restoring = cp.ResumeWith }),
		adopt.CleanForRestore,
		stopCluster,
		cp.SwapData,
		record("the data is restored", func(s *state.State) { from.NoteRestored(s, in.Desired.Now) }),
		cp.CleanUp,
		deleteOldData,
		announceRest(from),
	)
}

// PlanRestore plans a restore of a snapshot, or a recovery from one member.
func PlanRestore(
	c *config.Config, seen actual.Cluster, from backup.Source, request desired.Request, now time.Time,
) (plan.Plan, error) {
	b := new(plan.Builder)
	in, cp, err := restoreInput(c, seen, from, request, now)
	if err == nil {
		// Whatever would stop the run afterwards must do so now, while the cluster is as it was.
		err = errors.Join(in.Desired.IssueError, preflight.CheckImmutable(in), addon.CheckIngressGuards(in),
			canal.CheckRestore(b, in, from.State), adopt.CheckEdgeNodes(in),
			checkAll(b, in, preflight.CheckHosts, tunnel.Check, cp.Check))
	}
	if err != nil {
		return plan.Plan{}, fmt.Errorf("the snapshot %s cannot be restored: %w", from.Name, err)
	}
	if seen.Empty() {
		in.State.Restoring = from.Name
	}
	b.State = in.State
	b.Fail(restorePhases(in, cp.Restore(in, from), from)(b, in))
	return b.Result()
}

func restoreInput(
	c *config.Config, seen actual.Cluster, from backup.Source, request desired.Request, now time.Time,
) (in phase.Input, cp controlplane.Planner, err error) {
	if err := backup.CheckTarget(c, seen, from); err != nil {
		return in, nil, err
	}
	request.ReadKeys = from.State.Encryption
	if seen.State != nil {
		request.ReadKeys = slices.Concat(request.ReadKeys, seen.State.Encryption)
	}
	seen.State = backup.StateForRestore(seen, from, now)
	if err := prepareState(c, seen, from, now); err != nil {
		return in, nil, err
	}
	for _, authority := range seen.State.PKI.Authorities {
		request.CA = request.CA || authority.Issuer.Expired(now)
	}
	d, err := BuildDesired(c, seen, request, now)
	if err == nil {
		err = backup.CheckReadable(d, from)
	}
	if err != nil {
		return in, nil, err
	}
	in, cp, err = NewInput(d, seen, phase.Options{SkipPortCheck: true})
	// Whatever is stopped must be known to be able to start again, so every image and flag is checked.
	for _, n := range in.Online {
		for _, one := range d.Components[n.Name] {
			in.Changes = append(in.Changes, phase.Change{Host: n.Name, Component: one, Deploys: true})
		}
	}
	return in, cp, err
}

// prepareState checks the hosts against the restore's own copy of the state, and then changes that copy.
func prepareState(c *config.Config, seen actual.Cluster, from backup.Source, now time.Time) error {
	s := seen.State
	if !s.Established {
		return errors.New("these hosts hold a part of a cluster that never had data\n" +
			"first clean the hosts with `slipway remove`")
	}
	err := errors.Join(observe.CheckOwner(c, seen), KindOf(c).CheckLocation(seen, true),
		backup.CheckNobodyLeaves(c, seen))
	if err != nil {
		return err
	}
	policy := services.Policy(adopt.WithDefaults(c, s))
	if err := adopt.FinishAtOnce(s, policy, now); err != nil {
		return err
	}
	if err := backup.ShutOutOldHosts(s, seen.Hosts, policy, now); err != nil {
		return err
	}
	s.Nodes = backup.NodesForRestore(c, seen)
	if from.Rehearse && seen.Empty() {
		return backup.BeginRehearsal(s, policy, now)
	}
	return nil
}

func record(reason string, change func(*state.State)) phase.Func {
	return func(b *plan.Builder, in phase.Input) error {
		persist.Record(b, in, reason, change)
		return nil
	}
}

func saveStateOfNewHosts(b *plan.Builder, in phase.Input) error {
	if in.Actual.Empty() {
		b.Add("Save the state", persist.SaveState{State: in.State, Reason: "for a cluster on new hosts", KeepOld: true})
	}
	return nil
}

func markNewHosts(b *plan.Builder, in phase.Input) error {
	var steps []plan.Step
	for _, n := range in.Online {
		if h := in.Host(n.Name); h.Marker() == nil || n.Is(config.Etcd) && !h.MarkedForEtcd() {
			marker := persist.MarkerFile(persist.Marker(in, n))
			steps = append(steps, persist.WriteFiles{Host: n.Name, Files: []docker.File{marker}})
		}
	}
	b.Add("Mark new hosts", steps...)
	return nil
}

func stopCluster(b *plan.Builder, in phase.Input) error {
	var steps []plan.Step
	for _, n := range in.Online {
		names := slices.DeleteFunc(services.StoppedForRestore(), func(name string) bool {
			return !in.Host(n.Name).Has(name)
		})
		if len(names) > 0 {
			steps = append(steps, component.RemoveContainers{Host: n.Name, Names: names})
		}
	}
	b.Add("Stop the cluster", steps...)
	return nil
}

func announceRest(from backup.Source) phase.Func {
	return func(b *plan.Builder, in phase.Input) error {
		b.Notes = append(b.Notes, from.Note(in.Desired.Now))
		var lost []string
		for _, n := range b.State.LeavingNodes() {
			lost = append(lost, n.Name)
		}
		if lost != nil && !from.Rehearse {
			b.PlanLater("delete", "the nodes "+plan.ShortList(lost), "they are not in cluster.yml; their hosts "+
				"are left alone")
		}
		b.PlanLater("start", "the cluster", "this is planned once the data is in place")
		return nil
	}
}
