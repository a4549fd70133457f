package hosts

import (
	"cmp"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/sirupsen/logrus"
)

// A Target is a host to log in to.
type Target struct {
	Address, Port, User string
	Key                 string // a private key itself
	KeyPath             string
}

// String keeps an inline key out of logs.
func (t Target) String() string { return t.User + "@" + t.hostPort() }

func (t Target) hostPort() string { return net.JoinHostPort(t.Address, cmp.Or(t.Port, "22")) }

// Options are what a [Dialer] needs of the workstation.
type Options struct {
	Log logrus.FieldLogger
}

// A Dialer holds one run's SSH connections.
type Dialer struct {
	log   logrus.FieldLogger
	keys  *keyring
	known *knownHosts

	mu    sync.Mutex
	links []*link
}

// NewDialer returns a Dialer that uses the files under ~/.ssh.
func NewDialer(o Options) *Dialer {
	return &Dialer{log: o.Log, keys: &keyring{}, known: &knownHosts{log: o.Log}}
}

func (d *Dialer) linkTo(target Target) *link {
	d.mu.Lock()
	defer d.mu.Unlock()
	l := &link{dialer: d, target: target, busy: make(chan struct{}, 1)}
	d.links = append(d.links, l)
	return l
}

// Close ends every connection.
func (d *Dialer) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, l := range d.links {
		l.close()
	}
}

func expandHome(path string) string {
	home, err := os.UserHomeDir()
	if rest, ok := strings.CutPrefix(path, "~/"); ok && err == nil {
		return filepath.Join(home, rest)
	}
	return path
}
