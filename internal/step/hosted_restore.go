package step

import (
	"context"
	"os"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/snapshot"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
)

// UnpackHosted is [Unpack] for a hosted member, which it stops.
type UnpackHosted struct {
	Member
	Snapshot snapshot.File
	Flags    []string
}

// Describe implements [Step].
func (s UnpackHosted) Describe() Description {
	return Description{Host: s.Pod, Action: "unpack", Subject: "the snapshot"}
}

// Run implements [Step]. The data must be made by the etcd that is to run it.
func (s UnpackHosted) Run(ctx context.Context, env *Env, report Report) error {
	data, _, err := s.Snapshot.Data()
	if err != nil {
		return err
	}
	defer data.Close()
	if err := s.current(ctx, env, true, report); err != nil {
		return err
	}
	if err := env.Host.Hold(ctx, s.Pod); err != nil {
		return err
	}
	return env.Host.Unpack(ctx, s.Pod, data, s.Flags)
}

// CheckMemberRoom finds a volume that is too small for [UnpackHosted] before anything stops.
type CheckMemberRoom struct {
	Pod      string
	Snapshot snapshot.File
}

// Describe implements [Step].
func (s CheckMemberRoom) Describe() Description {
	return Description{Host: s.Pod, Action: "check", Subject: "the room for the snapshot"}
}

// Run implements [Step].
func (s CheckMemberRoom) Run(ctx context.Context, env *Env, _ Report) error {
	data, size, err := s.Snapshot.Data()
	if err != nil {
		return err
	}
	defer data.Close()
	return env.Shell(s.Pod).CheckRoom(ctx, config.EtcdMount, roomToUnpack(size))
}

// SwapHosted is [Swap] for a hosted member.
type SwapHosted struct{ Pod string }

// Describe implements [Step].
func (s SwapHosted) Describe() Description { return Swap{Host: s.Pod}.Describe() }

// Run implements [Step].
func (s SwapHosted) Run(ctx context.Context, env *Env, _ Report) error {
	return env.Host.Swap(ctx, s.Pod)
}

// Shelve stops a hosted member that a restore leaves out, and sets its data aside.
type Shelve struct{ Pod string }

// Describe implements [Step].
func (s Shelve) Describe() Description {
	return Description{Host: s.Pod, Action: "stop", Subject: services.Etcd, Reason: "its data is kept as member.left"}
}

// Run implements [Step].
func (s Shelve) Run(ctx context.Context, env *Env, _ Report) error {
	return env.Host.SetAside(ctx, s.Pod)
}

// KeepSpare copies a snapshot to a file on the workstation.
type KeepSpare struct {
	Snapshot snapshot.File
	Path     string
}

// Describe implements [Step].
func (s KeepSpare) Describe() Description {
	return Description{Action: "save", Subject: s.Path, Reason: "the members' volumes may not last"}
}

// Run implements [Step].
func (s KeepSpare) Run(context.Context, *Env, Report) error {
	return state.CopyPrivate(s.Path, s.Snapshot.Reader())
}

// DropSpare deletes that file.
type DropSpare KeepSpare

// Describe implements [Step].
func (s DropSpare) Describe() Description { return Description{Action: "delete", Subject: s.Path} }

// Run implements [Step].
func (s DropSpare) Run(context.Context, *Env, Report) error { return os.Remove(s.Path) }
