// Package site finds a way to an edge node: through the tunnel that the node dials, or at its address in cluster.yml.
// Either way, the login is SSH's, and a node that has been reached once must present the same host key.
package site

import (
	"cmp"
	"context"
	"errors"
	"io"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/state"
)

const (
	// headStart is how long one way is tried alone, before the next way is tried beside it.
	headStart = 2 * time.Second
	// longHeadStart is for a way that is much better than the next.
	longHeadStart = 10 * time.Second
)

// A Dialer logs in to hosts.
type Dialer interface {
	Connect(ctx context.Context, target hosts.Target, dockerSocket string) (*hosts.Host, error)
}

// A Request is an edge node to reach.
type Request struct {
	Node   config.Node
	Target hosts.Target // as cluster.yml has it
	// Known is the node in the state. It has no host key if the node has never been reached.
	Known state.Node
	// SameAddress are the other edge nodes that have this node's address.
	SameAddress []state.Node
	// AvoidsTunnel is set if the run may end the tunnel.
	AvoidsTunnel bool
}

// A Connection is a host that has been reached.
type Connection struct {
	*hosts.Host
	ThroughTunnel bool
}

// direct returns the target at the node's address. Any machine may have that address by now.
func (r Request) direct() hosts.Target {
	t := r.Target
	t.HostKey = cmp.Or(t.HostKey, r.Known.Site.HostKey)
	if len(r.SameAddress) > 0 {
		t.KnownAs = r.Node.Name
	}
	for _, other := range r.SameAddress {
		if t.HostKey == "" && other.Port == r.Node.Port && sameBastion(other.Bastion, r.Node.Bastion) {
			t.OtherKeys = append(t.OtherKeys, other.Site.HostKey)
		}
	}
	return t
}

func sameBastion(a *state.Login, b *config.Bastion) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	return a.Address == b.Address && a.Port == b.Port
}

// Connect logs in by whichever way works first. A key is never accepted for the first time through the tunnel.
func Connect(ctx context.Context, dialer Dialer, tunnel Tunnel, r Request) (Connection, error) {
	direct := func(ctx context.Context) (Connection, error) {
		host, err := dialer.Connect(ctx, r.direct(), r.Node.DockerSocket)
		return Connection{Host: host}, err
	}
	tunnelled := func(ctx context.Context) (Connection, error) { return ConnectThrough(ctx, dialer, tunnel, r) }
	keep := func(Connection) {} // the dialer closes every connection at the end
	switch {
	case len(tunnel) == 0 || !r.Known.IsEdge() || r.direct().HostKey == "":
		return direct(ctx)
	case r.AvoidsTunnel:
		return firstOf(ctx, longHeadStart, keep, direct, tunnelled)
	case r.Node.Bastion != nil:
		return firstOf(ctx, headStart, keep, direct, tunnelled)
	}
	return firstOf(ctx, headStart, keep, tunnelled, direct)
}

// ConnectThrough logs in through the tunnel alone.
func ConnectThrough(ctx context.Context, dialer Dialer, tunnel Tunnel, r Request) (Connection, error) {
	way := &way{tunnel: tunnel, pods: r.Known.EdgePods}
	target := r.direct()
	target.KnownAs, target.Through = r.Node.Name, way.dial
	host, err := dialer.Connect(ctx, target, r.Node.DockerSocket)
	way.hasWorked.Store(err == nil)
	return Connection{host, true}, err
}

// IsOffline reports whether an error of [Connect] means only that the node is not there now.
func (r Request) IsOffline(err error) bool {
	if all, ok := err.(allFailedError); ok { //nolint:errorlint // a wrapped list is one way's error
		for _, one := range all {
			if !r.IsOffline(one) {
				return false
			}
		}
		return true
	}
	// The address of a node that has been shipped may belong to any other machine.
	mayBeOther := r.Known.Site.HostKey != "" || len(r.SameAddress) > 0
	isOther := errors.Is(err, hosts.ErrOtherKey) || errors.As(err, new(*ssh.AlgorithmNegotiationError))
	// A router that forwards a port may accept the connection for a host that is off, and then drop it.
	dropped := errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)
	return errors.Is(err, hosts.ErrUnreachable) || dropped || mayBeOther && isOther
}
