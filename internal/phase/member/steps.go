package member

import (
	"context"

	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/services"
)

// Remove takes a member out of etcd, unless that would cost the quorum.
type Remove struct {
	Host    string // empty for a member that is not one of the cluster's nodes
	PeerURL string
	Reason  string
	// Empty is set for a member that has no data to lose, and whose node stays.
	Empty bool
}

// Describe implements [plan.Step].
func (s Remove) Describe() plan.Description {
	return plan.Description{
		Host: s.Host, Action: "remove", Subject: "the etcd member at " + s.PeerURL, Reason: s.Reason,
		Destroys: !s.Empty,
	}
}

// Run implements [plan.Step].
func (s Remove) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	return env.Etcd.Remove(ctx, s.PeerURL)
}

// Defragment shrinks one member's database, while the others carry on.
type Defragment struct {
	Host   string
	Folder string
	Size   int64
}

// Describe implements [plan.Step].
func (s Defragment) Describe() plan.Description {
	return plan.Description{Host: s.Host, Action: "defragment", Subject: services.Etcd, Gate: "every member is healthy"}
}

// Run implements [plan.Step]. etcd writes a second database beside the first.
func (s Defragment) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	if err := env.ControlPlane.Shell(s.Host).CheckRoom(ctx, s.Folder, s.Size); err != nil {
		return err
	}
	return s.defragment(ctx, env.Etcd)
}

// A defragmenter is the part of etcd's client that [Defragment] uses.
type defragmenter interface {
	Leader
	Defragment(ctx context.Context, host string) error
}

func (s Defragment) defragment(ctx context.Context, cluster defragmenter) error {
	if err := PrepareToStop(ctx, cluster, s.Host); err != nil {
		return err
	}
	if err := cluster.Defragment(ctx, s.Host); err != nil {
		return err
	}
	return AwaitAllHealthy(ctx, cluster)
}

// ClearSpaceAlarm lets an etcd that was full take writes again.
type ClearSpaceAlarm struct{ Through string }

// Describe implements [plan.Step].
func (ClearSpaceAlarm) Describe() plan.Description {
	return plan.Description{Action: "clear", Subject: "any space alarm", Gate: "etcd accepts a write"}
}

// Run implements [plan.Step].
func (s ClearSpaceAlarm) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	return env.Etcd.ClearSpaceAlarms(ctx, s.Through)
}

// ClearCorruptionAlarm lets etcd serve again, once its members are seen to have the same data.
type ClearCorruptionAlarm struct{}

// Describe implements [plan.Step].
func (ClearCorruptionAlarm) Describe() plan.Description {
	return plan.Description{Action: "clear", Subject: "etcd's corruption alarm", Gate: "all members have the same data"}
}

// Run implements [plan.Step].
func (ClearCorruptionAlarm) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	return env.Etcd.ClearCorruptionAlarm(ctx)
}

// Checkpoint makes every member write a Raft snapshot: a new place in its log to replay from. etcd has no request
// for that. A member writes a Raft snapshot whenever more than Interval entries have followed the previous one.
type Checkpoint struct{ Interval int }

// Describe implements [plan.Step].
func (Checkpoint) Describe() plan.Description {
	return plan.Description{
		Action: "checkpoint", Subject: "etcd's log", Reason: "etcd 3.7 cannot replay what etcd 3.5 wrote",
		Gate: "every member has caught up",
	}
}

// Run implements [plan.Step].
func (s Checkpoint) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	if err := AwaitAllHealthy(ctx, env.Etcd); err != nil {
		return err
	}
	return env.Etcd.Pad(ctx, s.Interval+1)
}
