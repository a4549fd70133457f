//go:build linux

package main

import (
	"context"
	"errors"
	"os"

	oci "github.com/opencontainers/image-spec/specs-go/v1"
)

const mosquittoDir = "mosquitto-1"

// withMosquitto is true only if asked for, since only one long test needs a broker.
func withMosquitto() bool { return os.Getenv("LAB_MQTT") == "1" }

func mosquittoPrograms() []string {
	return []string{"/usr/sbin/mosquitto", "/usr/bin/mosquitto_pub", "/usr/bin/mosquitto_sub"}
}

const copyMosquitto = `debian=$1 dir=$2
shift 2
mkdir "$dir/layer" "$dir/work" "$dir/root" "$dir/files"
mount -t overlay overlay -o "lowerdir=$debian,upperdir=$dir/layer,workdir=$dir/work" "$dir/root"
for file in resolv.conf hosts; do mount --bind "/etc/$file" "$dir/root/etc/$file"; done
printf '#!/bin/sh\nexit 101\n' >"$dir/root/usr/sbin/policy-rc.d"
chmod +x "$dir/root/usr/sbin/policy-rc.d"
chroot "$dir/root" sh -ec 'apt-get update; apt-get install -y --no-install-recommends mosquitto mosquitto-clients'
chroot "$dir/root" sh -ec 'tar -ch "$@" $(ldd "$@" | awk "\$2 == \"=>\" { print \"/usr\" \$3 }" | sort -u)' sh "$@" |
	tar -x -C "$dir/files"`

// fetchMosquitto takes the programs of the hosts' Debian, with their libraries.
func (l *lab) fetchMosquitto(ctx context.Context) error {
	if !withMosquitto() {
		return nil
	}
	return l.once(ctx, mosquittoDir, func(ctx context.Context, dir string) error {
		command := append([]string{"sh", "-ec", copyMosquitto, "sh", l.cached(debianDir, "root"), dir}, mosquittoPrograms()...)
		if err := run(ctx, privateMounts(command...)...); err != nil {
			return err
		}
		return errors.Join(os.RemoveAll(dir+"/layer"), os.RemoveAll(dir+"/work"), os.Remove(dir+"/root"))
	})
}

func (l *lab) mosquittoImages(busybox func(*layer)) []image {
	if !withMosquitto() {
		return nil
	}
	return []image{{"", "library/eclipse-mosquitto:2.0.21", oci.ImageConfig{}, func(y *layer) {
		busybox(y)
		y.libc()
		y.fromDebian(libraries + "libgcc_s.so.1") // libc loads it when a thread ends
		y.debian = l.cached(mosquittoDir, "files")
		y.fromDebian(mosquittoPrograms()...)
	}}}
}
