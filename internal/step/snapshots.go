package step

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/snapshot"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
)

// Snapshot saves etcd's data, with the state that reads it, on each of the hosts.
type Snapshot struct {
	Name   string // empty for one before an upgrade, which is named by its time
	Hosts  []string
	State  *state.State
	Reason string
}

// Describe implements [Step].
func (s Snapshot) Describe() Description {
	return Description{Action: "save", Subject: strings.TrimSpace("a snapshot " + s.Name), Reason: s.Reason}
}

// Run implements [Step]. It fails only if no host got a copy.
func (s Snapshot) Run(ctx context.Context, env *Env, _ Report) error {
	name := cmp.Or(s.Name, "before-upgrade-"+time.Now().UTC().Format("20060102T150405Z"))
	file, err := snapshot.NewFile()
	if err != nil {
		return err
	}
	defer file.Discard()
	if err := file.Pack(name, s.State, func(w io.Writer) error { return env.Etcd.Snapshot(ctx, w) }); err != nil {
		return err
	}
	if _, err := file.Verify(); err != nil {
		return err
	}
	errs := make([]error, len(s.Hosts))
	var copies sync.WaitGroup
	for i, host := range s.Hosts {
		copies.Go(func() {
			if err := env.Hosts[host].Docker.Upload(ctx, snapshot.Path(name), file.Reader()); err != nil {
				errs[i] = fmt.Errorf("%s: %w", host, err)
			}
		})
	}
	copies.Wait()
	if err := errors.Join(errs...); !slices.Contains(errs, nil) {
		return err
	} else if err != nil {
		env.Log.Warnf("not every host has the snapshot: %v", err)
	}
	env.Log.Infof("the snapshot is %s on the etcd hosts", snapshot.Path(name))
	env.LastSnapshot = name
	return nil
}

// Unpack makes a member's data from a snapshot, beside the data in use.
type Unpack struct {
	Host     string
	Snapshot snapshot.File
	Folders  services.Folders
	Image    string
	Flags    []string // that say who the members are
}

func restoreDir(f services.Folders) string { return path.Join(f.Etcd, "member.restoring") }

// Describe implements [Step].
func (s Unpack) Describe() Description {
	return Description{Host: s.Host, Action: "unpack", Subject: "the snapshot"}
}

// Run implements [Step].
func (s Unpack) Run(ctx context.Context, env *Env, _ Report) error {
	engine, dir := env.Hosts[s.Host].Docker, restoreDir(s.Folders)
	data, err := s.Snapshot.Data()
	if err != nil {
		return err
	}
	defer data.Close()
	if _, err := engine.Script(ctx, `rm -rf "$1"`, dir); err != nil {
		return err
	}
	if err := engine.Upload(ctx, dir+"/db", data); err != nil {
		return err
	}
	// Older images have no etcdutl, and a newer etcdctl cannot restore.
	for _, tool := range []string{"etcdutl", "etcdctl"} {
		err = engine.RunOnce(ctx, docker.Spec{
			Name: "slipway-restore", Image: s.Image, Binds: []string{dir + ":/restore"},
			// The revision jumps ahead of any that a client has seen, so that every watcher lists anew.
			Command: append([]string{"/usr/local/bin/" + tool, "snapshot", "restore", "/restore/db", "--data-dir=/restore/data",
				"--bump-revision=1000000000", "--mark-compacted"}, s.Flags...),
		})
		if err == nil || errors.As(err, new(*docker.ExitError)) {
			break
		}
	}
	return err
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
	return setDataAside(ctx, env.Hosts[s.Host].Docker, s.Folders, restoreDir(s.Folders)+"/data")
}
