//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"
)

// An image has the paths, user and entrypoint of the published one that it stands for.
type image struct {
	key       string // under system_images; empty where Slipway's default already names it
	reference string // without the registry
	config    oci.ImageConfig
	fill      func(*layer)
}

const flannelVersion = "v0.28.11"

func (l *lab) images(ctx context.Context, from sources) ([]image, error) {
	root, extra := l.cached(debianDir, "root"), l.cached(debianDir, "extra")+"/"
	listed, err := output(ctx, "", "chroot", root, "dpkg-query", "-Wf", "${Package} ${source:Upstream-Version}\n")
	if err != nil {
		return nil, err
	}
	debian := map[string]string{}
	for line := range strings.Lines(listed) {
		name, version, _ := strings.Cut(strings.TrimSpace(line), " ")
		debian[name] = version[:strings.IndexAny(version+"~", "~+")]
	}
	applets, err := output(ctx, "", extra+"busybox", "--list")
	if err != nil {
		return nil, err
	}
	busybox := func(y *layer) {
		y.program(extra+"busybox", "/bin/busybox")
		for applet := range strings.FieldsSeq(applets) {
			if applet != "busybox" {
				y.symlink("busybox", "/bin/"+applet)
			}
		}
	}
	kube := func(y *layer, name string) { y.program(filepath.Join(from.kubernetes, name), "/usr/local/bin/"+name) }
	tag := ":v" + l.release.version

	images := []image{
		{"", "kube-proxy" + tag, oci.ImageConfig{}, func(y *layer) {
			kube(y, "kube-proxy")
			y.program(root+"/usr/bin/dash", "/bin/sh")
			y.iptables()
			y.fromDebian("/usr/sbin/nft", "/usr/sbin/conntrack")
		}},
		{"", "siderolabs/kubelet" + tag, entrypoint("", "/usr/local/bin/kubelet"), func(y *layer) {
			kube(y, "kubelet")
			y.program(root+"/usr/bin/dash", "/bin/sh")
			y.fromDebian(prefixed("/usr/bin/", "nsenter", "cp", "mv", "rm", "mkdir", "sync")...)
		}},
		{"etcd", "etcd:v" + debian["etcd-server"], oci.ImageConfig{Cmd: []string{"/usr/local/bin/etcd"}}, func(y *layer) {
			y.program(extra+"etcd", "/usr/local/bin/etcd")
			y.program(extra+"etcdctl", "/usr/local/bin/etcdctl")
		}},
		{"containerd", "library/docker:containerd-" + debian["containerd"], oci.ImageConfig{
			Entrypoint: []string{"dockerd-entrypoint.sh"}, Volumes: map[string]struct{}{"/var/lib/docker": {}},
		}, func(y *layer) {
			busybox(y)
			for _, path := range []string{"bin/containerd", "bin/containerd-shim-runc-v2", "bin/ctr", "sbin/runc"} {
				y.program(root+"/usr/"+path, "/usr/local/bin/"+filepath.Base(path))
			}
		}},
		{"cni_plugins", "k0sproject/cni-node:v" + from.cniVersion, entrypoint("", "/bin/cni-node"), func(y *layer) {
			busybox(y)
			for _, name := range []string{"bridge", "host-local", "loopback", "portmap", "bandwidth"} {
				y.program(filepath.Join(from.cni, name), "/opt/cni/bin/"+name)
			}
		}},
		{"helper", "library/busybox:" + debian["busybox-static"], oci.ImageConfig{Cmd: []string{"sh"}}, busybox},
		{"", "library/busybox:latest", oci.ImageConfig{Cmd: []string{"sh"}}, busybox},
		{"api_proxy", "library/haproxy:" + debian["haproxy"], entrypoint("99", "docker-entrypoint.sh"), func(y *layer) {
			busybox(y)
			y.program(extra+"haproxy", "/usr/local/sbin/haproxy")
		}},
		{"snapshots", "rclone/rclone:" + rcloneVersion, entrypoint("", "rclone"), func(y *layer) {
			busybox(y)
			y.program(from.rclone, "/usr/local/bin/rclone")
			// Debian's etcdctl needs libc, where the published one is static.
			y.libc()
		}},
		{"pod_infra_container", "pause:" + filepath.Base(from.own), entrypoint("65535:65535", "/pause"), func(y *layer) {
			y.program(from.own+"/pause", "/pause")
		}},
		{"coredns", "coredns/coredns:v" + from.coreDNSVersion, entrypoint("65532:65532", "/coredns"), func(y *layer) {
			y.programBindingLowPorts(from.coreDNS+"/coredns", "/coredns")
		}},
		{"flannel", "flannel-io/flannel:" + flannelVersion + "-" + filepath.Base(from.own), entrypoint("", "/opt/bin/flanneld"), func(y *layer) {
			busybox(y)
			y.program(from.own+"/flanneld", "/opt/bin/flanneld")
			y.iptables()
		}},
	}
	for _, name := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		images = append(images, image{"", name + tag, entrypoint("", "/go-runner"), func(y *layer) {
			// Slipway must never rely on the entrypoint, so this one is a name with nothing behind it.
			if name == "kube-apiserver" {
				y.programBindingLowPorts(filepath.Join(from.kubernetes, name), "/usr/local/bin/"+name)
			} else {
				kube(y, name)
			}
		}})
	}
	if err := l.useLatest(images, busybox); err != nil {
		return nil, err
	}
	forTests, err := l.conformanceImages(ctx, from, busybox)
	return slices.Concat(images, l.addOnImages(busybox), l.tunnelImages(), l.mosquittoImages(busybox), l.dayTwoImages(busybox), l.rkeImages(from, busybox), forTests), err
}

func entrypoint(user, path string) oci.ImageConfig {
	return oci.ImageConfig{User: user, Entrypoint: []string{path}}
}

// buildImages writes the missing images, and the system_images block that names them.
func (l *lab) buildImages(ctx context.Context, from sources) error {
	images, err := l.images(ctx, from)
	if err != nil {
		return err
	}
	named := map[string]string{}
	var g errgroup.Group
	for _, im := range images {
		if im.key != "" {
			named[im.key] = registryName + "/" + im.reference
		}
		manifest := l.cached(manifestsDir, manifestFile(im.reference))
		if !exists(manifest) {
			g.Go(func() error {
				if err := l.writeImage(im, manifest); err != nil {
					return fmt.Errorf("build the image %s: %w", im.reference, err)
				}
				return nil
			})
		}
	}
	if err := errors.Join(g.Wait(), l.unpackArchive(ctx), l.archive.name(named, l.version())); err != nil {
		return err
	}
	encoded, err := json.Marshal(named)
	if err != nil {
		return err
	}
	return writeFile(l.systemImages(), string(encoded))
}

func manifestFile(reference string) string { return strings.ReplaceAll(reference, "/", "+") + ".json" }

// systemImages is the file that names this lab's images. Each lab has its own, since labs may run other versions.
func (l *lab) systemImages() string { return l.cached("system-images-" + l.name + ".json") }
