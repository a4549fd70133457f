//go:build unix

package hosts

import (
	"errors"
	"net"
	"net/http/httptest"
	"path/filepath"
	"testing"
	"time"
)

func TestHostsBehindABastionShareItsConnection(t *testing.T) {
	h, bastion := newHome(t), newSSHD(t)
	nodes := map[string]*sshd{"a.invalid": newSSHD(t), "b.invalid": newSSHD(t)}
	var targets []Target
	for name, node := range nodes {
		target := node.start(t)
		target.Address, bastion.routes[name] = name, node.address()
		targets = append(targets, target)
	}
	via, d := bastion.start(t), h.dialer(Options{})
	for _, target := range append(targets, targets...) {
		target.Via = &via
		host, err := d.Connect(t.Context(), target, socket)
		check(t, err)
		if version := host.Docker.Info().Version; version != "28.0.0" {
			t.Errorf("got Docker %q", version)
		}
	}
	for _, s := range []*sshd{bastion, nodes["a.invalid"], nodes["b.invalid"]} {
		if n := s.logins.Load(); n != 1 {
			t.Errorf("%s had %d logins", s.address(), n)
		}
	}
}

func TestAFailureNamesItsCauseAndSaysWhetherTheHostIsDown(t *testing.T) {
	answers := func(greeting, complaint string) func(*sshd) {
		return func(s *sshd) { s.routes, s.greeting, s.complaint = nil, greeting, complaint }
	}
	for _, c := range []struct {
		want    string
		down    bool
		prepare func(*sshd)
	}{
		{"", false, func(s *sshd) { s.drops.Store(maxDrops) }},
		{"no SSH login at", false, func(s *sshd) { s.drops.Store(maxDrops + 1) }},
		{"refused the login with the inline ssh_key", false, func(s *sshd) { s.accepted = newKey(t).PublicKey() }},
		{"usermod -aG docker admin", false, answers("slipway: denied\n", "")},
		{"no Docker is running at " + socket, true, answers("slipway: stopped\n", "")},
		{"no Docker installed\nrun `slipway prepare`", true, answers("slipway: absent\n", "")},
		{"has no docker command", true, answers("slipway: no-client\n", "")},
		{"no Docker is running at", true, answers("slipway: ready\n", "dial unix: connect: connection refused")},
		{"failed for the user admin: permission denied", false, answers("slipway: ready\n", "permission denied")},
		{"cannot run commands (no login here)", false, answers("no login here\n", "")},
		{"set MaxSessions above 0", false, func(s *sshd) { s.routes, s.maxSessions = nil, 0 }},
	} {
		h, s := newHome(t), newSSHD(t)
		c.prepare(s)
		err := h.connect(Options{}, s.start(t))
		wantError(t, err, c.want)
		if errors.Is(err, ErrUnreachable) != c.down {
			t.Errorf("want down=%t for: %v", c.down, err)
		}
	}
}

func TestAnErrorBehindABastionSaysWhichHopFailed(t *testing.T) {
	h, via := newHome(t), newSSHD(t).start(t)
	target := Target{Address: "gone.invalid", User: "u", Key: via.Key, Via: &via}
	wantError(t, h.connect(Options{}, target), "cannot reach SSH at gone.invalid:22 from the bastion 127.0.0.1")
	via.Key = newKey(t).pem
	wantError(t, h.connect(Options{}, target), "bastion 127.0.0.1: admin@127.0.0.1:"+via.Port+" refused the login")
}

func TestAFailedProxyCommandIsQuoted(t *testing.T) {
	h := newHome(t)
	h.configure("ProxyCommand /bin/sh " + h.write("proxy.sh", "read -r version; echo no route to $1 >&2") + " %h")
	err := h.connect(Options{}, Target{Address: "a.invalid", User: "u", Key: newKey(t).pem})
	wantError(t, err, "its ProxyCommand said: no route to a.invalid")
}

