package hosts

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"sync"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/semaphore"

	"github.com/slipway-k8s/slipway/internal/fence"
	"github.com/slipway-k8s/slipway/internal/sshconfig"
)

// A Target is a host to log in to. Empty fields come from ~/.ssh/config, or have the same defaults as in ssh.
type Target struct {
	Address, Port, User string
	Key, KeyPath        string // the text of a private key, or else its path
	Cert, CertPath      string // the text of a user certificate, or else its path
	UseAgent            bool   // try every key in the agent, even if a key is configured
	HostKey             string // the only host key to accept: a public key or its fingerprint
	Via                 *Target
	// KnownAs, if set, is the host's name in known_hosts, unless the SSH configuration has a HostKeyAlias.
	KnownAs string
	// OtherKeys are the host keys of other machines that may be at the address. They are refused.
	OtherKeys []string
	// Through, if set, opens the connection to a port of the host. No bastion and no ProxyCommand is used then.
	Through func(ctx context.Context, port string) (net.Conn, error)
}

// String keeps an inline key out of logs.
func (t Target) String() string { return t.User + "@" + t.hostPort() }

func (t Target) hostPort() string { return net.JoinHostPort(t.Address, cmp.Or(t.Port, "22")) }

// Options are what a [Dialer] needs of the workstation.
type Options struct {
	Log logrus.FieldLogger
	// Strict refuses a host whose key is not known.
	Strict bool
	// Passphrase asks the user for a key's passphrase, once per key and run. If it is nil, nobody is asked.
	Passphrase func(key string) ([]byte, error)
	// Fence, if set, stops all traffic to the hosts' Docker and ports once it closes.
	Fence *fence.Fence
	// ManyHosts saves work on the workstation, at the cost of round trips.
	ManyHosts bool
}

// mostProxyLogins bounds the ProxyCommands that start at once, since each of them may log in to the same bastion.
const mostProxyLogins = 50

// A Dialer holds one run's SSH connections: one to each host, and one to a bastion for each hundred hosts behind it.
type Dialer struct {
	log         logrus.FieldLogger
	config      *sshconfig.Reader
	keys        *keyring
	known       *knownHosts
	fence       *fence.Fence
	proxyLogins *semaphore.Weighted
	manyHosts   bool

	mu    sync.Mutex
	links map[string]*link
}

// NewDialer returns a Dialer that uses the workstation's SSH configuration, keys and agent.
func NewDialer(o Options) *Dialer {
	return &Dialer{
		log: o.Log, fence: o.Fence, links: map[string]*link{}, keys: newKeyring(o),
		proxyLogins: semaphore.NewWeighted(mostProxyLogins), manyHosts: o.ManyHosts,
		known: newKnownHosts(o.Log, o.Strict), config: sshconfig.NewReader(sshconfig.ThisWorkstation()),
	}
}

// findLink returns the link to a host, which may not be connected yet.
func (d *Dialer) findLink(ctx context.Context, target Target) (*link, error) {
	r, err := resolve(ctx, d.config, target, 0)
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.linkFor(r), nil
}

func (d *Dialer) linkFor(r *route) *link {
	var via *link
	if r.jump != nil {
		via = d.linkFor(r.jump)
	}
	// The pinned host key is part of the id. Otherwise a node could share another node's connection, and its own pin
	// would not be checked.
	id := fmt.Sprintf("%s %s %s %p %s %t", r, r.HostKey, r.reach.Command, via, r.KnownAs, r.Through != nil)
	if d.links[id] == nil {
		d.links[id] = newLink(d, r, via.nextCarrier())
	}
	return d.links[id]
}

// Close ends every connection.
func (d *Dialer) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, l := range d.links {
		l.close()
	}
	d.keys.close()
}
