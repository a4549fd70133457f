package hosted

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/internal/hosting"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/phase/member"
	"github.com/slipway-k8s/slipway/internal/phase/node"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/internal/probe"
	"github.com/slipway-k8s/slipway/services"
)

// A Member is one of a hosted etcd's.
type Member struct {
	Pod, PeerURL string
	Workload     hosting.Workload
	// Persistent is set if it is sure to find its data in its next pod.
	Persistent bool
}

func (m Member) describe(action, reason string) plan.Description {
	return plan.Description{Host: m.Pod, Action: action, Subject: services.Etcd, Reason: reason, Gate: "the member is healthy"}
}

func (m Member) await(ctx context.Context, env *plan.Env, stale string, report plan.Report) (hosting.Member, error) {
	return hostCluster(env).Await(ctx, m.Pod, m.Workload, stale, func(note string) { report(0, 0, note) })
}

// current returns the member's pod with the present files, and if it may be replaced, of the present spec.
func (m Member) current(ctx context.Context, env *plan.Env, mayReplace bool, report plan.Report) error {
	pod, err := m.await(ctx, env, "", report)
	// A new pod is also the way around the pause before a container that was crashing is started again.
	if err == nil && mayReplace && (pod.Spec != m.Workload.Spec || pod.Crashing) {
		pod, err = m.await(ctx, env, pod.UID, report)
	}
	if err == nil && pod.Files != m.Workload.Files {
		return hostCluster(env).Refresh(ctx, m.Pod, m.Workload)
	}
	return err
}

// gate waits until the member has a leader. first, if set, must succeed before that.
func (m Member) gate(ctx context.Context, env *plan.Env, first func(context.Context) error) error {
	restarts := map[string]int32{}
	return poll.Until(ctx, probe.GateTimeout, func(ctx context.Context) (err error) {
		if first != nil {
			err = first(ctx)
		}
		if member, _ := env.Etcd.Members(ctx).Find(m.PeerURL); err == nil && member.Healthy {
			return poll.NotYet(hostCluster(env).Started(ctx, m.Pod))
		}
		pods, _ := hostCluster(env).PodsOf(ctx, services.Etcd) // they only explain
		own := kube.Readiness{Pods: slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.Name != m.Pod })}
		if pod := own.Crashing(restarts); pod != nil {
			return hostCluster(env).CrashError(ctx, pod)
		}
		return poll.NotYet(cmp.Or(err, fmt.Errorf("it has no leader\nsee `kubectl logs %s` in the host cluster", m.Pod)))
	})
}

// BootstrapMember starts one of a new etcd's first members.
type BootstrapMember struct {
	Member
	InitialCluster string
}

// Describe implements [plan.Step].
func (s BootstrapMember) Describe() plan.Description { return s.describe("create", "") }

// Run implements [plan.Step].
func (s BootstrapMember) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	if err := s.current(ctx, env, true, report); err != nil {
		return err
	}
	if err := hostCluster(env).FirstStart(ctx, s.Pod, "new", s.InitialCluster); err != nil {
		return err
	}
	return s.gate(ctx, env, nil)
}

// StartMember lets a member run with the data that it has, while there is no quorum to ask.
type StartMember struct{ Member }

// Describe implements [plan.Step].
func (s StartMember) Describe() plan.Description {
	return plan.Description{Host: s.Pod, Action: "start", Subject: services.Etcd, Reason: "it has no quorum"}
}

// Run implements [plan.Step].
func (s StartMember) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	if err := s.current(ctx, env, s.Persistent, report); err != nil {
		return err
	}
	return hostCluster(env).Release(ctx, s.Pod)
}

// AwaitQuorum waits for those members.
type AwaitQuorum struct{ Pods []string }

// Describe implements [plan.Step].
func (AwaitQuorum) Describe() plan.Description {
	return plan.Description{Action: "await", Subject: "etcd's quorum", Reason: "the rest is planned once it has one", Interruptible: true}
}

// Run implements [plan.Step].
func (s AwaitQuorum) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	const cure = "\nbring back the members' volumes; if they are lost, run `slipway etcd snapshot-restore`"
	if !slices.ContainsFunc(s.Pods, func(pod string) bool { has, err := hostCluster(env).HasData(ctx, pod); return has || err != nil }) {
		return errors.New("no member has etcd's data" + cure)
	}
	return poll.Until(ctx, probe.GateTimeout, func(ctx context.Context) error {
		if !env.Etcd.Members(ctx).Quorum() {
			return poll.NotYet(errors.New("etcd has no quorum" + cure))
		}
		return nil
	})
}

