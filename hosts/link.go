package hosts

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	dialTimeout      = 8 * time.Second
	loginTimeout     = 20 * time.Second
	channelTimeout   = 30 * time.Second
	keepAliveEvery   = 5 * time.Second
	keepAliveTimeout = 20 * time.Second
)

// A link is the one SSH connection to a host. One that has dropped is dialled again when it is next needed.
type link struct {
	dialer *Dialer
	target Target
	busy   chan struct{} // held while connecting
	client atomic.Pointer[ssh.Client]
	closed atomic.Bool
}

func (l *link) close() {
	l.closed.Store(true)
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
	return client.DialContext(ctx, network, address)
}

func (l *link) connect(ctx context.Context) (*ssh.Client, error) {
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
	client, err := l.login(ctx)
	if err != nil {
		return nil, err
	}
	l.client.Store(client)
	go l.keepAlive(client)
	return client, nil
}

func (l *link) login(ctx context.Context) (*ssh.Client, error) {
	address := l.target.hostPort()
	signers, offered, err := l.dialer.keys.signersFor(l.target)
	if err != nil {
		return nil, err
	}
	config := &ssh.ClientConfig{User: l.target.User, Auth: []ssh.AuthMethod{ssh.PublicKeys(signers...)}}
	if config.HostKeyCallback, config.HostKeyAlgorithms, err = l.dialer.known.verifier(l.target); err != nil {
		return nil, err
	}
	l.dialer.log.Debugf("connecting to %s", l.target)
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot reach SSH at %s: %w\n"+
			"check the address and port, that the host and its sshd are up, and any firewall between", address, err)
	}
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	session, channels, requests, err := ssh.NewClientConn(conn, address, config)
	if refusal, ok := errors.AsType[*hostKeyError](err); ok {
		return nil, refusal
	}
	switch {
	case err == nil:
		return ssh.NewClient(session, channels, requests), nil
	case strings.Contains(err.Error(), "unable to authenticate"):
		return nil, fmt.Errorf("%s refused the login with %s (%w)\n"+
			"check user and ssh_key_path, or add the public key to that user's ~/.ssh/authorized_keys", l.target, offered, err)
	}
	return nil, fmt.Errorf("no SSH login at %s: %w\ncheck that it is sshd that listens on this port", address, errors.Join(ctx.Err(), err))
}

// keepAlive keeps firewalls from forgetting the connection, and closes it when the host has gone silent.
func (l *link) keepAlive(client *ssh.Client) {
	ended := make(chan struct{})
	go func() {
		_ = client.Wait()
		l.client.CompareAndSwap(client, nil)
		close(ended)
	}()
	tick := time.NewTicker(keepAliveEvery)
	defer tick.Stop()
	for {
		select {
		case <-ended:
			return
		case <-tick.C:
			silent := time.AfterFunc(keepAliveTimeout, func() { _ = client.Close() })
			_, _, _ = client.SendRequest("keepalive@openssh.com", true, nil) // any answer will do
			silent.Stop()
		}
	}
}
