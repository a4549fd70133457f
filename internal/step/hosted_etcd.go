package step

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/internal/hosting"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/services"
)

// A Member is one of a hosted etcd's.
type Member struct {
	Pod, PeerURL string
	Workload     hosting.Workload
	// Persistent is set if it is sure to find its data in its next pod.
	Persistent bool
}

func (m Member) describe(action, reason string) Description {
	return Description{Host: m.Pod, Action: action, Subject: services.Etcd, Reason: reason, Gate: "the member is healthy"}
}

func (m Member) await(ctx context.Context, env *Env, stale string, report Report) (hosting.Member, error) {
	return env.Host.Await(ctx, m.Pod, m.Workload, stale, func(note string) { report(0, 0, note) })
}

// current returns the member's pod with the present files, and if it may be replaced, of the present spec.
func (m Member) current(ctx context.Context, env *Env, mayReplace bool, report Report) error {
	pod, err := m.await(ctx, env, "", report)
	// A new pod is also the way around the pause before a container that was crashing is started again.
	if err == nil && mayReplace && (pod.Spec != m.Workload.Spec || pod.Crashing) {
		pod, err = m.await(ctx, env, pod.UID, report)
	}
	if err == nil && pod.Files != m.Workload.Files {
		return env.Host.Refresh(ctx, m.Pod, m.Workload)
	}
	return err
}

// gate waits until the member has a leader. first, if set, must succeed before that.
func (m Member) gate(ctx context.Context, env *Env, first func(context.Context) error) error {
	restarts := map[string]int32{}
	return poll.Until(ctx, gateTimeout, func(ctx context.Context) (err error) {
		if first != nil {
			err = first(ctx)
		}
		if member, _ := env.Etcd.Members(ctx).Find(m.PeerURL); err == nil && member.Healthy {
			return poll.NotYet(env.Host.Started(ctx, m.Pod))
		}
		pods, _ := env.Host.PodsOf(ctx, services.Etcd) // they only explain
		own := kube.Snapshot{Pods: slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.Name != m.Pod })}
		if pod := own.Crashing(restarts); pod != nil {
			return crashing(ctx, env.Host.Client, pod)
		}
		return poll.NotYet(cmp.Or(err, fmt.Errorf("it has no leader\nsee `kubectl logs %s` in the host cluster", m.Pod)))
	})
}

// Found starts one of a new etcd's first members.
type Found struct {
	Member
	InitialCluster string
}

// Describe implements [Step].
func (s Found) Describe() Description { return s.describe("create", "") }

// Run implements [Step].
func (s Found) Run(ctx context.Context, env *Env, report Report) error {
	if err := s.current(ctx, env, true, report); err != nil {
		return err
	}
	if err := env.Host.FirstStart(ctx, s.Pod, "new", s.InitialCluster); err != nil {
		return err
	}
	return s.gate(ctx, env, nil)
}

// Wake lets a member run with the data that it has, while there is no quorum to ask.
type Wake struct{ Member }

// Describe implements [Step].
func (s Wake) Describe() Description {
	return Description{Host: s.Pod, Action: "start", Subject: services.Etcd, Reason: "it has no quorum"}
}

// Run implements [Step].
func (s Wake) Run(ctx context.Context, env *Env, report Report) error {
	if err := s.current(ctx, env, s.Persistent, report); err != nil {
		return err
	}
	return env.Host.Release(ctx, s.Pod)
}

// AwaitQuorum waits for those members.
type AwaitQuorum struct{ Pods []string }

// Describe implements [Step].
func (AwaitQuorum) Describe() Description {
	return Description{Action: "await", Subject: "etcd's quorum", Reason: "the rest is planned once it has one"}
}

