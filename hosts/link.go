package hosts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	dialTimeout      = 8 * time.Second
	loginTimeout     = 20 * time.Second
	channelTimeout   = 30 * time.Second
	keepAliveEvery   = 5 * time.Second
	keepAliveTimeout = 20 * time.Second

	maxDrops = 5

	// hostsPerConnection is how many hosts share one connection to a bastion. Its sshd has a process for each connection.
	// That process looks at all its sockets for each packet, and may be limited to 1,024 of them.
	hostsPerConnection = 100
)

// A link is an SSH connection to a host. If the connection drops, it is opened again when it is next needed.
type link struct {
	dialer   *Dialer
	route    *route
	via      *link
	busy     chan struct{} // held while connecting
	failure  error         // of the last attempt, shared with the callers that waited for that attempt
	failedAt time.Time
	client   atomic.Pointer[ssh.Client]
	closed   atomic.Bool
	hostKey  atomic.Pointer[string] // the key that was last accepted

	// Of a bastion, under the dialer's lock: the connection that the next host gets, and the number of hosts so far.
	carrier *link
	carried int

	mu     sync.Mutex
	others []*link // more connections to the same host, which close with this one
}

func newLink(d *Dialer, r *route, via *link) *link {
	return &link{dialer: d, route: r, via: via, busy: make(chan struct{}, 1)}
}

// another returns one more connection to the same host.
func (l *link) another() *link {
	l.mu.Lock()
	defer l.mu.Unlock()
	other := newLink(l.dialer, l.route, l.via)
	other.closed.Store(l.closed.Load())
	l.others = append(l.others, other)
	return other
}

// nextCarrier returns the connection to a bastion that one more host is to use. It is nil if there is no bastion.
func (l *link) nextCarrier() *link {
	if l == nil {
		return nil
	}
	if l.carried > 0 && l.carried%hostsPerConnection == 0 {
		l.carrier = l.another()
	}
	l.carried++
	return cmp.Or(l.carrier, l)
}

func (l *link) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed.Store(true)
	for _, other := range l.others {
		other.close()
	}
	if client := l.client.Load(); client != nil {
		_ = client.Close()
	}
}

func (l *link) dial(ctx context.Context, network, address string) (net.Conn, error) {
	client, err := l.connect(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, channelTimeout)
	defer cancel()
	conn, err := client.DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return l.dialer.fence.Conn(conn), nil
}

func (l *link) connect(ctx context.Context) (*ssh.Client, error) {
	asked := time.Now()
	select {
	case l.busy <- struct{}{}:
		defer func() { <-l.busy }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if l.closed.Load() {
		return nil, net.ErrClosed
	}
	if client := l.client.Load(); client != nil {
		return client, nil
	}
	if l.failedAt.After(asked) {
		return nil, l.failure
	}
	client, err := l.login(ctx)
	if err != nil {
		if ctx.Err() == nil {
			l.failure, l.failedAt = err, time.Now()
		}
		return nil, err
	}
	l.client.Store(client)
	go l.keepAlive(client)
	return client, nil
}

// clientConfig also returns a description of the keys that it offers, for an error message.
func (l *link) clientConfig(ctx context.Context) (config *ssh.ClientConfig, offered string, err error) {
	signers, offered, err := l.dialer.keys.signersFor(l.route)
	if err != nil {
		return nil, "", withUnsupported(err, l.route.login.OtherWays, l.route)
	}
	config = &ssh.ClientConfig{User: l.route.User, Auth: []ssh.AuthMethod{ssh.PublicKeys(signers...)}}
	config.Config, err = transportConfig(l.route.algorithms)
	if err != nil {
		return nil, "", err
	}
	var verify ssh.HostKeyCallback
	verify, config.HostKeyAlgorithms, err = l.dialer.known.verifier(ctx, l.route)
	config.HostKeyCallback = func(name string, remote net.Addr, key ssh.PublicKey) error {
		if err := verify(name, remote, key); err != nil {
			return err
		}
		l.hostKey.Store(new(keyText(key)))
		return nil
	}
	return config, offered, err
}

// withUnsupported names the options of the SSH configuration that may let ssh connect where Slipway has failed.
func withUnsupported(err error, options []string, r *route) error {
	if r.reach.Shared {
		options = append(slices.Clone(options), "ControlPath")
	}
	if len(options) == 0 {
		return err
	}
	return fmt.Errorf("%w\nif ssh connects, note that Slipway does not use %s of the SSH configuration", err,
		strings.Join(options, " or "))
}

func (l *link) login(ctx context.Context) (*ssh.Client, error) {
	config, offered, err := l.clientConfig(ctx)
	if err != nil {
		return nil, err
	}
	pinsFingerprint := strings.HasPrefix(l.route.HostKey, "SHA256:")
	var firstRefusal error
	for drops := 0; ; {
		client, err := l.handshake(ctx, config)
		refusal, refused := errors.AsType[*hostKeyError](err)
		timedOut := ctx.Err() == nil && errors.Is(err, context.DeadlineExceeded)
		proxyEnded := l.route.reach.Command != "" && errors.Is(err, io.EOF)
		switch {
		case err == nil:
			return client, nil
		case errors.As(err, new(*reachError)):
			return nil, withUnsupported(err, nil, l.route)
		case errors.Is(err, ErrOtherKey) && pinsFingerprint && len(config.HostKeyAlgorithms) > 1:
			// A fingerprint does not say which type of key it belongs to, so try the next type.
			firstRefusal, config.HostKeyAlgorithms = cmp.Or(firstRefusal, error(refusal)), config.HostKeyAlgorithms[1:]
		case refused && l.route.HostKey == "" && l.dialer.known.indexedKey(l.route) != nil:
			// Another line may have a key of another type.
			l.route.skipsIndex.Store(true)
			return l.login(ctx)
		case refused || firstRefusal != nil:
			return nil, cmp.Or(firstRefusal, error(refusal))
		case isLoginRefused(err):
			err = fmt.Errorf("%s refused the login with %s (%w)\n"+
				"check user and ssh_key_path, "+
				"or add the public key to that user's ~/.ssh/authorized_keys", l.route, offered, err)
			return nil, withUnsupported(err, l.route.login.OtherWays, l.route)
		case errors.As(err, new(*ssh.AlgorithmNegotiationError)):
			return nil, fmt.Errorf("%s shares no algorithm with Slipway: %w\n"+
				"compare Ciphers, KexAlgorithms, MACs and HostKeyAlgorithms in ~/.ssh/config "+
				"and in the host's sshd_config", l.route.hostPort(), err)
		case drops < maxDrops && isDropped(err) && l.route.reach.Command == "":
			// A busy sshd drops some new connections at random (MaxStartups).
			drops++
		case timedOut || proxyEnded:
			return nil, fmt.Errorf("%w at %s: %w\ncheck that the host and its sshd are up", ErrUnreachable,
				l.route.hostPort(), err)
		default:
			return nil, fmt.Errorf("no SSH login at %s: %w\n"+
				"check that sshd, and not another program, listens on this port", l.route.hostPort(), err)
		}
	}
}

// isLoginRefused reads the text of the error, because the ssh package has no type for a refused login.
func isLoginRefused(err error) bool {
	text := err.Error()
	return strings.Contains(text, "unable to authenticate") || strings.Contains(text, "authentication failures")
}

func isDropped(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) }

