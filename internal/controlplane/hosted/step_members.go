package hosted

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/hosting"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/phase/member"
	"github.com/slipway-k8s/slipway/internal/phase/node"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/internal/probe"
	"github.com/slipway-k8s/slipway/services"
)

// A Member is one member of a hosted etcd.
type Member struct {
	Pod, PeerURL string
	Workload     hosting.Workload
	// Persistent is set if it is sure to find its data in its next pod.
	Persistent bool
}

func (m Member) describe(effect plan.Effect, action, reason string) plan.Description {
	return plan.Description{
		Host: m.Pod, Action: action, Subject: services.Etcd, Reason: reason, Gate: "the member is healthy",
		Effect: effect,
	}
}

// memberPods is what the steps of a member need from the host cluster. [hosting.Client] implements it.
type memberPods interface {
	Await(ctx context.Context, pod string, w hosting.Workload, stale string, note func(string)) (hosting.Member, error)
	Refresh(ctx context.Context, pod string, w hosting.Workload) error
	HasData(ctx context.Context, pod string) (bool, error)
	SetAside(ctx context.Context, pod string) error
	FirstStart(ctx context.Context, pod, state, members string) error
	Started(ctx context.Context, pod string) error
	Release(ctx context.Context, pod string) error
	PodsOf(ctx context.Context, workload string) ([]corev1.Pod, error)
	CrashError(ctx context.Context, pod *corev1.Pod) error
}

// membership lists etcd's members. [etcd.Client] implements it.
type membership interface {
	Members(ctx context.Context) etcd.Members
}

func (m Member) await(ctx context.Context, pods memberPods, stale string, report plan.Report) (hosting.Member, error) {
	return pods.Await(ctx, m.Pod, m.Workload, stale, func(note string) { report(0, 0, note) })
}

// update gives the member's pod the desired files. With mayReplace, it also replaces a pod whose spec is out of date.
func (m Member) update(ctx context.Context, pods memberPods, mayReplace bool, report plan.Report) error {
	pod, err := m.await(ctx, pods, "", report)
	// Replacing a crashing pod also skips the wait of its CrashLoopBackOff.
	needsNewPod := pod.Spec != m.Workload.Spec || pod.Crashing
	if err == nil && mayReplace && needsNewPod {
		pod, err = m.await(ctx, pods, pod.UID, report)
	}
	if err == nil && pod.Files != m.Workload.Files {
		return pods.Refresh(ctx, m.Pod, m.Workload)
	}
	return err
}

// gate waits until the member has a leader. first, if set, must succeed before that.
func (m Member) gate(
	ctx context.Context, pods memberPods, cluster membership, first func(context.Context) error,
) error {
	restarts := map[string]int32{}
	return poll.Until(ctx, probe.GateTimeout, func(ctx context.Context) (err error) {
		if first != nil {
			err = first(ctx)
		}
		if member, _ := cluster.Members(ctx).Find(m.PeerURL); err == nil && member.Healthy {
			return poll.NotYet(pods.Started(ctx, m.Pod))
		}
		all, _ := pods.PodsOf(ctx, services.Etcd) // only to explain a failure
		own := kube.Readiness{Pods: slices.DeleteFunc(all, func(pod corev1.Pod) bool { return pod.Name != m.Pod })}
		if pod := own.Crashing(restarts); pod != nil {
			return pods.CrashError(ctx, pod)
		}
		return poll.NotYet(cmp.Or(err,
			fmt.Errorf("the etcd member has no leader\nsee `kubectl logs %s` in the host cluster", m.Pod)))
	})
}

// BootstrapMember starts one of a new etcd's first members.
type BootstrapMember struct {
	Member
	InitialCluster string
}

// Describe implements [plan.Step].
func (s BootstrapMember) Describe() plan.Description { return s.describe(plan.Add, "create", "") }

// Run implements [plan.Step].
func (s BootstrapMember) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	if err := s.update(ctx, hostCluster(env), true, report); err != nil {
		return err
	}
	if err := hostCluster(env).FirstStart(ctx, s.Pod, "new", s.InitialCluster); err != nil {
		return err
	}
	return s.gate(ctx, hostCluster(env), env.Etcd, nil)
}

// StartMember starts a member with its existing data, while etcd has no quorum.
type StartMember struct{ Member }

// Describe implements [plan.Step].
func (s StartMember) Describe() plan.Description {
	return plan.Description{Host: s.Pod, Action: "start", Subject: services.Etcd, Reason: "etcd has no quorum"}
}

// Run implements [plan.Step].
func (s StartMember) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	return s.start(ctx, hostCluster(env), report)
}

func (m Member) start(ctx context.Context, pods memberPods, report plan.Report) error {
	if err := m.update(ctx, pods, m.Persistent, report); err != nil {
		return err
	}
	return pods.Release(ctx, m.Pod)
}

