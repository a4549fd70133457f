//go:build linux

package main

import (
	"archive/tar"
	"context"
	"errors"
	"os"
	"path"
	"strings"

	oci "github.com/opencontainers/image-spec/specs-go/v1"
)

// withConformance is true only if asked for, since upstream's tests take a quarter of an hour to compile.
func withConformance() bool { return os.Getenv("LAB_CONFORMANCE") == "1" }

const conformanceDebianDir = "conformance-debian-1"

func (r release) conformanceDir() string { return "conformance-" + r.version }

// testRegistries sends every pull of upstream's tests to the lab's registry.
const testRegistries = `promoterE2eRegistry: registry.lab/e2e
gcEtcdRegistry: registry.lab/e2e
gcRegistry: registry.lab/e2e
buildImageRegistry: registry.lab/absent
invalidRegistry: registry.lab/absent
sigStorageRegistry: registry.lab/absent
privateRegistry: registry.lab/absent
dockerLibraryRegistry: registry.lab/absent
cloudProviderGcpRegistry: registry.lab/absent
`

func (l *lab) testRegistriesPath() string {
	return l.cached(l.release.conformanceDir(), "registries.yaml")
}

func (l *lab) fetchConformance(ctx context.Context) error {
	if !withConformance() {
		return nil
	}
	err := l.once(ctx, conformanceDebianDir, func(ctx context.Context, dir string) error {
		const packages = "--include=bind9-dnsutils,curl,netcat-openbsd,iproute2,nginx"
		return run(ctx, privateMounts("debootstrap", "--variant=minbase", packages, "trixie", dir)...)
	})
	if err != nil {
		return err
	}
	return l.once(ctx, l.release.conformanceDir(), l.buildConformance)
}

func (l *lab) buildConformance(ctx context.Context, dir string) error {
	goMod, ldflags, err := l.kubernetesModule(ctx, dir)
	if err != nil {
		return err
	}
	const tests = "k8s.io/kubernetes/test/"
	if err := goCompile(ctx, []string{"test", "-c", "-vet=off"}, dir, goMod, ldflags, []string{tests + "e2e"}); err != nil {
		return err
	}
	err = goBuild(ctx, dir, goMod, ldflags, tests+"images/agnhost", tests+"images/nonewprivs",
		"k8s.io/sample-apiserver", "github.com/onsi/ginkgo/v2/ginkgo")
	if err != nil {
		return err
	}
	source, err := output(ctx, dir+"/module-agnhost", "go", "list", "-m", "-f", "{{.Dir}}", "k8s.io/kubernetes")
	if err != nil {
		return err
	}
	// The images hold some of upstream's data files.
	copyErr := run(ctx, "cp", "-r", "--no-preserve=mode", source+"/test/images", dir+"/images")
	return errors.Join(copyErr, writeFile(dir+"/registries.yaml", testRegistries))
}

const nginxSettings = `user root;
pid /tmp/nginx.pid;
error_log stderr;
events {}
http {
	access_log off;
	server { listen 80; listen [::]:80; root /usr/share/nginx/html; }
}
`

// busyBoxShell stands in for the published BusyBox's sh, whose messages and whose variables the tests both rely on.
// Debian's BusyBox has the messages, but drops a variable with a name such as data-1, which bash keeps.
const busyBoxShell = `#!/bin/bash
while IFS= read -r -d '' variable; do
	[[ ${variable%%=*} != *[!A-Za-z0-9_]* ]] || exec -a "$0" /bin/bash "$@"
done </proc/self/environ
exec -a "$0" /bin/busybox "$@"
`

// conformanceImages are look-alikes of the images that upstream's conformance tests run, under the tags that they ask for.
func (l *lab) conformanceImages(ctx context.Context, from sources, busybox func(*layer)) ([]image, error) {
	if !withConformance() {
		return nil, nil
	}
	built := l.cached(l.release.conformanceDir())
	listed, err := output(ctx, "", "env", "KUBE_TEST_REPO_LIST="+l.testRegistriesPath(), built+"/bin/e2e.test", "--list-images")
	if err != nil {
		return nil, err
	}
	kinds, err := l.lookAlikes(from, busybox)
	if err != nil {
		return nil, err
	}
	var images []image
	for name := range strings.FieldsSeq(listed) {
		reference, ours := strings.CutPrefix(name, registryName+"/e2e/")
		repository, _, _ := strings.Cut(reference, ":")
		if im, known := kinds[repository]; ours && known {
			im.reference = "e2e/" + reference
			images = append(images, im)
		}
	}
	return images, nil
}

