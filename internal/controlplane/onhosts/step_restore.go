package onhosts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/phase/backup"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/internal/probe"
	"github.com/slipway-k8s/slipway/internal/snapshot"
	"github.com/slipway-k8s/slipway/services"
)

// UnpackSnapshot makes a member's data from a snapshot, beside the data in use.
type UnpackSnapshot struct {
	Host     string
	Snapshot snapshot.File
	Folders  services.Folders
	Image    string
	Flags    []string // that say who the members are, and which revision comes next
}

func clearRestoreDir(ctx context.Context, engine *docker.Engine, f services.Folders) error {
	if err := engine.Remove(ctx, services.SalvagerName); err != nil {
		return err
	}
	_, err := engine.Script(ctx, `rm -rf "$1"`, f.RestoreDir())
	return err
}

// Describe implements [plan.Step].
func (s UnpackSnapshot) Describe() plan.Description {
	return plan.Description{Host: s.Host, Action: "unpack", Subject: "the snapshot"}
}

// Run implements [plan.Step].
func (s UnpackSnapshot) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	engine := env.Hosts[s.Host].Docker
	if err := clearRestoreDir(ctx, engine, s.Folders); err != nil {
		return err
	}
	if err := s.unpack(ctx, engine); err != nil {
		return errors.Join(err, clearRestoreDir(context.WithoutCancel(ctx), engine, s.Folders))
	}
	return nil
}

func (s UnpackSnapshot) unpack(ctx context.Context, engine *docker.Engine) error {

	dir := s.Folders.RestoreDir()
	data, size, err := s.Snapshot.Data()
	if err != nil {
		return err
	}
	defer data.Close()
	if err := engine.CheckRoom(ctx, s.Folders.Etcd, backup.RoomToUnpack(size)); err != nil {
		return err
	}
	if err := engine.Upload(ctx, dir+"/db", data); err != nil {
		return err
	}
	// Older images have no etcdutl, and a newer etcdctl cannot restore.
	for _, tool := range []string{"etcdutl", "etcdctl"} {
		restore := []string{"/usr/local/bin/" + tool, "snapshot", "restore", "/restore/db", "--data-dir=/restore/data"}
		err = engine.RunOnce(ctx, docker.Spec{
			Name: "slipway-restore", Image: s.Image, Binds: []string{dir + ":/restore"},
			Command: append(restore, s.Flags...),
		})
		if err == nil || errors.As(err, new(*docker.ExitError)) {
			break
		}
	}
	return err
}

// ClearRestoreDir deletes the files of a restore that failed before it changed any data.
type ClearRestoreDir struct {
	Host    string
	Folders services.Folders
}

// Describe implements [plan.Step].
func (s ClearRestoreDir) Describe() plan.Description {
	return plan.Description{
		Host: s.Host, Action: "delete", Subject: s.Folders.RestoreDir(), Reason: "left by an interrupted restore",
	}
}

// Run implements [plan.Step].
func (s ClearRestoreDir) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	return clearRestoreDir(ctx, env.Hosts[s.Host].Docker, s.Folders)
}

// SwapData puts unpacked data in place, and keeps the old data beside it.
type SwapData struct {
	Host    string
	Folders services.Folders
}

// Describe implements [plan.Step].
func (s SwapData) Describe() plan.Description {
	return backup.DescribeSwap(s.Host)
}

// Run implements [plan.Step].
func (s SwapData) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	return setDataAside(ctx, env.Hosts[s.Host].Docker, s.Folders, s.Folders.RestoreDir()+"/data")
}

// SalvageData takes a snapshot from a member that has no quorum.
// It works on a copy, so the member's own data stays as it is.
type SalvageData struct {
	Host     string
	Folders  services.Folders
	Salvager docker.Spec
	Save     backup.SaveSnapshot
	Into     snapshot.File
}

// Describe implements [plan.Step].
func (s SalvageData) Describe() plan.Description {
	return plan.Description{
		Host: s.Host, Action: "salvage", Subject: "etcd's data", Reason: "as the snapshot " + s.Save.Name,
	}
}

// Run implements [plan.Step].
func (s SalvageData) Run(ctx context.Context, env *plan.Env, _ plan.Report) (err error) {
	host := env.Hosts[s.Host]
	engine := host.Docker
	if err := clearRestoreDir(ctx, engine, s.Folders); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, clearRestoreDir(context.WithoutCancel(ctx), engine, s.Folders)) }()
	if err := s.copyData(ctx, engine); err != nil {
		return fmt.Errorf("copy etcd's data: %w", err)
	}
	alone := etcd.Client{TLS: env.Etcd.TLS, Hosts: map[string]etcd.Dial{
		s.Host: func(ctx context.Context) (net.Conn, error) { return host.Dial(ctx, services.SalvageAddress) },
	}}
	return engine.RunWhile(ctx, s.Salvager, func(ctx context.Context) error {
		err := poll.Until(ctx, probe.GateTimeout, func(ctx context.Context) error {
			if status, err := engine.Inspect(ctx, s.Salvager.Name); err != nil || !status.Running {
				return cmp.Or(err, errors.New("etcd exited"))
			}
			if members := alone.Members(ctx); len(members) != 1 || !members.Quorum() {
				return poll.NotYet(errors.New("etcd does not answer"))
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("%w; its log ends:\n%s\ntry another host, or restore a snapshot",
				err, engine.LogTail(ctx, s.Salvager.Name))
		}
		return s.Save.Take(ctx, env, &alone, s.Into)
	})
}

// copyData copies the member's data. If the member is running, it is stopped during the copy.
func (s SalvageData) copyData(ctx context.Context, engine *docker.Engine) (err error) {
	out, err := engine.Script(ctx, `du -skc "$1/member" ${2:+"$2"} | tail -n 1 | cut -f 1`, s.Folders.Etcd,
		s.Folders.EtcdWAL)
	if err != nil {
		return err
	}
	kilobytes, _ := strconv.ParseInt(strings.TrimSpace(out), 10, 64)
	if err := engine.CheckRoom(ctx, s.Folders.Etcd, kilobytes<<10); err != nil {
		return err
	}
	if status, err := engine.Inspect(ctx, services.Etcd); err != nil {
		return err
	} else if status.Exists {
		if err := engine.Stop(ctx, services.Etcd); err != nil {
			return err
		}
		defer func() { _ = engine.Start(context.WithoutCancel(ctx), services.Etcd) }() // a broken member may not start
	}
	const copyScript = `umask 077; mkdir "$3"; cp -a "$1/member" "$3/"; ` +
		`[ -z "$2" ] || { mkdir -p "$3/member/wal"; cp "$2"/*.wal "$3/member/wal/"; }`
	_, err = engine.Script(ctx, copyScript,
		s.Folders.Etcd, s.Folders.EtcdWAL, s.Folders.RestoreDir())
	return err
}