// AwaitQuorum waits until the members that [StartMember] has started have a quorum.
type AwaitQuorum struct{ Pods []string }

// Describe implements [plan.Step].
func (AwaitQuorum) Describe() plan.Description {
	return plan.Description{
		Action: "await", Subject: "etcd's quorum", Reason: "the rest is planned once etcd has a quorum",
		Interruptible: true,
	}
}

// Run implements [plan.Step].
func (s AwaitQuorum) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	return s.wait(ctx, hostCluster(env), env.Etcd)
}

func (s AwaitQuorum) wait(ctx context.Context, pods memberPods, cluster membership) error {
	const fix = "\nbring back the members' volumes; if they are lost, run `slipway etcd snapshot-restore`"
	mayHaveData := func(pod string) bool {
		has, err := pods.HasData(ctx, pod)
		return has || err != nil
	}
	if !slices.ContainsFunc(s.Pods, mayHaveData) {
		return errors.New("no member has etcd's data" + fix)
	}
	return poll.Until(ctx, probe.GateTimeout, func(ctx context.Context) error {
		if !cluster.Members(ctx).Quorum() {
			return poll.NotYet(errors.New("etcd has no quorum" + fix))
		}
		return nil
	})
}

// RepairMember makes a listed member up to date and healthy. A member that would lose its data joins etcd again.
type RepairMember struct {
	Member
	Serving bool // the member is healthy, so stopping it may affect the quorum
	Reason  string
}

// Describe implements [plan.Step].
func (s RepairMember) Describe() plan.Description {
	if !s.Serving {
		return s.describe(plan.Change, "start", s.Reason)
	}
	d := s.describe(plan.Restart, "replace", s.Reason)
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
	pods := hostCluster(env)
	keeps, err := s.keepsData(ctx, pods, report)
	if err != nil {
		return err
	}
	if !keeps {
		return JoinMember{Member: s.Member}.Run(ctx, env, report)
	}
	if err := s.start(ctx, pods, report); err != nil {
		return err
	}
	return s.gate(ctx, pods, env.Etcd, nil)
}

// keepsData reports whether the member has data, and will still have the data once its pod is up to date.
func (m Member) keepsData(ctx context.Context, pods memberPods, report plan.Report) (bool, error) {
	pod, err := m.await(ctx, pods, "", report)
	if err != nil {
		return false, err
	}
	has, err := pods.HasData(ctx, m.Pod)
	return has && (m.Persistent || pod.Spec == m.Workload.Spec), err
}

// JoinMember is [onhosts.JoinMember] for a hosted member.
type JoinMember struct {
	Member
	Reason string
}

// Describe implements [plan.Step].
func (s JoinMember) Describe() plan.Description { return s.describe(plan.Add, "join", s.Reason) }

// Run implements [plan.Step].
func (s JoinMember) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	if err := env.Etcd.Remove(ctx, s.PeerURL); err != nil {
		return err
	}
	if err := s.empty(ctx, hostCluster(env), report); err != nil {
		return err
	}
	report(0, 0, "adding it as a learner")
	if err := env.Etcd.AddLearner(ctx, s.PeerURL); err != nil {
		return err
	}
	initialCluster := member.InitialCluster(ctx, env.Etcd, s.Pod, s.PeerURL)
	if err := hostCluster(env).FirstStart(ctx, s.Pod, "existing", initialCluster); err != nil {
		return err
	}
	promote := func(ctx context.Context) error { return env.Etcd.Promote(ctx, s.PeerURL) }
	return s.gate(ctx, hostCluster(env), env.Etcd, promote)
}

// empty leaves the member in an up-to-date pod with no data.
// It sets the data aside twice, because the new pod may be on a node that has old data.
func (s JoinMember) empty(ctx context.Context, pods memberPods, report plan.Report) error {
	if _, err := s.await(ctx, pods, "", report); err != nil {
		return err
	}
	if err := pods.SetAside(ctx, s.Pod); err != nil {
		return err
	}
	if err := s.update(ctx, pods, true, report); err != nil {
		return err
	}
	return pods.SetAside(ctx, s.Pod)
}

// DeleteMemberData is [node.DeleteEtcdData] for a hosted member.
type DeleteMemberData struct {
	Pod, PeerURL string
	Snapshots    bool // delete its snapshots too, since the other members have a newer snapshot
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

// Run implements [plan.Step]. A failure to delete is only a warning, because the pod's node may be dead.
func (s DeleteMemberData) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	if err := member.AwaitRemoved(ctx, env.Etcd, s.PeerURL); err != nil {
		return err
	}
	if err := hostCluster(env).Wipe(ctx, s.Pod, s.Snapshots); err != nil {
		env.Log.Warnf("could not delete the old etcd data of %s: %v", s.Pod, err)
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
	return hostCluster(env).WriteSnapshotState(ctx, s.Pod, s.Sealed, s.Sum)
}