func (l *lab) lookAlikes(from sources, busybox func(*layer)) (map[string]image, error) {
	built, etcd := l.cached(l.release.conformanceDir()), l.cached(debianDir, "extra", "etcd")
	if l.latest() {
		_, version, err := l.tableEtcd()
		if err != nil {
			return nil, err
		}
		etcd = l.cached("etcd-"+version, "bin", "etcd")
	}
	shell := func(y *layer) {
		y.debian = l.cached(conformanceDebianDir)
		y.program(y.debian+"/usr/bin/bash", "/bin/bash")
		y.symlink("bash", "/bin/sh")
		y.text("/etc/group", "root:x:0:\n")
		busybox(y)
	}
	busyBoxAlone := func(y *layer) {
		y.add(tar.Header{Name: "/bin/sh", Mode: 0o755}, []byte(busyBoxShell))
		shell(y)
	}
	dnsTools := func(y *layer) {
		shell(y)
		y.fromDebian("/usr/bin/dig", "/usr/bin/nslookup", "/usr/bin/getent")
		y.program(from.coreDNS+"/coredns", "/coredns")
	}
	agnhost := func(y *layer) {
		dnsTools(y)
		y.fromDebian("/usr/bin/curl", "/usr/bin/ss")
		y.program(y.debian+"/usr/bin/nc.openbsd", "/usr/bin/nc")
		y.program(built+"/bin/agnhost", "/agnhost")
		y.symlink("agnhost", "/agnhost-2")
		y.folder("/uploads")
		for _, name := range []string{"localhost.crt", "localhost.key"} {
			y.file(built+"/images/agnhost/porter/"+name, "/"+name, 0o644)
		}
	}
	agnhostDoing := func(command string) oci.ImageConfig {
		return oci.ImageConfig{Entrypoint: []string{"/agnhost"}, Cmd: []string{command}}
	}
	animal := func(name string) image {
		return image{config: agnhostDoing("test-webserver"), fill: func(y *layer) {
			agnhost(y)
			// The test of image volumes mounts this image, and reads the name of the published image's system.
			y.text("/etc/os-release", "NAME=\"A look-alike of Alpine Linux\"\n")
			for _, file := range []string{"data.json", name + ".jpg"} {
				y.file(path.Join(built, "images", name, "html", file), "/"+file, 0o644)
			}
		}}
	}
	only := func(source, path string) func(*layer) { return func(y *layer) { y.program(source, path) } }
	return map[string]image{
		"agnhost":           {config: agnhostDoing("pause"), fill: agnhost},
		"kitten":            animal("kitten"),
		"nautilus":          animal("nautilus"),
		"busybox":           {config: oci.ImageConfig{Cmd: []string{"sh"}}, fill: busyBoxAlone},
		"nonroot":           {config: oci.ImageConfig{User: "1234", Cmd: []string{"sh"}}, fill: shell},
		"glibc-dns-testing": {config: oci.ImageConfig{Cmd: []string{"bash"}}, fill: dnsTools},
		"pause":             {config: entrypoint("65535:65535", "/pause"), fill: only(from.own+"/pause", "/pause")},
		"etcd":              {fill: only(etcd, "/usr/local/bin/etcd")},
		"sample-apiserver": {
			config: entrypoint("", "/sample-apiserver"), fill: only(built+"/bin/sample-apiserver", "/sample-apiserver"),
		},
		"nonewprivs": {config: oci.ImageConfig{Cmd: []string{"nnp"}}, fill: func(y *layer) {
			y.file(built+"/bin/nonewprivs", "/usr/local/bin/nnp", 0o4755)
		}},
		"nginx": {config: oci.ImageConfig{Cmd: []string{"nginx", "-e", "stderr", "-g", "daemon off;"}}, fill: func(y *layer) {
			shell(y)
			y.fromDebian("/usr/sbin/nginx")
			y.folder("/var/lib/nginx")
			y.text("/etc/nginx/nginx.conf", nginxSettings)
			y.text("/usr/share/nginx/html/index.html", "nginx\n")
		}},
	}, nil
}
