package hosts

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/sirupsen/logrus"
	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
	files "golang.org/x/crypto/ssh/knownhosts"
)

// A hostKeyError is a host that did not prove who it is. Nothing has been sent to it.
type hostKeyError struct{ error }

// knownHosts verifies hosts as ssh does with StrictHostKeyChecking=accept-new.
type knownHosts struct {
	log logrus.FieldLogger

	mu       sync.Mutex
	db       *knownhosts.HostKeyDB
	recorded map[string]ssh.PublicKey // in this run, so not in db
}

func userKnownHosts() string { return expandHome("~/.ssh/known_hosts") }

// verifier returns the check of a target's key, and the key types to ask it for: those on record come first.
func (k *knownHosts) verifier(t Target) (ssh.HostKeyCallback, []string, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.db == nil {
		paths := slices.DeleteFunc([]string{userKnownHosts(), "/etc/ssh/ssh_known_hosts"}, func(path string) bool {
			_, err := os.Stat(path)
			return errors.Is(err, os.ErrNotExist)
		})
		db, err := knownhosts.NewDB(paths...)
		if err != nil {
			return nil, nil, fmt.Errorf("read the known hosts: %w", err)
		}
		k.db, k.recorded = db, map[string]ssh.PublicKey{}
	}
	return k.verify, k.db.HostKeyAlgorithms(t.hostPort()), nil
}

func (k *knownHosts) verify(address string, _ net.Addr, key ssh.PublicKey) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	err := k.db.HostKeyCallback()(address, &net.TCPAddr{}, key)
	mismatch, _ := errors.AsType[*files.KeyError](err)
	switch {
	case err == nil:
		return nil
	case mismatch == nil:
		return &hostKeyError{fmt.Errorf("the host key of %s is not accepted: %w", address, err)}
	case len(mismatch.Want) > 0:
		return changedKey(address, key, mismatch.Want[0].Filename)
	case k.recorded[address] == nil:
		return k.record(address, key)
	case !sameKey(k.recorded[address], key):
		return changedKey(address, key, userKnownHosts())
	}
	return nil
}

func sameKey(a, b ssh.PublicKey) bool { return slices.Equal(a.Marshal(), b.Marshal()) }

func changedKey(address string, key ssh.PublicKey, file string) error {
	return &hostKeyError{fmt.Errorf("the host key of %s has changed: it is now %s, and %s has another\n"+
		"someone may be intercepting the connection; if the host was reinstalled, run: ssh-keygen -f %[3]s -R '%[4]s'",
		address, ssh.FingerprintSHA256(key), file, knownhosts.Normalize(address))}
}

func (k *knownHosts) record(address string, key ssh.PublicKey) error {
	path := userKnownHosts()
	if err := appendLine(path, knownhosts.Line([]string{address}, key)); err != nil {
		return &hostKeyError{fmt.Errorf("record the host key of %s: %w", address, err)}
	}
	k.recorded[address] = key
	k.log.Infof("new host %s: its key %s is now in %s", knownhosts.Normalize(address), ssh.FingerprintSHA256(key), path)
	return nil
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
	_, err = file.WriteString(line + "\n")
	return errors.Join(err, file.Close())
}