func TestAClosedDialerDoesNotConnectAgain(t *testing.T) {
	h, s := newHome(t), newSSHD(t)
	s.routes["service.invalid"] = s.routes[socket]
	d := h.dialer(Options{})
	host, err := d.Connect(t.Context(), s.start(t), socket)
	check(t, err)
	conn, err := host.Dial(t.Context(), "service.invalid:80")
	check(t, err)
	check(t, conn.Close())
	d.Close()
	if _, err := host.Dial(t.Context(), "service.invalid:80"); !errors.Is(err, net.ErrClosed) {
		t.Errorf("got %v", err)
	}
}

func TestLocalUsesDockerHostOnlyIfItIsAUnixSocket(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir) // the path of a socket must be short
	listener, err := net.Listen("unix", "docker.sock")
	check(t, err)
	server := httptest.NewUnstartedServer(standInDocker(""))
	check(t, server.Listener.Close())
	server.Listener = listener
	server.Start()
	defer server.Close()
	d := newHome(t).dialer(Options{})
	for address, want := range map[string]string{
		"unix://docker.sock":          "",
		"tcp://" + startDocker(t, ""): "may not be this machine",
		"":                            "check that Docker runs at",
	} {
		t.Setenv("DOCKER_HOST", address)
		_, err := d.Local(t.Context(), filepath.Join(dir, "missing.sock"))
		wantError(t, err, want)
	}
}

// hostThatPrints is a host on which every script prints the same output.
func hostThatPrints(t *testing.T, output string) *Host {
	s := newSSHD(t)
	s.routes[socket] = startDocker(t, output)
	host, err := newHome(t).dialer(Options{}).Connect(t.Context(), s.start(t), socket)
	check(t, err)
	return host
}

func TestALockIsHeldUntilItIsReleased(t *testing.T) {
	lock, err := hostThatPrints(t, "locked\n").Lock(t.Context(), "me")
	check(t, err)
	if !lock.Held() {
		t.Error("a new lock is not held")
	}
	lock.Release(t.Context())
	if lock.Held() {
		t.Error("a released lock is held")
	}
}

func TestALockThatIsNotGrantedSaysWhy(t *testing.T) {
	for output, want := range map[string]string{
		"held alice on laptop\n": "another run holds the lock: alice on laptop",
		"flock is missing\n":     "take the lock: flock is missing",
	} {
		_, err := hostThatPrints(t, output).Lock(t.Context(), "me")
		wantError(t, err, want)
	}
}

func TestListenFailsUnlessEveryPortListens(t *testing.T) {
	stop, err := hostThatPrints(t, "listening\n").Listen(t.Context(), []int{2379})
	check(t, err)
	stop()
	_, err = hostThatPrints(t, "nothing can listen on port 2379\n").Listen(t.Context(), []int{2379})
	wantError(t, err, "nothing can listen on port 2379")
}

func TestKnockReportsWhetherTheOtherHostAnswered(t *testing.T) {
	for output, want := range map[string]bool{"": false, "30 192.0.2.1 0.1 ms\n": true} {
		got, err := hostThatPrints(t, output+scriptEnd).Knock(t.Context(), "192.0.2.1", 8472)
		if err != nil || got != want {
			t.Errorf("%q: got %t, %v", output, got, err)
		}
	}
}

func TestFactsListAPrivateMountOnce(t *testing.T) {
	const output = "private /var\nprivate /var\nfilesystem xfs /var/lib\nexists /a b\n"
	facts, err := hostThatPrints(t, output+scriptEnd).Facts(t.Context(), Query{Exists: []string{"/a b"}, Name: "a"})
	check(t, err)
	if len(facts.PrivateMounts) != 1 || facts.FileSystems["/var/lib"] != "xfs" || !facts.Exists["/a b"] {
		t.Errorf("got %+v", facts)
	}
}

func TestALockIsKnownToHaveBeenFreeOnlyAfterARelease(t *testing.T) {
	for greeting, want := range map[string]time.Duration{
		"locked 500.5 440.5\n": time.Minute,
		"locked 500.5 \n":      0, // its holder was killed
		"locked 20.0 440.5\n":  0, // the host has rebooted
	} {
		lock, err := hostThatPrints(t, greeting).Lock(t.Context(), "me")
		check(t, err)
		if got := time.Since(lock.FreeSince).Round(10 * time.Second); got != want {
			t.Errorf("%q: got %s", greeting, got)
		}
	}
}
