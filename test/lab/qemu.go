//go:build linux

package main

import "context"

const qemuDir = "qemu-1"

// buildQEMU installs Debian 13's QEMU in a root of its own.
// It starts a guest's programs three times as fast as Debian 12's, with which the guest misses Kubernetes' deadlines.
func (l *lab) buildQEMU(ctx context.Context, root string) error {
	const packages = `mount -t proc proc /proc
apt-get update
apt-get install -y --no-install-recommends qemu-system-x86
apt-get clean`
	return runAll(ctx,
		[]string{"cp", "-a", l.cached(debianDir, "root") + "/.", root},
		[]string{"cp", "/etc/resolv.conf", "/etc/hosts", root + "/etc/"},
		privateMounts("chroot", root, "sh", "-ec", packages),
	)
}

// qemu is the command that runs QEMU with the libraries and the firmware of its own root.
func (l *lab) qemu(args ...string) []string {
	usr := l.cached(qemuDir, "usr")
	libraries := usr + "/lib/x86_64-linux-gnu"
	return append([]string{
		"env", "QEMU_MODULE_DIR=" + libraries + "/qemu",
		libraries + "/ld-linux-x86-64.so.2", "--library-path", libraries, usr + "/bin/qemu-system-x86_64",
		"-L", usr + "/share/qemu", "-L", usr + "/share/seabios",
	}, args...)
}