// RepairMember brings a member that etcd lists up to date, and back to health. If it would not keep its data, it joins anew.
type RepairMember struct {
	Member
	Serving bool // it is healthy, so stopping it costs something
	Reason  string
}

// Describe implements [plan.Step].
func (s RepairMember) Describe() plan.Description {
	if !s.Serving {
		return s.describe("start", s.Reason)
	}
	d := s.describe("replace", s.Reason)
	d.InterruptsAPI = true
	return d
}

// Run implements [plan.Step].
func (s RepairMember) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	if s.Serving {
		if err := member.PrepareToStop(ctx, env.Etcd, s.Pod); err != nil {
			return err
		}
	}
	pod, err := s.await(ctx, env, "", report)
	if err != nil {
		return err
	}
	if has, err := hostCluster(env).HasData(ctx, s.Pod); err != nil {
		return err
	} else if !has || !s.Persistent && pod.Spec != s.Workload.Spec {
		return JoinMember{Member: s.Member}.Run(ctx, env, report)
	}
	if err := (StartMember{s.Member}).Run(ctx, env, report); err != nil {
		return err
	}
	return s.gate(ctx, env, nil)
}

// JoinMember is [onhosts.JoinMember] for a hosted member.
type JoinMember struct {
	Member
	Reason string
}

// Describe implements [plan.Step].
func (s JoinMember) Describe() plan.Description { return s.describe("join", s.Reason) }

// Run implements [plan.Step].
func (s JoinMember) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	if err := env.Etcd.Remove(ctx, s.PeerURL); err != nil {
		return err
	}
	if err := s.empty(ctx, env, report); err != nil {
		return err
	}
	report(0, 0, "adding it as a learner")
	if err := env.Etcd.AddLearner(ctx, s.PeerURL); err != nil {
		return err
	}
	if err := hostCluster(env).FirstStart(ctx, s.Pod, "existing", member.InitialCluster(ctx, env.Etcd, s.Pod, s.PeerURL)); err != nil {
		return err
	}
	return s.gate(ctx, env, func(ctx context.Context) error { return env.Etcd.Promote(ctx, s.PeerURL) })
}

// empty leaves the member in a present pod, with no data. The next pod may be on a node that has some from long ago.
func (s JoinMember) empty(ctx context.Context, env *plan.Env, report plan.Report) error {
	if _, err := s.await(ctx, env, "", report); err != nil {
		return err
	}
	if err := hostCluster(env).SetAside(ctx, s.Pod); err != nil {
		return err
	}
	if err := s.current(ctx, env, true, report); err != nil {
		return err
	}
	return hostCluster(env).SetAside(ctx, s.Pod)
}

// DeleteMemberData is [node.DeleteEtcdData] for a hosted member.
type DeleteMemberData struct {
	Pod, PeerURL string
	Snapshots    bool // go too, since the other members have a newer one
	Temporary    bool // this run added the member, to hold the data while another was replaced
}

// Describe implements [plan.Step].
func (s DeleteMemberData) Describe() plan.Description {
	d := node.DeleteEtcdData{Host: s.Pod}.Describe()
	if s.Snapshots {
		d.Subject += " and snapshots"
	}
	d.Destroys = !s.Temporary
	return d
}

// Run implements [plan.Step]. Its pod may be on a node that is dead.
func (s DeleteMemberData) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	if err := member.AwaitRemoved(ctx, env.Etcd, s.PeerURL); err != nil {
		return err
	}
	if err := hostCluster(env).Wipe(ctx, s.Pod, s.Snapshots); err != nil {
		env.Log.Warnf("%s keeps its old data: %v", s.Pod, err)
	}
	return nil
}

// WriteSnapshotState writes the state that goes into a hosted member's scheduled snapshots.
type WriteSnapshotState struct{ Pod, Sealed, Sum string }

// Describe implements [plan.Step].
func (s WriteSnapshotState) Describe() plan.Description {
	return plan.Description{Host: s.Pod, Action: "write", Subject: services.SnapshotState}
}

// Run implements [plan.Step].
func (s WriteSnapshotState) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	return hostCluster(env).GiveState(ctx, s.Pod, s.Sealed, s.Sum)
}
