//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
)

const vmDir, bareVMDir = "debian-vm-2", "debian-vm-bare-2"

// bareVM is true if the virtual machine is to have sudo and no Docker, as a fresh installation has.
func bareVM() bool { return os.Getenv("LAB_BARE") == "1" }

func (h host) isVM() bool { return exists(h.path("disk.img")) }

// upVM starts host 1 as most users' hosts are: with its own kernel, systemd,
// cgroup v2, AppArmor or SELinux, and systemd-resolved. QEMU emulates the processor.
func (l *lab) upVM(ctx context.Context) error {
	if err := l.prepare(ctx); err != nil {
		return err
	}
	if err := install(ctx, map[string]string{"mkfs.ext4": "e2fsprogs"}); err != nil {
		return err
	}
	if err := l.once(ctx, qemuDir, l.buildQEMU); err != nil {
		return err
	}
	if err := l.once(ctx, vmDir, l.buildVMRoot); err != nil {
		return err
	}
	template := vmDir
	if bareVM() {
		template = bareVMDir
		if err := l.once(ctx, bareVMDir, l.buildBareVMRoot); err != nil {
			return err
		}
	}
	h := host{l, 1}
	if !h.isVM() {
		if exists(h.path()) {
			return errors.New("host 1 is not a virtual machine: run `lab down` first")
		}
		if err := h.makeDisk(ctx, l.cached(template)); err != nil {
			return err
		}
	}
	say("booting the virtual machine, which takes minutes")
	return h.powerOn(ctx)
}

func (l *lab) buildVMRoot(ctx context.Context, root string) error {
	const packages = `mount -t proc proc /proc
printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
chmod +x /usr/sbin/policy-rc.d
dpkg --purge haproxy etcd-server etcd-client busybox-static
apt-get update
apt-get install -y --no-install-recommends systemd-sysv dbus udev kmod apparmor linux-image-cloud-amd64
apt-get install -y --no-install-recommends selinux-policy-default policycoreutils
apt-get install -y --no-install-recommends systemd-resolved
systemctl enable systemd-networkd systemd-resolved
systemctl mask apt-daily.timer apt-daily-upgrade.timer fstrim.timer
apt-get clean
rm /usr/sbin/policy-rc.d /etc/resolv.conf`
	return runAll(ctx,
		[]string{"cp", "-a", l.cached(debianDir, "root") + "/.", root},
		[]string{"cp", "/etc/resolv.conf", "/etc/hosts", root + "/etc/"},
		privateMounts("chroot", root, "sh", "-ec", packages),
	)
}

// buildBareVMRoot takes Docker out of the root. Its packages go in a repository on the disk, since the lab has no way out.
func (l *lab) buildBareVMRoot(ctx context.Context, root string) error {
	const packages = `mount -t proc proc /proc
printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
chmod +x /usr/sbin/policy-rc.d
apt-get update
apt-get install -y --no-install-recommends sudo apt-utils
apt-get purge -y --autoremove docker.io docker-cli containerd runc iptables
groupdel docker
echo 'admin ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/admin
apt-get clean
apt-get install -y --no-install-recommends --download-only docker.io docker-cli iptables ca-certificates
mkdir /srv/packages
mv /var/cache/apt/archives/*.deb /srv/packages
cd /srv/packages
apt-ftparchive packages . >Packages
echo 'deb [trusted=yes] file:/srv/packages ./' >/etc/apt/sources.list
rm -rf /var/lib/apt/lists/* /usr/sbin/policy-rc.d /etc/resolv.conf`
	return runAll(ctx,
		[]string{"cp", "-a", l.cached(vmDir) + "/.", root},
		[]string{"cp", "/etc/resolv.conf", "/etc/hosts", root + "/etc/"},
		privateMounts("chroot", root, "sh", "-ec", packages),
	)
}

