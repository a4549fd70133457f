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
		if !isForbidden(err) {
			return conn, err
		}
		t.forbidden.Store(address, true)
	}
	conn, err := t.engine.Dial(ctx, address)
	if errors.Is(err, docker.ErrNoHelper) {
		return nil, fmt.Errorf("sshd does not forward to %s, and %w\nrun `slipway up` to start it", address, err)
	}
	return conn, err
}

// isForbidden reports whether sshd's configuration, or SELinux, keeps sshd from opening a TCP connection.
func isForbidden(err error) bool {
	refusal, ok := errors.AsType[*ssh.OpenChannelError](err)
	return ok && (refusal.Reason == ssh.Prohibited || refusal.Message == "Permission denied")
}
