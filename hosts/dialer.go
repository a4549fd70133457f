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

// A Target is a host to log in to. What is left empty comes from ~/.ssh/config, or is as for ssh.
type Target struct {
	Address, Port, User string
	Key, KeyPath        string // a private key itself, or else its file
	Cert, CertPath      string // likewise a user certificate
	UseAgent            bool   // offer every key of the agent, even beside a named one
	HostKey             string // the one to accept: a public key or its fingerprint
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
	// Passphrase asks for that of a key, once a run. Nil means that nobody can be asked.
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
	// A pinned key is part of it, or one node's pin could be skipped for another's connection.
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
