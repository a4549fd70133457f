package hosts

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/slipway-k8s/slipway/docker"
)

// tunnels opens TCP connections from a host: by sshd, or by the helper container where sshd may not.
type tunnels struct {
	link      *link
	engine    *docker.Engine
	forbidden sync.Map // the addresses that sshd does not forward to
}

func (t *tunnels) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if _, known := t.forbidden.Load(address); !known {
		conn, err := t.link.dial(ctx, network, address)
		refusal, refused := errors.AsType[*ssh.OpenChannelError](err)
		switch {
		case !refused:
			return conn, err
		case isProhibited(err):
			t.forbidden.Store(address, true)
		case refusal.Message == noCauseGiven:
			return t.tryHelper(ctx, address, err)
		default:
			return nil, err
		}
	}
	conn, err := t.engine.Dial(ctx, address)
	if errors.Is(err, docker.ErrNoHelper) {
		return nil, fmt.Errorf("sshd does not forward to %s, and %w\nrun `slipway up` to start it", address, err)
	}
	return conn, err
}

// isProhibited reports whether sshd's configuration forbids a TCP connection.
func isProhibited(err error) bool {
	refusal, ok := errors.AsType[*ssh.OpenChannelError](err)
	return ok && refusal.Reason == ssh.Prohibited
}

// noCauseGiven is what sshd says of a connection that fails at once: SELinux forbids it, or there is no route.
const noCauseGiven = "open failed"

// tryHelper finds out whether only sshd cannot reach an address.
func (t *tunnels) tryHelper(ctx context.Context, address string, refusal error) (net.Conn, error) {
	conn, err := t.engine.Dial(ctx, address)
	if err != nil {
		return nil, fmt.Errorf("%w; through the helper container: %w", refusal, err)
	}
	t.forbidden.Store(address, true)
	return conn, nil
}
