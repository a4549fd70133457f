package site

import (
	"context"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"time"

	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/services"
)

const (
	dialTimeout = 8 * time.Second
	// redialTimeout leaves an agent the time to connect again, after it or a server has restarted.
	redialTimeout = time.Minute
)

// A Server connects to an address through the agent that serves the address.
type Server interface {
	Dial(ctx context.Context, address string) (net.Conn, error)
}

// A Tunnel is the Konnectivity servers of a cluster. Each agent connects to all of them.
type Tunnel []Server

// A way leads to the sshd of one edge node.
type way struct {
	tunnel    Tunnel
	pods      netip.Prefix
	hasWorked atomic.Bool
}

func (w *way) dial(ctx context.Context, port string) (conn net.Conn, err error) {
	if !w.hasWorked.Load() {
		return w.dialOnce(ctx, port)
	}
	err = poll.Until(ctx, redialTimeout, func(ctx context.Context) (err error) {
		conn, err = w.dialOnce(ctx, port)
		return poll.NotYet(err)
	})
	return conn, err
}

// dialOnce tries every server in the time of one timeout.
func (w *way) dialOnce(ctx context.Context, port string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	address := services.EdgeAddress(w.pods).String()
	var attempts []func(context.Context) (net.Conn, error)
	for _, server := range w.tunnel {
		attempts = append(attempts, func(ctx context.Context) (net.Conn, error) {
			conn, err := server.Dial(ctx, net.JoinHostPort(address, port))
			// The port in cluster.yml may be one that a router forwards.
			if err != nil && port != "22" && strings.Contains(err.Error(), "refused") {
				return server.Dial(ctx, net.JoinHostPort(address, "22"))
			}
			return conn, err
		})
	}
	return firstOf(ctx, headStart/2, func(unused net.Conn) { _ = unused.Close() }, attempts...)
}
