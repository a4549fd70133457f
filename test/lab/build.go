//go:build linux

package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"
)

// Cache folders. Raise a number when its recipe changes.
const (
	debianDir    = "debian-2"
	manifestsDir = "manifests-4"
	iptablesDir  = "iptables-1"
)

// build fills the cache: a Debian root for the hosts, the programs, and then the images.
func (l *lab) build(ctx context.Context) error {
	lock, err := l.lock(ctx, "lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	var from sources
	g, gctx := errgroup.WithContext(ctx)
	g.Go(func() error { return l.fetch(gctx, &from) })
	g.Go(func() (err error) { from.own, err = l.buildOwnPrograms(gctx); return err })
	if err := g.Wait(); err != nil {
		return err
	}
	return l.buildImages(ctx, from)
}

// fetch gets other people's programs. It writes no image, so it may run beside a lab that is at work.
func (l *lab) fetch(ctx context.Context, from *sources) error {
	if runtime.GOARCH != "amd64" {
		return errors.New("the lab runs on amd64 only")
	}
	err := install(ctx, map[string]string{
		"debootstrap": "debootstrap", "ip": "iproute2", "ssh-keygen": "openssh-client", "sysctl": "procps",
	})
	if err != nil {
		return err
	}
	g, gctx := errgroup.WithContext(ctx)
	g.Go(func() error { return l.once(gctx, debianDir, bootstrapDebian) })
	g.Go(func() error { return l.once(gctx, iptablesDir, fetchOlderIptables) })
	g.Go(func() error { return l.fetchPrograms(gctx, from) })
	if err := g.Wait(); err != nil {
		return err
	}
	return errors.Join(
		l.fetchAddOns(ctx), l.fetchTunnel(ctx), l.fetchDayTwo(ctx), l.fetchLatest(ctx), l.fetchFirewalls(ctx),
		l.fetchConformance(ctx), l.fetchMosquitto(ctx))
}

func (l *lab) lock(ctx context.Context, name string) (*flock.Flock, error) {
	if err := os.MkdirAll(l.cache, 0o755); err != nil {
		return nil, err
	}
	lock := flock.New(l.cached(name))
	if _, err := lock.TryLockContext(ctx, 200*time.Millisecond); err != nil {
		return nil, fmt.Errorf("lock the cache: %w", err)
	}
	return lock, nil
}

// once makes a cache folder, which appears only when it is whole.
func (l *lab) once(ctx context.Context, name string, fill func(ctx context.Context, dir string) error) error {
	lock, err := l.lock(ctx, name+".lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	if exists(l.cached(name)) {
		return nil
	}
	say("building %s", name)
	began, partial := time.Now(), l.cached(name+".partial")
	if err := errors.Join(os.RemoveAll(partial), os.MkdirAll(partial, 0o755)); err != nil {
		return err
	}
	if err := fill(ctx, partial); err != nil {
		return fmt.Errorf("build %s: %w", name, err)
	}
	say("built %s in %s", name, time.Since(began).Round(time.Second))
	return os.Rename(partial, l.cached(name))
}

// install takes the Debian package of each program that this machine lacks.
func install(ctx context.Context, packageOf map[string]string) error {
	var missing []string
	for program, pkg := range packageOf {
		if _, err := exec.LookPath(program); err != nil {
			missing = append(missing, pkg)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	if _, err := exec.LookPath("apt-get"); err != nil {
		return fmt.Errorf("install %s, then try again", strings.Join(missing, ", "))
	}
	say("installing %s", strings.Join(missing, ", "))
	// One dead third-party source fails the update, and need not fail the installation.
	updateErr := run(ctx, "apt-get", "update")
	if err := run(ctx, append([]string{"apt-get", "install", "-y", "--no-install-recommends"}, missing...)...); err != nil {
		return errors.Join(updateErr, err)
	}
	return nil
}

// privateMounts keeps the mounts of a command, even an interrupted one, off this machine.
func privateMounts(argv ...string) []string { return append([]string{"unshare", "--mount"}, argv...) }

// bootstrapDebian makes the hosts' root, with the programs that only images hold moved out to "extra".
func bootstrapDebian(ctx context.Context, dir string) error {
	root := filepath.Join(dir, "root")
	packages := "openssh-server,docker.io,docker-cli,containerd,runc,iptables,nftables,conntrack,ipset,iproute2,tini,procps," +
		"busybox-static,etcd-server,etcd-client,haproxy"
	err := runAll(ctx,
		privateMounts("debootstrap", "--variant=minbase", "--include="+packages, "trixie", root),
		[]string{"chroot", root, "useradd", "--create-home", "--no-user-group", "--groups", "docker", "--password", "*", "admin"},
		[]string{"chroot", root, "sh", "-c", "rm -f /etc/ssh/ssh_host_* /var/cache/apt/archives/*.deb"},
		[]string{"mkdir", dir + "/extra"},
	)
	if err != nil {
		return err
	}
	for _, program := range []string{"bin/busybox", "bin/etcd", "bin/etcdctl", "sbin/haproxy"} {
		if err := os.Rename(filepath.Join(root, "usr", program), filepath.Join(dir, "extra", filepath.Base(program))); err != nil {
			return err
		}
	}
	return nil
}

// fetchOlderIptables unpacks Debian 12's for the images. No published image has the same iptables as its host.
func fetchOlderIptables(ctx context.Context, dir string) error {
	scratch := filepath.Join(dir, "scratch")
	if err := run(ctx, "debootstrap", "--download-only", "--variant=minbase", "--include=iptables", "bookworm", scratch); err != nil {
		return err
	}
	for _, name := range []string{"iptables", "libxtables12"} {
		packages, _ := filepath.Glob(scratch + "/var/cache/apt/archives/" + name + "_*.deb") // the pattern is well formed
		if len(packages) != 1 {
			return fmt.Errorf("debootstrap fetched %d packages of %s", len(packages), name)
		}
		if err := run(ctx, "dpkg-deb", "--extract", packages[0], dir); err != nil {
			return err
		}
	}
	return os.RemoveAll(scratch)
}

// buildOwnPrograms builds test/lab/programs, into a folder named after their source.
func (l *lab) buildOwnPrograms(ctx context.Context) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	source := filepath.Join(filepath.Dir(self), "..", "test", "lab", "programs")
	files, _ := filepath.Glob(source + "/*/*.go")
	if len(files) == 0 {
		return "", fmt.Errorf("%s holds no source: run the lab as bin/lab in its checkout", source)
	}
	hash := sha256.New()
	for _, file := range append(files, source+"/go.mod") {
		content, err := os.ReadFile(file)
		if err != nil {
			return "", err
		}
		hash.Write(content)
	}
	name := fmt.Sprintf("programs-%.6x", hash.Sum(nil))
	return l.cached(name), l.once(ctx, name, func(ctx context.Context, dir string) error {
		_, err := output(ctx, source, "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", dir+"/", "./...")
		return err
	})
}
