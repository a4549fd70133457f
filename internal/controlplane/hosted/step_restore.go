package hosted

import (
	"context"
	"os"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/phase/backup"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/snapshot"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
)

// UnpackSnapshot is [onhosts.UnpackSnapshot] for a hosted member, which it stops.
type UnpackSnapshot struct {
	Member
	Snapshot snapshot.File
	Flags    []string
}

// Describe implements [plan.Step].
func (s UnpackSnapshot) Describe() plan.Description {
	return plan.Description{Host: s.Pod, Action: "unpack", Subject: "the snapshot"}
}

// Run implements [plan.Step]. The data must be made by the etcd that is to run it.
func (s UnpackSnapshot) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	data, _, err := s.Snapshot.Data()
	if err != nil {
		return err
	}
	defer data.Close()
	if err := s.update(ctx, hostCluster(env), true, report); err != nil {
		return err
	}
	if err := hostCluster(env).Hold(ctx, s.Pod); err != nil {
		return err
	}
	return hostCluster(env).Unpack(ctx, s.Pod, data, s.Flags)
}

// CheckMemberRoom finds a volume that is too small for [UnpackSnapshot] before anything stops.
type CheckMemberRoom struct {
	Pod      string
	Snapshot snapshot.File
}

// Describe implements [plan.Step].
func (s CheckMemberRoom) Describe() plan.Description {
	return plan.Description{Host: s.Pod, Action: "check", Subject: "the room for the snapshot"}
}

// Run implements [plan.Step].
func (s CheckMemberRoom) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	data, size, err := s.Snapshot.Data()
	if err != nil {
		return err
	}
	defer data.Close()
	return env.ControlPlane.Shell(s.Pod).CheckRoom(ctx, config.EtcdMount, backup.RoomToUnpack(size))
}

// SwapData is [onhosts.SwapData] for a hosted member.
type SwapData struct{ Pod string }

// Describe implements [plan.Step].
func (s SwapData) Describe() plan.Description { return backup.DescribeSwap(s.Pod) }

// Run implements [plan.Step].
func (s SwapData) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	return hostCluster(env).Swap(ctx, s.Pod)
}

// SetMemberAside stops a hosted member that a restore leaves out, and sets its data aside.
type SetMemberAside struct{ Pod string }

// Describe implements [plan.Step].
func (s SetMemberAside) Describe() plan.Description {
	return plan.Description{
		Host: s.Pod, Action: "stop", Subject: services.Etcd, Reason: "its data is kept as member.left",
	}
}

// Run implements [plan.Step].
func (s SetMemberAside) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	return hostCluster(env).SetAside(ctx, s.Pod)
}

// SaveSpareSnapshot copies a snapshot to a file on the workstation.
type SaveSpareSnapshot struct {
	Snapshot snapshot.File
	Path     string
}

// Describe implements [plan.Step].
func (s SaveSpareSnapshot) Describe() plan.Description {
	return plan.Description{Action: "save", Subject: s.Path, Reason: "the members' volumes may not last"}
}

// Run implements [plan.Step].
func (s SaveSpareSnapshot) Run(context.Context, *plan.Env, plan.Report) error {
	return state.CopyPrivate(s.Path, s.Snapshot.Reader())
}

// DeleteSpareSnapshot deletes the file that [SaveSpareSnapshot] has written.
type DeleteSpareSnapshot SaveSpareSnapshot

// Describe implements [plan.Step].
func (s DeleteSpareSnapshot) Describe() plan.Description {
	return plan.Description{Action: "delete", Subject: s.Path}
}

// Run implements [plan.Step].
func (s DeleteSpareSnapshot) Run(context.Context, *plan.Env, plan.Report) error {
	return os.Remove(s.Path)
}
