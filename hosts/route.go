package hosts

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/slipway-k8s/slipway/internal/sshconfig"
)

const maxHops = 10

// A route is a target with all that the SSH configuration adds to it.
type route struct {
	Target
	home       string // the folder that ~ stands for
	reach      sshconfig.Reach
	trust      sshconfig.Trust
	login      sshconfig.Login
	algorithms sshconfig.Algorithms
	jump       *route
	// skipsIndex is set once the one key that the index has of the host has not been enough.
	skipsIndex atomic.Bool
}

// knownAs is the host's name and port, as known_hosts is searched for them.
func (r *route) knownAs() string {
	if r.trust.Alias != "" {
		return Target{Address: r.trust.Alias}.hostPort()
	}
	return strings.ToLower(r.hostPort())
}

// isDirect reports whether the workstation itself opens the TCP connection to the host.
func (r *route) isDirect() bool { return r.jump == nil && r.reach.Command == "" && r.Through == nil }

// maxUserChecks bounds the time that reading cluster.yml takes, since it asks ssh about one host after another.
const maxUserChecks = 100

// ConfiguredUsers returns a function that gives the User that the SSH configuration has for an address, if any.
// The function gives "unknown" if the configuration cannot be read, or once it has found the users of 100 hosts.
// The login then finds the user, or reports the cause.
func ConfiguredUsers() func(address string) string {
	config := sshconfig.NewReader(sshconfig.ThisWorkstation())
	var found atomic.Int32
	return func(address string) string {
		if found.Load() >= maxUserChecks {
			return "unknown"
		}
		s, err := config.For(context.Background(), sshconfig.Query{Address: address})
		switch {
		case err != nil:
			return "unknown"
		case s.UserIsDefault:
			return ""
		}
		found.Add(1)
		return s.User
	}
}

// resolve fills in the target's empty fields, and those of its bastions.
func resolve(ctx context.Context, config *sshconfig.Reader, t Target, hops int) (*route, error) {
	if hops > maxHops {
		return nil, fmt.Errorf("the route to %s has over %d hops\ncheck ProxyJump in ~/.ssh/config for a loop",
			t.Address, maxHops)
	}
	s, err := config.For(ctx, sshconfig.Query{Address: t.Address, User: t.User, Port: t.Port})
	if err != nil {
		return nil, err
	}
	if s.User == "" {
		return nil, fmt.Errorf("no user is given for %s\nset user in cluster.yml, or User in ~/.ssh/config", t.Address)
	}
	r := &route{Target: t, home: s.Home, reach: s.Reach, trust: s.Trust, login: s.Login, algorithms: s.Algorithms}
	r.Address, r.Port, r.User = s.HostName, s.Port, s.User
	r.trust.Alias = cmp.Or(r.trust.Alias, t.KnownAs)
	if t.Through != nil {
		r.reach = sshconfig.Reach{}
		return r, nil
	}
	via := t.Via
	if via == nil {
		via, err = lastJump(ctx, config, r)
	}
	if via == nil {
		return r, err
	}
	r.reach.Command = "" // a bastion in cluster.yml goes before a ProxyCommand
	r.jump, err = resolve(ctx, config, *via, hops+1)
	return r, err
}

// lastJump returns the last host of a route's ProxyJump, with the others as its bastions. It is nil if there is none.
func lastJump(ctx context.Context, config *sshconfig.Reader, to *route) (*Target, error) {
	var last *Target
	for _, jump := range to.reach.Jumps {
		s, err := config.For(ctx, jump)
		if err != nil {
			return nil, fmt.Errorf("the ProxyJump to %s: %w", to.Address, err)
		}
		hop := &Target{Address: jump.Address, Port: jump.Port, User: jump.User, UseAgent: true, Via: last}
		if !s.Login.NoDefaultKeys {
			hop.Key, hop.KeyPath, hop.Cert, hop.CertPath = to.Key, to.KeyPath, to.Cert, to.CertPath
		}
		last = hop
	}
	return last, nil
}
