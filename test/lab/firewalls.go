//go:build linux

package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
)

const firewallsDir = "firewalls-1"

// withFirewalls is true only if asked for: other hosts have no firewall, and their user has no sudo.
func withFirewalls() bool { return os.Getenv("LAB_FIREWALLS") == "1" }

// The packages are installed with no network and no /proc, so their scripts can change nothing of the machine's.
// On a host, neither firewall may set a sysctl from a file, or load or unload a kernel module.
const installFirewalls = `debian=$1 dir=$2 packages="firewalld dbus ufw sudo"
mount -t overlay overlay -o "lowerdir=$debian,upperdir=$dir/layer,workdir=$dir/work" "$dir/root"
cd "$dir/root"
for file in resolv.conf hosts; do mount --bind "/etc/$file" "etc/$file"; done
printf '#!/bin/sh\nexit 101\n' >usr/sbin/policy-rc.d
chmod +x usr/sbin/policy-rc.d
chroot . apt-get update
chroot . apt-get install -y --no-install-recommends --download-only $packages
unshare --net chroot . apt-get install -y --no-install-recommends $packages
chroot . apt-get clean
rm -f usr/sbin/policy-rc.d usr/sbin/modprobe usr/sbin/rmmod
sed -i -E 's/^(IPT_SYSCTL|IPT_MODULES)=.*/\1=/' etc/default/ufw
sed -i -E 's/^(CleanupModulesOnExit)=.*/\1=no/' etc/firewalld/firewalld.conf
echo 'admin ALL=(ALL) NOPASSWD: ALL' >etc/sudoers.d/admin`

// fetchFirewalls makes a layer over the hosts' root, with firewalld, ufw and sudo. Neither firewall is on.
func (l *lab) fetchFirewalls(ctx context.Context) error {
	if !withFirewalls() {
		return nil
	}
	return l.once(ctx, firewallsDir, func(ctx context.Context, dir string) error {
		for _, folder := range []string{"layer", "work", "root"} {
			if err := os.Mkdir(filepath.Join(dir, folder), 0o755); err != nil {
				return err
			}
		}
		hostRoot := l.cached(debianDir, "root")
		if err := run(ctx, privateMounts("sh", "-ec", installFirewalls, "sh", hostRoot, dir)...); err != nil {
			return err
		}
		return errors.Join(os.RemoveAll(dir+"/work"), os.Remove(dir+"/root"))
	})
}

// noteFirewalls records that a new host has the layer, so that it has the layer at each boot.
func (h host) noteFirewalls() error {
	if !withFirewalls() || exists(h.path("upper")) {
		return nil
	}
	return writeFile(h.path("firewalls"), "")
}

// lowerLayers lists the read-only layers of a host's root, for an overlay mount.
func (h host) lowerLayers() string {
	debian := h.lab.cached(debianDir, "root")
	if exists(h.path("firewalls")) {
		return h.lab.cached(firewallsDir, "layer") + ":" + debian
	}
	return debian
}
