package hosts

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/sirupsen/logrus"
	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
	files "golang.org/x/crypto/ssh/knownhosts"
)

// maxLoggedKeys is how many new hosts are listed without --debug.
const maxLoggedKeys = 20

// newHostKeys has the keys of the hosts that were unknown when the run began.
type newHostKeys struct {
	log logrus.FieldLogger

	mu                   sync.Mutex
	keys                 map[string]ssh.PublicKey
	recorded, unrecorded int
}

// accept trusts the first key that an unknown host presents, and records it in known_hosts if it can.
func (n *newHostKeys) accept(r *route, key ssh.PublicKey) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	address, fingerprint := r.knownAs(), ssh.FingerprintSHA256(key)
	if first := n.keys[address]; first != nil {
		if sameKey(first, key) {
			return nil
		}
		return fmt.Errorf("the host key of %s has changed during this run, from %s to %s\n"+
			"someone may be intercepting the connection; check that only one machine has this address or HostKeyAlias",
			address, ssh.FingerprintSHA256(first), fingerprint)
	}
	n.keys[address] = key
	name := knownhosts.Normalize(address)
	if err := record(r, name, key); err != nil {
		n.unrecorded++
		n.limited(n.log.Warnf, n.unrecorded, "the keys of more new hosts could not be recorded")(
			"new host %s: its key %s could not be recorded (%v), so the next run cannot verify it; "+
				"put the key in host_key in cluster.yml", name, fingerprint, err)
		return nil
	}
	n.recorded++
	path := r.trust.UserFiles[0]
	n.limited(n.log.Infof, n.recorded, "more hosts are new: their keys are added to "+path+" too")(
		"new host %s: its key %s is now in %s", name, fingerprint, path)
	return nil
}

// A logFunc writes a line of the log at some level.
type logFunc = func(format string, args ...any)

// limited returns logf for the first hosts, and the debug level for the others.
func (n *newHostKeys) limited(logf logFunc, count int, summary string) logFunc {
	if count <= maxLoggedKeys {
		return logf
	}
	if count == maxLoggedKeys+1 {
		logf("%s, and --debug lists them", summary)
	}
	return n.log.Debugf
}

func record(r *route, name string, key ssh.PublicKey) error {
	switch {
	case len(r.trust.UserFiles) == 0:
		return errors.New("UserKnownHostsFile is none")
	case r.trust.UserFiles[0] == os.DevNull:
		return errors.New("UserKnownHostsFile is " + os.DevNull)
	case r.trust.HomeUnset:
		return errors.New("HOME is not set")
	}
	if r.trust.Hash {
		name = files.HashHostname(name)
	}
	return appendLine(r.trust.UserFiles[0], name+" "+string(ssh.MarshalAuthorizedKey(key)))
}

func appendLine(path, line string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if old, _ := os.ReadFile(path); len(old) > 0 && old[len(old)-1] != '\n' {
		line = "\n" + line
	}
	file, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(line)
	return errors.Join(err, file.Close())
}
