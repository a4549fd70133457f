//go:build linux

package main

import (
	"archive/tar"
	"path/filepath"

	oci "github.com/opencontainers/image-spec/specs-go/v1"
)

const rkeMinor, hyperkube = "1.30", "rancher/hyperkube:v1.30.3-rancher1"

// This kubelet has its container's /proc, not its host's, so the masks of [maskSharedSettings] are mounted there again.
const rkeEntrypoint = `#!/bin/sh
if [ "$1" = kubelet ]; then
	for private in /run/sysctl/*; do
		mount --bind "$private" "/proc/sys/$(echo "${private##*/}" | tr . /)" || exit
	done
	mount --rbind /host/dev /dev
	/opt/rke-tools/dockercri "$PAUSE" &
	until [ -S /var/run/cri-dockerd.sock ]; do usleep 50000; done
fi
exec "$@"
`

const rkeProxy = `#!/bin/sh
{
	printf 'global\n maxconn 1000\ndefaults\n mode tcp\n retries 3\n option redispatch 1\n timeout connect 2s\n timeout client 1h\n timeout server 1h\nlisten api\n bind :6443\n'
	for host in $(echo "$CP_HOSTS" | tr , ' '); do echo " server $host $host:6443"; done
} >/tmp/proxy.cfg
exec haproxy -W -db -f /tmp/proxy.cfg
`

// rkeImages have the names of RKE's, and stand-ins for what its tools do.
func (l *lab) rkeImages(from sources, busybox func(*layer)) []image {
	if l.release.minor != rkeMinor {
		return nil
	}
	script := func(y *layer, path, text string) { y.add(tar.Header{Name: path, Mode: 0o755}, []byte(text)) }
	tools := "rancher/rke-tools:" + filepath.Base(from.own)
	return []image{
		{"", hyperkube, oci.ImageConfig{}, func(y *layer) {
			// The kubelet needs more of mount than BusyBox has.
			y.fromDebian("/usr/bin/mount", "/usr/bin/umount", "/usr/sbin/conntrack")
			busybox(y)
			y.iptables()
			for _, name := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy"} {
				y.program(filepath.Join(from.kubernetes, name), "/usr/local/bin/"+name)
			}
		}},
		{"kubernetes_services_sidecar", tools, oci.ImageConfig{Volumes: map[string]struct{}{"/opt/rke-tools": {}}}, func(y *layer) {
			busybox(y)
			script(y, "/opt/rke-tools/entrypoint.sh", rkeEntrypoint)
			script(y, "/usr/bin/nginx-proxy", rkeProxy)
			y.program(from.own+"/dockercri", "/opt/rke-tools/dockercri")
			y.program(l.cached(debianDir, "extra", "haproxy"), "/usr/local/sbin/haproxy")
		}},
	}
}
