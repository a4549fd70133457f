//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
)

const (
	maxHosts   = 200
	bridge     = "br0"
	gateway4   = "10.77.0.1"
	gateway6   = "fd77::1"
	systemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
)

// A lab is one sealed network and the hosts on it. The workstation and the
// registry share the namespace that holds the network's bridge.
type lab struct {
	name    string
	dir     string // what `down` removes
	cache   string // what outlives it
	release release
	archive archive
}

func newLab(archivePath string) (*lab, error) {
	l := &lab{
		name:  cmp.Or(os.Getenv("LAB_NAME"), "lab"),
		cache: cmp.Or(os.Getenv("LAB_CACHE"), "/var/cache/slipway-lab"),
	}
	if !regexp.MustCompile(`^[a-z0-9]{1,20}$`).MatchString(l.name) {
		return nil, fmt.Errorf("LAB_NAME is %q: use up to 20 lower-case letters and digits", l.name)
	}
	l.dir = "/var/lib/slipway-" + l.name
	var err error
	if l.cache, err = filepath.Abs(l.cache); err != nil {
		return nil, fmt.Errorf("LAB_CACHE: %w", err)
	}
	if l.archive, err = openArchive(archivePath); err != nil {
		return nil, err
	}
	// Without either variable, keep to the minor that this lab was started with.
	started, _ := os.ReadFile(l.path("minor"))
	l.release, err = findRelease(cmp.Or(os.Getenv("LAB_KUBERNETES"), l.archive.minor(), string(started), defaultMinor))
	l.archive = l.archive.forMinor(l.release.minor)
	return l, err
}

func (l *lab) path(parts ...string) string   { return filepath.Join(l.dir, filepath.Join(parts...)) }
func (l *lab) cached(parts ...string) string { return filepath.Join(l.cache, filepath.Join(parts...)) }
func (l *lab) netns() string                 { return "slipway-" + l.name }
func (l *lab) keyPath() string               { return l.path("home", ".ssh", "id_ed25519") }

// version is the version of Kubernetes that the lab's clusters run.
func (l *lab) version() string { return cmp.Or(l.archive.version, l.release.version) }

func (l *lab) ip(ctx context.Context, args ...string) error {
	return run(ctx, append([]string{"ip", "-n", l.netns()}, args...)...)
}

func inNetns(name string, argv ...string) []string {
	return append([]string{"nsenter", "--net=/run/netns/" + name, "--"}, argv...)
}

func (l *lab) up(ctx context.Context, n int) error {
	if err := l.prepare(ctx); err != nil {
		return err
	}
	g, ctx := errgroup.WithContext(ctx)
	for i := 1; i <= n; i++ {
		g.Go(func() error { return host{l, i}.powerOn(ctx) })
	}
	if err := g.Wait(); err != nil {
		return err
	}
	say("%d host(s) are up", n)
	return nil
}

// prepare makes whatever is missing of all but the hosts.
func (l *lab) prepare(ctx context.Context) error {
	if err := l.build(ctx); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(l.keyPath()), 0o700); err != nil {
		return err
	}
	if err := errors.Join(writeFile(l.path("minor"), l.release.minor), l.cacheManifests(ctx)); err != nil {
		return err
	}
	if !exists(l.keyPath()) {
		if err := run(ctx, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", l.keyPath()); err != nil {
			return err
		}
	}
	if !exists("/run/netns/" + l.netns()) {
		err := runAll(ctx,
			[]string{"ip", "netns", "add", l.netns()},
			inNetns(l.netns(), "sysctl", "-qew", "net.ipv4.ip_forward=0",
				"net.bridge.bridge-nf-call-iptables=0", "net.bridge.bridge-nf-call-ip6tables=0"),
			[]string{"ip", "-n", l.netns(), "link", "add", bridge, "address", "02:77:00:00:00:00", "type", "bridge"},
		)
		if err != nil {
			return err
		}
		if err := configureLink(ctx, l.netns(), bridge, gateway4, gateway6); err != nil {
			return err
		}
	}
	return l.startRegistry(ctx)
}

func configureLink(ctx context.Context, netns, device, ip4, ip6 string) error {
	return runAll(ctx,
		[]string{"ip", "-n", netns, "addr", "add", ip4 + "/24", "dev", device},
		[]string{"ip", "-n", netns, "addr", "add", ip6 + "/64", "dev", device, "nodad"},
		[]string{"ip", "-n", netns, "link", "set", device, "up"},
		[]string{"ip", "-n", netns, "link", "set", "lo", "up"},
	)
}

func (l *lab) down(ctx context.Context) error {
	dirs, err := filepath.Glob(l.path("h[0-9]*"))
	if err != nil {
		return err
	}
	var g errgroup.Group
	for _, dir := range dirs {
		if i, err := strconv.Atoi(filepath.Base(dir)[1:]); err == nil {
			g.Go(func() error { return host{l, i}.powerOff(ctx) })
		}
	}
	if err := errors.Join(g.Wait(), pidFile(l.path("registry.pid")).kill(ctx), deleteNetns(ctx, l.netns())); err != nil {
		return err
	}
	return os.RemoveAll(l.dir)
}

func deleteNetns(ctx context.Context, name string) error {
	if !exists("/run/netns/" + name) {
		return nil
	}
	return run(ctx, "ip", "netns", "del", name)
}

func (l *lab) execAsWorkstation(argv []string) error {
	if len(argv) == 0 {
		return errors.New("run needs a command")
	}
	if !exists("/run/netns/" + l.netns()) {
		return errors.New("the lab is down: start it with `lab up N`")
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	path := strings.Join([]string{l.cached(l.release.toolsDir()), l.cached(rcloneDir, "bin"), l.cached(condaAddOnsDir, "bin"), filepath.Dir(self), os.Getenv("PATH")}, ":")
	if err := errors.Join(os.Setenv("HOME", l.path("home")), os.Unsetenv("XDG_CACHE_HOME"), os.Setenv("PATH", path), os.Setenv("SSL_CERT_FILE", l.path(registryCertificate))); err != nil {
		return err
	}
	if withConformance() {
		path = l.cached(l.release.conformanceDir(), "bin") + ":" + path
		argv = append([]string{"env", "PATH=" + path, "KUBE_TEST_REPO_LIST=" + l.testRegistriesPath()}, argv...)
	}
	// In a mount namespace of its own, the workstation knows the registry by name, as the hosts do.
	const withHosts = `printf '127.0.0.1 localhost\n::1 localhost\n%s\n' "$1" >"$0.$$"
mount --make-slave "$(findmnt -no TARGET -T /etc/hosts | tail -n 1)"; mount --bind "$0.$$" /etc/hosts; rm "$0.$$"; shift; exec "$@"`
	argv = append([]string{"unshare", "--mount", "--propagation", "unchanged", "sh", "-ec", withHosts, l.path("hosts"), gateway4 + " " + registryName}, argv...)
	return become(os.Environ(), inNetns(l.netns(), argv...)...)
}