// A reachError means that no connection to a host could be opened.
type reachError struct{ error }

func (e *reachError) Unwrap() error { return e.error }

// ErrUnreachable is in the error of a host that is down: it did not answer at all, or its Docker did not.
var ErrUnreachable = errors.New("cannot reach SSH")

func (l *link) handshake(ctx context.Context, config *ssh.ClientConfig) (*ssh.Client, error) {
	if l.route.reach.Command != "" {
		if err := l.dialer.proxyLogins.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		defer l.dialer.proxyLogins.Release(1)
	}
	l.dialer.log.Debugf("connecting to %s", l.route)
	conn, stderrOf, err := l.open(ctx)
	if err != nil {
		return nil, &reachError{err}
	}
	ctx, cancel := context.WithTimeout(ctx, max(loginTimeout, l.route.reach.Timeout))
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	session, channels, requests, err := ssh.NewClientConn(conn, l.route.hostPort(), config)
	switch {
	case err == nil:
		return ssh.NewClient(session, channels, requests), nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case stderrOf != nil:
		if words := stderrOf(); words != "" {
			return nil, fmt.Errorf("%w; its ProxyCommand said: %s", err, words)
		}
	}
	return nil, err
}

func (l *link) open(ctx context.Context) (conn net.Conn, stderrOf func() string, err error) {
	reach, address, from := l.route.reach, l.route.hostPort(), ""
	switch {
	case l.route.Through != nil:
		if conn, err = l.route.Through(ctx, l.route.Port); err != nil {
			return nil, nil, fmt.Errorf("%w through the tunnel: %w", ErrUnreachable, err)
		}
	case reach.Command != "" && reach.PassesSocket:
		ctx, cancel := context.WithTimeout(ctx, max(loginTimeout, reach.Timeout))
		defer cancel()
		conn, err = receiveSocket(ctx, reach.Command)
	case reach.Command != "":
		return dialCommand(ctx, reach.Command)
	case l.via != nil:
		var bastion *ssh.Client
		bastion, err = l.via.connect(ctx)
		if err != nil {
			return nil, nil, fmt.Errorf("bastion %s: %w", l.via.route.Address, err)
		}
		ctx, cancel := context.WithTimeout(ctx, cmp.Or(reach.Timeout, dialTimeout))
		defer cancel()
		conn, err = bastion.DialContext(ctx, "tcp", address)
		from = " from the bastion " + l.via.route.Address
	default:
		conn, err = dialDirect(ctx, reach, address)
	}
	switch {
	case err == nil || errors.As(err, new(*bindError)):
		return conn, nil, err
	case isProhibited(err):
		return nil, nil, fmt.Errorf("%w at %s%s: %w\n"+
			"allow TCP forwarding to that address in the bastion's sshd_config", ErrUnreachable, address, from, err)
	}
	return nil, nil, fmt.Errorf("%w at %s%s: %w\n"+
		"check the address and port, that the host and its sshd are up, "+
		"and any firewall in between", ErrUnreachable, address, from, err)
}

// keepAlive keeps firewalls from forgetting the connection, and closes it when the host has gone silent.
func (l *link) keepAlive(client *ssh.Client) {
	var ask func()
	ask = func() {
		silent := time.AfterFunc(keepAliveTimeout, func() { _ = client.Close() })
		_, _, err := client.SendRequest("keepalive@openssh.com", true, nil) // any answer will do
		silent.Stop()
		if err == nil {
			time.AfterFunc(keepAliveEvery, ask)
		}
	}
	time.AfterFunc(keepAliveEvery, ask)
	_ = client.Wait()
	l.client.CompareAndSwap(client, nil)
}
