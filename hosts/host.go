// Package hosts is not part of the Go API. It owns access to a host: verified SSH, the tunnels over it,
// facts about the machine, and the lock. It knows nothing of Kubernetes.
package hosts

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/slipway-k8s/slipway/docker"
)

// A Host is a machine that is logged in to, and its Docker.
type Host struct {
	Docker *docker.Engine
	Key    string // the SSH key that the host presented; empty for this machine
	dial   func(ctx context.Context, network, address string) (net.Conn, error)
}

// Connect logs in to a host, and reaches its Docker through that connection.
func (d *Dialer) Connect(ctx context.Context, target Target, dockerSocket string) (*Host, error) {
	l, err := d.findLink(ctx, target)
	if err != nil {
		return nil, err
	}
	if _, err := l.connect(ctx); err != nil {
		return nil, err
	}
	connect := docker.Connect
	if d.manyHosts {
		connect = docker.ConnectInTurn
	}
	engine, err := connect(ctx, func(ctx context.Context) (net.Conn, error) {
		return l.dial(ctx, "unix", dockerSocket)
	})
	// sshd gives the same answer whether it may not open the socket or nothing listens there.
	if _, refused := errors.AsType[*ssh.OpenChannelError](err); refused {
		engine, err = connectByCommand(ctx, l, dockerSocket)
	}
	if errors.Is(err, docker.ErrSilent) {
		return nil, dockerDown{
			fmt.Errorf("%w at %s\nrestart Docker on the host: sudo systemctl restart docker", err, dockerSocket),
		}
	} else if err != nil {
		return nil, err
	}
	return &Host{engine, *l.hostKey.Load(), (&tunnels{link: l, engine: engine}).dial}, nil
}

func connectByCommand(ctx context.Context, l *link, socket string) (*docker.Engine, error) {
	l.dialer.log.Debugf("sshd on %s does not open %s: trying docker system dial-stdio", l.route.Address, socket)
	stdio := &dockerStdio{sessions: newSessionPool(l), user: l.route.User, socket: socket}
	engine, err := docker.ConnectByCommand(ctx, func(ctx context.Context) (net.Conn, error) {
		conn, err := stdio.dial(ctx)
		if err != nil {
			return nil, err
		}
		return l.dialer.fence.Conn(conn), nil
	})
	if cause := stdio.failure.Load(); err != nil && cause != nil {
		return nil, *cause
	}
	return engine, err
}

// dockerDown is a host whose sshd answers, and whose Docker does not. A run treats it as a host that is off.
type dockerDown struct{ error }

func (dockerDown) Is(target error) bool { return target == ErrUnreachable }

// Local returns this machine as a host. Its Docker is at DOCKER_HOST if that is a Unix socket.
func (d *Dialer) Local(ctx context.Context, dockerSocket string) (*Host, error) {
	if address := os.Getenv("DOCKER_HOST"); address != "" {
		socket, isUnix := strings.CutPrefix(address, "unix://")
		if !isUnix {
			return nil, fmt.Errorf("DOCKER_HOST is %s, which may not be this machine\n"+
				"unset DOCKER_HOST, or use a unix:// socket", address)
		}
		dockerSocket = socket
	}
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return d.fence.Conn(conn), nil
	}
	engine, err := docker.Connect(ctx, func(ctx context.Context) (net.Conn, error) {
		return dial(ctx, "unix", dockerSocket)
	})
	if err != nil {
		return nil, fmt.Errorf("%w\ncheck that Docker runs at %s, and that you are in the docker group", err,
			dockerSocket)
	}
	return &Host{Docker: engine, dial: dial}, nil
}

// Dial opens a TCP connection from the host.
func (h *Host) Dial(ctx context.Context, address string) (net.Conn, error) {
	return h.dial(ctx, "tcp", address)
}
