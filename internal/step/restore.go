package step

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"path"
	"strconv"
	"strings"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/internal/snapshot"
	"github.com/slipway-k8s/slipway/services"
)

// Unpack makes a member's data from a snapshot, beside the data in use.
type Unpack struct {
	Host     string
	Snapshot snapshot.File
	Folders  services.Folders
	Image    string
	Flags    []string // that say who the members are, and which revision comes next
}

// ScratchDir is where a restore works, on the disk of the data.
func ScratchDir(f services.Folders) string { return path.Join(f.Etcd, "member.restoring") }

func clearScratch(ctx context.Context, engine *docker.Engine, f services.Folders) error {
	if err := engine.Remove(ctx, services.SalvagerName); err != nil {
		return err
	}
	_, err := engine.Script(ctx, `rm -rf "$1"`, ScratchDir(f))
	return err
}

// Describe implements [Step].
func (s Unpack) Describe() Description {
	return Description{Host: s.Host, Action: "unpack", Subject: "the snapshot"}
}

// Run implements [Step].
func (s Unpack) Run(ctx context.Context, env *Env, _ Report) error {
	engine := env.Hosts[s.Host].Docker
	if err := clearScratch(ctx, engine, s.Folders); err != nil {
		return err
	}
	if err := s.unpack(ctx, engine); err != nil {
		return errors.Join(err, clearScratch(context.WithoutCancel(ctx), engine, s.Folders))
	}
	return nil
}

func roomToUnpack(size int64) int64 {
	const newLog = 128e6 // etcd makes two files of its log, each at its full size
	return 2*size + newLog
}

func (s Unpack) unpack(ctx context.Context, engine *docker.Engine) error {

	dir := ScratchDir(s.Folders)
	data, size, err := s.Snapshot.Data()
	if err != nil {
		return err
	}
	defer data.Close()
	if err := engine.CheckRoom(ctx, s.Folders.Etcd, roomToUnpack(size)); err != nil {
		return err
	}
	if err := engine.Upload(ctx, dir+"/db", data); err != nil {
		return err
	}
	// Older images have no etcdutl, and a newer etcdctl cannot restore.
	for _, tool := range []string{"etcdutl", "etcdctl"} {
		err = engine.RunOnce(ctx, docker.Spec{
			Name: "slipway-restore", Image: s.Image, Binds: []string{dir + ":/restore"},
			Command: append([]string{"/usr/local/bin/" + tool, "snapshot", "restore", "/restore/db", "--data-dir=/restore/data"}, s.Flags...),
		})
		if err == nil || errors.As(err, new(*docker.ExitError)) {
			break
		}
	}
	return err
}

// ClearScratch deletes what a restore that did not begin had prepared.
type ClearScratch struct {
	Host    string
	Folders services.Folders
}

// Describe implements [Step].
func (s ClearScratch) Describe() Description {
	return Description{Host: s.Host, Action: "delete", Subject: ScratchDir(s.Folders), Reason: "a restore has left it"}
}

// Run implements [Step].
func (s ClearScratch) Run(ctx context.Context, env *Env, _ Report) error {
	return clearScratch(ctx, env.Hosts[s.Host].Docker, s.Folders)
}

// Swap puts unpacked data in place, and keeps the old beside it.
type Swap struct {
	Host    string
	Folders services.Folders
}

// Describe implements [Step].
func (s Swap) Describe() Description {
	return Description{Host: s.Host, Action: "swap", Subject: "etcd's data", Reason: "the old data is kept as member.before-TIME", Destroys: true}
}

// Run implements [Step].
func (s Swap) Run(ctx context.Context, env *Env, _ Report) error {
	return setDataAside(ctx, env.Hosts[s.Host].Docker, s.Folders, ScratchDir(s.Folders)+"/data")
}

// DeleteOldData deletes what earlier restores have set aside in a member's folder, and keeps the newest.
type DeleteOldData struct {
	Place, Dir string
	Paths      []string // if they are known
}

// Describe implements [Step].
func (s DeleteOldData) Describe() Description {
	return Description{
		Host: s.Place, Action: "delete", Subject: cmp.Or(baseNames(s.Paths), "any older member.before-TIME"),
		Reason: "only the newest copy of replaced data is kept", Destroys: true,
	}
}

// Run implements [Step].
func (s DeleteOldData) Run(ctx context.Context, env *Env, _ Report) error {
	_, err := env.Shell(s.Place).Script(ctx, `set -- "$1"/member.before-*; while [ $# -gt 1 ]; do rm -rf "$1"; shift; done`, s.Dir)
	return err
}

// Salvage takes a snapshot from a member that has no quorum. It works on a copy, so the member's own data stays as it is.
type Salvage struct {
	Host     string
	Folders  services.Folders
	Salvager docker.Spec
	Save     Snapshot
	Into     snapshot.File
}

// Describe implements [Step].
func (s Salvage) Describe() Description {
	return Description{Host: s.Host, Action: "salvage", Subject: "etcd's data", Reason: "as the snapshot " + s.Save.Name}
}

// Run implements [Step].
func (s Salvage) Run(ctx context.Context, env *Env, _ Report) (err error) {
	host := env.Hosts[s.Host]
	engine := host.Docker
	if err := clearScratch(ctx, engine, s.Folders); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, clearScratch(context.WithoutCancel(ctx), engine, s.Folders)) }()
	if err := s.copyData(ctx, engine); err != nil {
		return fmt.Errorf("copy etcd's data: %w", err)
	}
	alone := etcd.Client{TLS: env.Etcd.TLS, Hosts: map[string]etcd.Dial{
		s.Host: func(ctx context.Context) (net.Conn, error) { return host.Dial(ctx, services.SalvageAddress) },
	}}
	return engine.RunWhile(ctx, s.Salvager, func(ctx context.Context) error {
		err := poll.Until(ctx, gateTimeout, func(ctx context.Context) error {
			if status, err := engine.Inspect(ctx, s.Salvager.Name); err != nil || !status.Running {
				return cmp.Or(err, errors.New("etcd exited"))
			}
			if members := alone.Members(ctx); len(members) != 1 || !members.Quorum() {
				return poll.NotYet(errors.New("etcd does not answer"))
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("%w; its log ends:\n%s\ntry another host, or restore a snapshot", err, engine.LastWords(ctx, s.Salvager.Name))
		}
		return s.Save.take(ctx, env, &alone, s.Into)
	})
}

// copyData stops the member meanwhile, if it runs.
func (s Salvage) copyData(ctx context.Context, engine *docker.Engine) (err error) {
	out, err := engine.Script(ctx, `du -skc "$1/member" ${2:+"$2"} | tail -n 1 | cut -f 1`, s.Folders.Etcd, s.Folders.EtcdWAL)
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
		defer func() { _ = engine.Start(context.WithoutCancel(ctx), services.Etcd) }() // it may well be unable to
	}
	_, err = engine.Script(ctx, `umask 077; mkdir "$3"; cp -a "$1/member" "$3/"; [ -z "$2" ] || { mkdir -p "$3/member/wal"; cp "$2"/*.wal "$3/member/wal/"; }`,
		s.Folders.Etcd, s.Folders.EtcdWAL, ScratchDir(s.Folders))
	return err
}
