package hosts

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/sirupsen/logrus"
	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
	files "golang.org/x/crypto/ssh/knownhosts"
)

// A hostKeyError means that a host's key was not accepted. Nothing has been sent to that host.
type hostKeyError struct{ error }

func (e *hostKeyError) Unwrap() error { return e.error }

// knownHosts verifies hosts as ssh does with StrictHostKeyChecking=accept-new, or yes.
type knownHosts struct {
	log    logrus.FieldLogger
	strict bool

	mu       sync.Mutex
	read     map[string]*knownhosts.HostKeyDB // by their files
	recorded map[string]ssh.PublicKey         // keys that were added in this run, and so are not in read
}

func newKnownHosts(o Options) *knownHosts {
	return &knownHosts{
		log: o.Log, strict: o.Strict, read: map[string]*knownhosts.HostKeyDB{}, recorded: map[string]ssh.PublicKey{},
	}
}

func plainAlgorithms() []string {
	return []string{
		ssh.KeyAlgoED25519, ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521, ssh.KeyAlgoRSASHA512,
		ssh.KeyAlgoRSASHA256,
	}
}

// verifier returns the check of a host's key, and the key types to ask for, in
// order: the known types first, so that a host with several keys presents the known key.
func (k *knownHosts) verifier(r *route) (ssh.HostKeyCallback, []string, error) {
	if r.HostKey != "" {
		verify, algorithms := pinned(r)
		return verify, algorithms, nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	id := strings.Join(r.knownFiles, "\n")
	if k.read[id] == nil {
		db, err := knownhosts.NewDB(slices.DeleteFunc(slices.Clone(r.knownFiles), func(path string) bool {
			_, err := os.Stat(path)
			return errors.Is(err, os.ErrNotExist)
		})...)
		if err != nil {
			return nil, nil, fmt.Errorf("read the known hosts: %w\ncorrect or delete that line", err)
		}
		k.read[id] = db
	}
	db := k.read[id]
	var algorithms []string
	// A CA signs keys of every type, not only of its own.
	if slices.ContainsFunc(db.HostKeys(r.knownAs), func(key knownhosts.PublicKey) bool { return key.Cert }) {
		algorithms = []string{
			ssh.CertAlgoED25519v01, ssh.CertAlgoECDSA256v01, ssh.CertAlgoECDSA384v01, ssh.CertAlgoECDSA521v01,
			ssh.CertAlgoRSASHA512v01, ssh.CertAlgoRSASHA256v01,
		}
	}
	verify := func(_ string, _ net.Addr, key ssh.PublicKey) error { return k.verify(db, r, key) }
	return verify, slices.Concat(algorithms, db.HostKeyAlgorithms(r.knownAs), plainAlgorithms()), nil
}

// errOtherType means that a key does not have the pinned fingerprint. The host may have another key that does.
var errOtherType = errors.New("not the pinned key")

func pinned(r *route) (ssh.HostKeyCallback, []string) {
	fingerprint, algorithms := strings.TrimSpace(r.HostKey), plainAlgorithms()
	if key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(r.HostKey)); err == nil {
		fingerprint = ssh.FingerprintSHA256(key)
		algorithms = slices.Insert(algorithms, 0, key.Type())
		if key.Type() == ssh.KeyAlgoRSA {
			algorithms[0] = ssh.KeyAlgoRSASHA512
		}
	}
	return func(_ string, _ net.Addr, key ssh.PublicKey) error {
		if ssh.FingerprintSHA256(key) == fingerprint {
			return nil
		}
		return &hostKeyError{fmt.Errorf("%s presents the host key %s, which is %w %s\n"+
			"someone may be intercepting the connection; if the host was reinstalled, update host_key in cluster.yml",
			r.hostPort(), ssh.FingerprintSHA256(key), errOtherType, fingerprint)}
	}, algorithms
}

func (k *knownHosts) verify(db *knownhosts.HostKeyDB, r *route, key ssh.PublicKey) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	address, check := r.knownAs, db.HostKeyCallback()
	err := check(address, &net.TCPAddr{}, key)
	if certificate, ok := key.(*ssh.Certificate); ok && err != nil {
		// If a certificate does not verify, the key inside it is still accepted if that key is known.
		if check(address, &net.TCPAddr{}, certificate.Key) == nil {
			return nil
		}
		return &hostKeyError{fmt.Errorf("the host certificate of %s is not accepted: %w\n"+
			"check its names and dates, and the @cert-authority line for it", address, err)}
	}
	mismatch, _ := errors.AsType[*files.KeyError](err)
	switch {
	case err == nil:
		return nil
	case mismatch == nil:
		return &hostKeyError{fmt.Errorf("the host key of %s is not accepted: %w", address, err)}
	}
	for _, known := range db.HostKeys(address) {
		i := slices.IndexFunc(mismatch.Want, func(w files.KnownKey) bool { return sameKey(w.Key, known) })
		if i >= 0 && !known.Cert {
			return changedKey(address, key, mismatch.Want[i].Filename)
		}
	}
	switch first := k.recorded[address]; {
	case first != nil && !sameKey(first, key):
		return changedKey(address, key, r.knownFiles[0])
	case first != nil:
		return nil
	case k.strict || r.strict:
		return &hostKeyError{fmt.Errorf("the host key of %s (%s) is not known, and strict checking is on\n"+
			"if this fingerprint is correct, put it in the host's host_key in cluster.yml, "+
			"or add the host's key to %s", address, ssh.FingerprintSHA256(key), r.knownFiles[0])}
	}
	return k.record(r.knownFiles[0], address, key)
}

func sameKey(a, b ssh.PublicKey) bool { return slices.Equal(a.Marshal(), b.Marshal()) }

func changedKey(address string, key ssh.PublicKey, file string) error {
	return &hostKeyError{fmt.Errorf("the host key of %s has changed: it is now %s, and %s has a different key\n"+
		"someone may be intercepting the connection; if the host was reinstalled, run: ssh-keygen -f %[3]s -R '%[4]s'",
		address, ssh.FingerprintSHA256(key), file, knownhosts.Normalize(address))}
}

func (k *knownHosts) record(path, address string, key ssh.PublicKey) error {
	if err := appendLine(path, knownhosts.Line([]string{address}, key)); err != nil {
		return &hostKeyError{fmt.Errorf("record the host key of %s: %w", address, err)}
	}
	k.recorded[address] = key
	const maxLogged = 20
	logf := k.log.Infof
	if len(k.recorded) == maxLogged+1 {
		logf("more hosts are new: their keys are added to %s too, and --debug lists them", path)
	}
	if len(k.recorded) > maxLogged {
		logf = k.log.Debugf
	}
	logf("new host %s: its key %s is now in %s", knownhosts.Normalize(address), ssh.FingerprintSHA256(key), path)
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
