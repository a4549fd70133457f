package hosts

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/sirupsen/logrus"

	"github.com/slipway-k8s/slipway/internal/fence"
)

// A Target is a host to log in to. Empty fields come from ~/.ssh/config, or have the same defaults as in ssh.
type Target struct {
	Address, Port, User string
	Key, KeyPath        string // the text of a private key, or else its path
	Cert, CertPath      string // the text of a user certificate, or else its path
	UseAgent            bool   // try every key in the agent, even if a key is configured
	HostKey             string // the only host key to accept: a public key or its fingerprint
	Via                 *Target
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
}

// A Dialer holds one run's SSH connections: one to each host, and one to each bastion.
type Dialer struct {
	log    logrus.FieldLogger
	config func() (*sshConfig, error)
	keys   *keyring
	known  *knownHosts
	fence  *fence.Fence

	mu    sync.Mutex
	links map[string]*link
}

// NewDialer returns a Dialer that uses the files under ~/.ssh, and the agent at SSH_AUTH_SOCK.
func NewDialer(o Options) *Dialer {
	return &Dialer{
		log: o.Log, fence: o.Fence, links: map[string]*link{}, keys: newKeyring(o), known: newKnownHosts(o),
		config: sync.OnceValues(func() (*sshConfig, error) { return loadSSHConfig(o.Log) }),
	}
}

func (d *Dialer) linkTo(target Target) (*link, error) {
	config, err := d.config()
	if err != nil {
		return nil, err
	}
	r, err := config.resolve(target, 0)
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
	id := fmt.Sprintf("%s %s %s %p", r, r.HostKey, r.command, via)
	if d.links[id] == nil {
		d.links[id] = &link{dialer: d, route: r, via: via, busy: make(chan struct{}, 1)}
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

func expandHome(path string) string {
	home, err := os.UserHomeDir()
	if rest, ok := strings.CutPrefix(path, "~/"); ok && err == nil {
		return filepath.Join(home, rest)
	}
	return path
}