func (h host) makeDisk(ctx context.Context, template string) error {
	root := h.path("root")
	if err := os.MkdirAll(root, 0o755); err != nil {
		return err
	}
	if err := run(ctx, "cp", "-a", template+"/.", root); err != nil {
		return err
	}
	network := fmt.Sprintf("[Match]\nType=ether\nDriver=virtio_net\n[Network]\nAddress=%s/24\nGateway=%s\nDNS=%[2]s\n", h.ip4(), gateway4)
	err := errors.Join(
		h.personalize(root),
		writeFile(root+"/etc/systemd/network/lab.network", network),
		os.Remove(root+"/etc/resolv.conf"),
		os.Symlink("../run/systemd/resolve/stub-resolv.conf", root+"/etc/resolv.conf"),
	)
	if err != nil {
		return err
	}
	err = run(ctx, "ssh-keygen", "-q", "-N", "", "-t", "ed25519", "-f", root+"/etc/ssh/ssh_host_ed25519_key")
	if err != nil {
		return err
	}
	if os.Getenv("LAB_SELINUX") == "1" {
		if err := h.labelFiles(ctx, root); err != nil {
			return err
		}
	}
	err = run(ctx, "mkfs.ext4", "-q", "-d", root, h.path("disk.img"), "12G")
	return errors.Join(err, os.RemoveAll(root))
}

// labelFiles gives each file its SELinux label, as a first boot would, and notes that the host is to enforce.
func (h host) labelFiles(ctx context.Context, root string) error {
	const label = "setfiles -F -m /etc/selinux/default/contexts/files/file_contexts /"
	return errors.Join(run(ctx, "chroot", root, "sh", "-ec", label), writeFile(h.path("selinux"), ""))
}

func (h host) kernelArguments() string {
	// An emulated processor does not speculate, so the kernel's defences against that would only cost time.
	// Its time stamp counter is this machine's. Any other clock is an emulated device, which is slow to read.
	arguments := "root=/dev/vda rw console=ttyS0 mitigations=off tsc=reliable"
	if exists(h.path("selinux")) {
		arguments += " security=selinux enforcing=1"
	}
	return arguments
}

func (h host) startVM(ctx context.Context) error {
	err := errors.Join(
		h.lab.ip(ctx, "tuntap", "add", h.port(), "mode", "tap"),
		h.lab.ip(ctx, "link", "set", h.port(), "up", "master", bridge))
	if err != nil {
		return err
	}
	return h.init().spawn(h.path("console.log"), 0, inNetns(h.lab.netns(), h.lab.qemu(
		"-accel", "tcg,thread=multi", "-cpu", "Nehalem", "-smp", "2", "-m", "4096",
		"-nodefaults", "-display", "none", "-serial", "stdio",
		"-kernel", h.lab.cached(vmDir, "vmlinuz"), "-initrd", h.lab.cached(vmDir, "initrd.img"),
		"-append", h.kernelArguments(),
		"-drive", "file="+h.path("disk.img")+",format=raw,if=virtio,cache=unsafe",
		"-netdev", "tap,id=lab,script=no,downscript=no,ifname="+h.port(),
		"-device", "virtio-net-pci,netdev=lab,romfile=,mac="+h.mac(), "-device", "virtio-rng-pci")...)...)
}

// overSSH runs a command as root in the virtual machine. Its shell parses the line, so each word is quoted.
func (h host) overSSH(argv []string) []string {
	words := make([]string, len(argv))
	for i, word := range argv {
		words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return inNetns(h.lab.netns(), "ssh", "-F", "none", "-i", h.lab.keyPath(), "-o", "BatchMode=yes",
		"-o", "LogLevel=ERROR", "-o", "ConnectTimeout=30", "-o", "ServerAliveInterval=15",
		"-o", "StrictHostKeyChecking=accept-new", "-o", "UserKnownHostsFile="+h.path("known_hosts"),
		"root@"+h.ip4(), strings.Join(words, " "))
}
