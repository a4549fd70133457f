//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const cgroupRoot = "/sys/fs/cgroup"

func cgroupV2() bool { return exists(cgroupRoot + "/cgroup.controllers") }

// enterCgroups moves this process into cgroups of the host's own, makes them
// the root of a new cgroup namespace, and returns the mounts that show them.
func (h host) enterCgroups() ([]mount, error) {
	dirs, mounts, err := h.planCgroups()
	if err != nil {
		return nil, err
	}
	if err := writeFile(h.path("cgroups"), strings.Join(dirs, "\n")); err != nil {
		return nil, err
	}
	for _, dir := range dirs {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return nil, err
		}
		for _, name := range []string{"cpuset.cpus", "cpuset.mems"} {
			if parent, err := os.ReadFile(filepath.Join(dir, "..", name)); err == nil {
				if err := writeFile(filepath.Join(dir, name), string(parent)); err != nil {
					return nil, err
				}
			}
		}
		if err := writeFile(dir+"/cgroup.procs", "0"); err != nil {
			return nil, err
		}
	}
	if err := unix.Unshare(unix.CLONE_NEWCGROUP); err != nil {
		return nil, fmt.Errorf("make a cgroup namespace: %w", err)
	}
	return mounts, nil
}

func (h host) planCgroups() (dirs []string, mounts []mount, err error) {
	if cgroupV2() {
		// A cgroup with processes in it cannot hand controllers down, so this one cannot nest under the caller's.
		return []string{filepath.Join(cgroupRoot, h.netns())}, []mount{{"cgroup2", cgroupRoot, "cgroup2", 0, ""}}, nil
	}
	own, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, nil, err
	}
	mounts = []mount{{"tmpfs", cgroupRoot, "tmpfs", 0, "mode=755"}}
	for line := range strings.FieldsSeq(string(own)) {
		fields := strings.SplitN(line, ":", 3)
		controllers, path := fields[1], fields[2]
		name, named := strings.CutPrefix(controllers, "name=")
		if name == "" || !exists(filepath.Join(cgroupRoot, name)) {
			continue
		}
		if named {
			controllers = "none," + controllers
		}
		// Nested under the caller's, so that its limits still hold.
		dirs = append(dirs, filepath.Join(cgroupRoot, name, path, h.netns()))
		mounts = append(mounts, mount{"cgroup", filepath.Join(cgroupRoot, name), "cgroup", 0, controllers})
	}
	return dirs, mounts, nil
}

// delegateCgroupV2 empties the host's root cgroup, which may then hand its controllers down.
func delegateCgroupV2() error {
	if !cgroupV2() {
		return nil
	}
	controllers, err := os.ReadFile(cgroupRoot + "/cgroup.controllers")
	if err != nil {
		return err
	}
	enable := "+" + strings.Join(strings.Fields(string(controllers)), " +")
	return errors.Join(
		writeFile(cgroupRoot+"/init/cgroup.procs", "0"),
		writeFile(cgroupRoot+"/cgroup.subtree_control", enable))
}

func (h host) removeCgroups(ctx context.Context) error {
	listed, err := os.ReadFile(h.path("cgroups"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return until(ctx, 30*time.Second, func(context.Context) error {
		var dirs []string
		for top := range strings.FieldsSeq(string(listed)) {
			_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
				if err == nil && entry.IsDir() {
					dirs = append(dirs, path)
				}
				return nil
			})
		}
		var errs []error
		for _, dir := range slices.Backward(dirs) {
			errs = append(errs, os.Remove(dir))
		}
		return errors.Join(errs...)
	})
}
