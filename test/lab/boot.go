//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

const bootedMark = "/run/lab-booted"

// services is all of a host's init system. sshd starts first, so a host whose Docker answers can be logged in to.
const services = `
[ -e /etc/ssh/ssh_host_ed25519_key ] || for type in ed25519 ecdsa; do
	ssh-keygen -q -N '' -t $type -f /etc/ssh/ssh_host_${type}_key
done
date >>/var/log/boots
[ ! -e /etc/rc.local ] || sh /etc/rc.local
mkdir /run/sshd
/usr/sbin/sshd -E /var/log/sshd.log
dockerd >/var/log/dockerd.log 2>&1 &
exec sleep infinity
`

type mount struct {
	source, target, kind string
	flags                uintptr
	options              string
}

func mountAll(root string, mounts ...mount) error {
	for _, m := range mounts {
		if !exists(root + m.target) {
			if err := os.MkdirAll(root+m.target, 0o755); err != nil {
				return err
			}
		}
		if err := unix.Mount(m.source, root+m.target, m.kind, m.flags, m.options); err != nil {
			return fmt.Errorf("mount %s: %w", m.target, err)
		}
	}
	return nil
}

// boot is process 1 of a host's new namespaces. It assembles the root and becomes init.
func (h host) boot() error {
	if os.Getpid() != 1 {
		return errors.New("_boot is for the lab's own use")
	}
	// The cgroup namespace is one thread's, and that thread must be the one to exec.
	runtime.LockOSThread()
	cgroups, err := h.enterCgroups()
	if err != nil {
		return err
	}
	for _, dir := range []string{"work", "var-lib"} {
		if err := os.MkdirAll(h.path(dir), 0o755); err != nil {
			return err
		}
	}
	if err := mountAll("", mount{target: "/", flags: unix.MS_REC | unix.MS_PRIVATE}); err != nil {
		return err
	}
	root := h.path("root")
	layers := "lowerdir=" + h.lowerLayers() + ",upperdir=" + h.path("upper") + ",workdir=" + h.path("work")
	err = mountAll(root, append([]mount{
		{"overlay", "/", "overlay", 0, layers},
		// Docker's and containerd's own overlays cannot be stacked on an overlay.
		{h.path("var-lib"), "/var/lib", "", unix.MS_BIND, ""},
		{"proc", "/proc", "proc", 0, ""},
		{"sysfs", "/sys", "sysfs", 0, ""},
		{"tmpfs", "/run", "tmpfs", 0, "mode=755"},
		{"tmpfs", "/dev", "tmpfs", 0, "mode=755"},
		{"tmpfs", "/dev/shm", "tmpfs", 0, ""},
		{"devpts", "/dev/pts", "devpts", 0, "newinstance,ptmxmode=666"},
	}, cgroups...)...)
	if err != nil {
		return err
	}
	err = errors.Join(makeDevices(root), maskSharedSettings(root), maskBootID(root), unix.Sethostname([]byte(h.name())))
	if err != nil {
		return err
	}
	if err := changeRoot(root); err != nil {
		return err
	}
	if err := errors.Join(delegateCgroupV2(), writeFile(bootedMark, "")); err != nil {
		return err
	}
	return become([]string{"PATH=" + systemPath}, "/usr/bin/tini", "--", "sh", "-c", services)
}

func makeDevices(root string) error {
	var errs []error
	for _, name := range []string{"null", "zero", "full", "random", "urandom", "tty"} {
		var machines unix.Stat_t
		path := root + "/dev/" + name
		errs = append(errs, unix.Stat("/dev/"+name, &machines),
			unix.Mknod(path, unix.S_IFCHR, int(machines.Rdev)), unix.Chmod(path, 0o666))
	}
	for name, target := range map[string]string{
		"kmsg": "null", "ptmx": "pts/ptmx", "fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2",
	} {
		errs = append(errs, os.Symlink(target, root+"/dev/"+name))
	}
	return errors.Join(errs...)
}

// maskSharedSettings gives the host private copies of the kernel settings
// that a kubelet or `slipway prepare` writes, and that no namespace separates from the machine's.
func maskSharedSettings(root string) error {
	for _, setting := range []string{
		"vm/overcommit_memory", "vm/panic_on_oom", "kernel/panic", "kernel/panic_on_oops",
		"kernel/keys/root_maxkeys", "kernel/keys/root_maxbytes", "fs/inotify/max_user_instances",
	} {
		value, err := os.ReadFile("/proc/sys/" + setting)
		if err != nil {
			return err
		}
		private := root + "/run/sysctl/" + strings.ReplaceAll(setting, "/", ".")
		if err := writeFile(private, string(value)); err != nil {
			return err
		}
		if err := mountAll(root, mount{source: private, target: "/proc/sys/" + setting, flags: unix.MS_BIND}); err != nil {
			return err
		}
	}
	return nil
}

func changeRoot(root string) error {
	if err := os.Chdir(root); err != nil {
		return err
	}
	// Pivoting onto the same folder stacks the old root on the new one, from where it is detached.
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("change the root: %w", err)
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return fmt.Errorf("detach the old root: %w", err)
	}
	return errors.Join(os.Chdir("/"), mountAll("", mount{target: "/", flags: unix.MS_REC | unix.MS_SHARED}))
}