// Run implements [Step].
func (s AwaitQuorum) Run(ctx context.Context, env *Env, _ Report) error {
	const cure = "\nbring back the members' volumes; if they are lost, run `slipway etcd snapshot-restore`"
	if !slices.ContainsFunc(s.Pods, func(pod string) bool { has, err := env.Host.HasData(ctx, pod); return has || err != nil }) {
		return errors.New("no member has etcd's data" + cure)
	}
	return poll.Until(ctx, gateTimeout, func(ctx context.Context) error {
		if !env.Etcd.Members(ctx).Quorum() {
			return poll.NotYet(errors.New("there is none" + cure))
		}
		return nil
	})
}

// Mend brings a member that etcd lists up to date, and back to health. If it would not keep its data, it joins anew.
type Mend struct {
	Member
	Serving bool // it is healthy, so stopping it costs something
	Reason  string
}

// Describe implements [Step].
func (s Mend) Describe() Description {
	return s.describe(map[bool]string{true: "replace", false: "start"}[s.Serving], s.Reason)
}

// Run implements [Step].
func (s Mend) Run(ctx context.Context, env *Env, report Report) error {
	if s.Serving {
		if err := env.spareMember(ctx, s.Pod); err != nil {
			return err
		}
	}
	pod, err := s.await(ctx, env, "", report)
	if err != nil {
		return err
	}
	if has, err := env.Host.HasData(ctx, s.Pod); err != nil {
		return err
	} else if !has || !s.Persistent && pod.Spec != s.Workload.Spec {
		return Enlist{Member: s.Member}.Run(ctx, env, report)
	}
	if err := (Wake{s.Member}).Run(ctx, env, report); err != nil {
		return err
	}
	return s.gate(ctx, env, nil)
}

// Enlist is [Join] for a hosted member.
type Enlist struct {
	Member
	Reason string
}

// Describe implements [Step].
func (s Enlist) Describe() Description { return s.describe("join", s.Reason) }

// Run implements [Step].
func (s Enlist) Run(ctx context.Context, env *Env, report Report) error {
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
	if err := env.Host.FirstStart(ctx, s.Pod, "existing", env.peersOf(ctx, s.Pod, s.PeerURL)); err != nil {
		return err
	}
	return s.gate(ctx, env, func(ctx context.Context) error { return env.Etcd.Promote(ctx, s.PeerURL) })
}

// empty leaves the member in a present pod, with no data. The next pod may be on a node that has some from long ago.
func (s Enlist) empty(ctx context.Context, env *Env, report Report) error {
	if _, err := s.await(ctx, env, "", report); err != nil {
		return err
	}
	if err := env.Host.SetAside(ctx, s.Pod); err != nil {
		return err
	}
	if err := s.current(ctx, env, true, report); err != nil {
		return err
	}
	return env.Host.SetAside(ctx, s.Pod)
}

// DropHostedData is [DropData] for a hosted member.
type DropHostedData struct {
	Pod, PeerURL string
	Snapshots    bool // go too, since the other members have a newer one
	Temporary    bool // this run added the member, to hold the data while another was replaced
}

// Describe implements [Step].
func (s DropHostedData) Describe() Description {
	d := DropData{Host: s.Pod}.Describe()
	if s.Snapshots {
		d.Subject += " and snapshots"
	}
	d.Destroys = !s.Temporary
	return d
}

// Run implements [Step]. Its pod may be on a node that is dead.
func (s DropHostedData) Run(ctx context.Context, env *Env, _ Report) error {
	if err := env.checkLeft(ctx, s.PeerURL); err != nil {
		return err
	}
	if err := env.Host.Wipe(ctx, s.Pod, s.Snapshots); err != nil {
		env.Log.Warnf("%s keeps its old data: %v", s.Pod, err)
	}
	return nil
}

// GiveState writes the state that goes into a hosted member's scheduled snapshots.
type GiveState struct{ Pod, Sealed, Sum string }

// Describe implements [Step].
func (s GiveState) Describe() Description {
	return Description{Host: s.Pod, Action: "write", Subject: services.SnapshotState}
}

// Run implements [Step].
func (s GiveState) Run(ctx context.Context, env *Env, _ Report) error {
	return env.Host.GiveState(ctx, s.Pod, s.Sealed, s.Sum)
}
