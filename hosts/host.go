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
	dial   func(ctx context.Context, network, address string) (net.Conn, error)
}

// Connect logs in to a host, and opens its Docker socket through that one connection.
func (d *Dialer) Connect(ctx context.Context, target Target, dockerSocket string) (*Host, error) {
	l, err := d.linkTo(target)
	if err != nil {
		return nil, err
	}
	if _, err := l.connect(ctx); err != nil {
		return nil, err
	}
	engine, err := docker.Connect(ctx, func(ctx context.Context) (net.Conn, error) {
		return l.dial(ctx, "unix", dockerSocket)
	})
	if refusal, ok := errors.AsType[*ssh.OpenChannelError](err); ok {
		return nil, explainSocket(ctx, l, dockerSocket, refusal)
	} else if errors.Is(err, docker.ErrSilent) {
		return nil, dockerDown{
			fmt.Errorf("%w at %s\nrestart Docker on the host: sudo systemctl restart docker", err, dockerSocket),
		}
	} else if err != nil {
		return nil, err
	}
	return &Host{engine, l.dial}, nil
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
	return &Host{engine, dial}, nil
}

// explainSocket finds out why Docker's socket cannot be opened. sshd gives the same answer for every cause.
func explainSocket(ctx context.Context, l *link, socket string, refusal *ssh.OpenChannelError) error {
	user := l.route.User
	// Nothing listens on port 0, so this only asks whether forwarding is allowed at all.
	_, err := l.dial(ctx, "tcp", "127.0.0.1:0")
	if isProhibited(refusal) || isProhibited(err) {
		return fmt.Errorf("sshd does not forward to %s (%w)\n"+
			"set AllowTcpForwarding and AllowStreamLocalForwarding to yes for %s in sshd_config", socket, refusal, user)
	}
	const missingOrWritable = `sh -c 'read -r socket; test ! -e "$socket" || test -w "$socket"'`
	if l.run(ctx, missingOrWritable, socket+"\n") == nil {
		return dockerDown{fmt.Errorf("no Docker is running at %s\n"+
			"start Docker on the host (sudo systemctl start docker), or correct docker_socket", socket)}
	}
	return fmt.Errorf("the user %s cannot open Docker's socket %s (%w)\n"+
		"add the user to the docker group (sudo usermod -aG docker %[1]s), "+
		"and check that Docker is running there", user, socket, refusal)
}

func isProhibited(err error) bool {
	refusal, ok := errors.AsType[*ssh.OpenChannelError](err)
	return ok && refusal.Reason == ssh.Prohibited
}

// Dial opens a TCP connection from the host.
func (h *Host) Dial(ctx context.Context, address string) (net.Conn, error) {
	return h.dial(ctx, "tcp", address)
}
