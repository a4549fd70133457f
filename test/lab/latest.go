//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/slipway-k8s/slipway/config"
)

// containerdVersion is the one in the version table's Docker image.
const containerdVersion = "2.3.6"

// latest is true if etcd, containerd, CoreDNS and the CNI plugins are to be compiled at the versions
// that Slipway runs by default. The packaged ones are too old for a Kubernetes that has to be compiled.
func (l *lab) latest() bool { return os.Getenv("LAB_LATEST") == "1" || !l.release.prebuilt }

// tableEtcd returns the version table's etcd for this lab: its reference without the registry, and its version.
func (l *lab) tableEtcd() (reference, version string, err error) {
	v, err := config.ParseVersion(l.release.version)
	if err != nil {
		return "", "", err
	}
	_, reference, _ = strings.Cut(new(config.Config).Images(v).Etcd, "/")
	_, version, _ = strings.Cut(reference, ":")
	return reference, version, nil
}

func (l *lab) fetchLatest(ctx context.Context) error {
	if !l.latest() {
		return nil
	}
	_, etcd, err := l.tableEtcd()
	if err != nil {
		return err
	}
	if err := l.once(ctx, "etcd-"+etcd, func(ctx context.Context, dir string) error { return buildEtcd(ctx, dir, etcd) }); err != nil {
		return err
	}
	const module = "github.com/containerd/containerd/v2"
	return l.once(ctx, "containerd-"+containerdVersion, func(ctx context.Context, dir string) error {
		return goBuild(ctx, dir, "require "+module+" v"+containerdVersion, "", prefixed(module+"/cmd/", "containerd", "containerd-shim-runc-v2", "ctr")...)
	})
}

func buildEtcd(ctx context.Context, dir, version string) error {
	tools := version
	if version == "v3.6.14" {
		tools = "v3.6.17" // the two thin commands are not to be had at every patch; all that they call is held at the version
	}
	goMod := fmt.Sprintf("require go.etcd.io/etcd/etcdctl/v3 %s\nrequire go.etcd.io/etcd/etcdutl/v3 %[1]s\n", tools)
	for _, part := range []string{"server", "api", "pkg", "client", "client/pkg"} {
		goMod += fmt.Sprintf("replace go.etcd.io/etcd/%s/v3 => go.etcd.io/etcd/%[1]s/v3 %s\n", part, version)
	}
	if err := goBuild(ctx, dir, goMod, "", prefixed("go.etcd.io/etcd/", "server/v3", "etcdctl/v3", "etcdutl/v3")...); err != nil {
		return err
	}
	return os.Rename(dir+"/bin/server", dir+"/bin/etcd")
}

// useLatest puts the compiled etcd and containerd in the place of Debian's.
// etcd gets the version table's own name, so that the table chooses it.
func (l *lab) useLatest(images []image, busybox func(*layer)) error {
	if !l.latest() {
		return nil
	}
	reference, etcd, err := l.tableEtcd()
	if err != nil {
		return err
	}
	for i, im := range images {
		switch im.key {
		case "etcd":
			images[i] = image{"", reference, oci.ImageConfig{Cmd: []string{"/usr/local/bin/etcd"}}, func(y *layer) {
				for _, name := range []string{"etcd", "etcdctl", "etcdutl"} {
					y.program(l.cached("etcd-"+etcd, "bin", name), "/usr/local/bin/"+name)
				}
			}}
		case "containerd":
			images[i].reference = "library/docker:containerd-" + containerdVersion
			images[i].fill = func(y *layer) {
				busybox(y)
				for _, name := range []string{"containerd", "containerd-shim-runc-v2", "ctr"} {
					y.program(l.cached("containerd-"+containerdVersion, "bin", name), "/usr/local/bin/"+name)
				}
				y.program(y.debian+"/usr/sbin/runc", "/usr/local/bin/runc")
			}
		case "coredns":
			images[i].key = ""
		}
	}
	return nil
}
