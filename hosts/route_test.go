//go:build unix

package hosts

import (
	"context"
	"strings"
	"testing"
)

func resolveIn(h home, text string, target Target) (*route, error) {
	h.configure(text)
	l, err := h.dialer(Options{}).findLink(context.Background(), target)
	if err != nil {
		return nil, err
	}
	return l.route, nil
}

func hopsOf(r *route) string {
	if r.jump != nil {
		return r.String() + " via " + hopsOf(r.jump)
	}
	return strings.TrimSpace(r.String() + " " + r.reach.Command)
}

func TestSSHConfigFillsInWhatClusterYmlLeavesOut(t *testing.T) {
	h := newHome(t)
	h.write("conf.d/ports", "Port 2200\nHost other\nPort 1\n")
	plain := Target{Address: "a", User: "u"}
	for name, c := range map[string]struct {
		config string
		target Target
		want   string
	}{
		"nothing":           {"", plain, "u@a:22"},
		"host block":        {"Host a\nHostName %h.example\nUser=x\nPort 2", Target{Address: "a"}, "x@a.example:2"},
		"cluster.yml wins":  {"User x\nPort 2", Target{Address: "a", User: "u", Port: "3"}, "u@a:3"},
		"after an include":  {"Host a\nInclude conf.d/*\nHostName b", plain, "u@b:2200"},
		"match host":        {"Match host b,a\nPort 2", plain, "u@a:2"},
		"match exec":        {"Match exec true\nPort 2\nInclude conf.d/*\nMatch all\nPort 3", plain, "u@a:2"},
		"match a host name": {"Host a\nHostName b\nMatch host b\nPort 2", plain, "u@b:2"},
		"match a user":      {"Match user u\nPort 2", plain, "u@a:2"},
		"command first":     {"Host a\nProxyCommand relay\nHost *\nProxyJump x@b", plain, "u@a:22 relay"},
		"jump tokens":       {"Host a\nProxyJump %r@corp@%h-gate", plain, "u@a:22 via u@corp@a-gate:22"},
		"an IPv6 jump":      {"Host a\nProxyJump x@[2001:db8::1]:2", plain, "u@a:22 via x@[2001:db8::1]:2"},
		"an IPv4 jump":      {"Host a\nProxyJump x@192.0.2.1", plain, "u@a:22 via x@192.0.2.1:22"},
		"IPv4 jumps, ports": {"Host a\nProxyJump x@192.0.2.1:2,y@192.0.2.2:3", plain, "u@a:22 via y@192.0.2.2:3 via x@192.0.2.1:2"},
		"a jump as a URL":   {"Host a\nProxyJump ssh://x@192.0.2.1:2,ssh://y@192.0.2.2", plain, "u@a:22 via y@192.0.2.2:22 via x@192.0.2.1:2"},
		"two jumps":         {"Host a\nProxyJump x@b:2,y@c", plain, "u@a:22 via y@c:22 via x@b:2"},
		"no jump":           {"Host a\nProxyJump none\nHost *\nProxyJump x@b", plain, "u@a:22"},
		"command tokens":    {"HostName b\nProxyCommand relay %r %n %h %p %%", plain, "u@b:22 relay u a b 22 %"},
		"bastion wins": {
			"Host a\nProxyJump x@b", Target{Address: "a", User: "u", Via: &Target{Address: "c", User: "v"}},
			"u@a:22 via v@c:22",
		},
	} {
		r, err := resolveIn(h, c.config, c.target)
		check(t, err)
		if got := hopsOf(r); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestMistakesInSSHConfigAreExplained(t *testing.T) {
	h := newHome(t)
	for _, c := range []struct{ config, user, want string }{
		{"NoSuchOption 1", "u", "Bad configuration option: nosuchoption"},
		{"IdentityFile ${NO_SUCH_VARIABLE}/key", "u", "IdentityFile: ${NO_SUCH_VARIABLE} has no value"},
		{"ProxyCommand -", "u", "ProxyCommand: a connection over standard input"},
		{"Include config", "u", "Too many recursive"},
		{"Host a\nProxyJump b\nHost b\nProxyJump a", "u", "check ProxyJump"},
		{"ProxyJump x@", "u", "ProxyJump"},
		{"ProxyCommand relay %r", "u;v", "cannot be passed as %r"},
		{"ProxyCommand relay %r", "-v", "cannot be passed as %r"},
	} {
		_, err := resolveIn(h, c.config, Target{Address: "a", User: c.user})
		wantError(t, err, c.want)
	}
}

func TestAJumpHostGetsTheNodesKeyUnlessItHasItsOwn(t *testing.T) {
	h := newHome(t)
	for config, want := range map[string]string{"": "node-key", "Host b\nIdentityFile ~/.ssh/own": ""} {
		r, err := resolveIn(h, "Host a\nProxyJump x@b\n"+config, Target{Address: "a", User: "u", KeyPath: "node-key"})
		check(t, err)
		if r.jump.KeyPath != want {
			t.Errorf("with %q: got %q, want %q", config, r.jump.KeyPath, want)
		}
	}
}

func TestConfiguredUsersGoByAddress(t *testing.T) {
	newHome(t).configure("Host a\nUser alice")
	userOf := ConfiguredUsers()
	if userOf("a") != "alice" || userOf("b") != "" {
		t.Errorf("got %q and %q", userOf("a"), userOf("b"))
	}
	for range maxUserChecks {
		userOf("a")
	}
	if got := userOf("c"); got != "unknown" {
		t.Errorf("ssh is still asked after %d hosts: got %q", maxUserChecks, got)
	}
}
