package hosts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/sirupsen/logrus"
	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
	files "golang.org/x/crypto/ssh/knownhosts"

	"github.com/slipway-k8s/slipway/internal/sshconfig"
)

// A hostKeyError means that a host's key was not accepted. Nothing has been sent to that host.
type hostKeyError struct{ error }

func (e *hostKeyError) Unwrap() error { return e.error }

// knownHosts verifies hosts as ssh does with StrictHostKeyChecking=accept-new, or yes.
type knownHosts struct {
	strict  bool
	newKeys *newHostKeys

	mu   sync.Mutex
	read map[string]knownFiles // by their paths
}

// knownFiles are the known_hosts files of some hosts.
type knownFiles struct {
	all   *knownhosts.HostKeyDB
	index *hostIndex
}

func newKnownHosts(log logrus.FieldLogger, strict bool) *knownHosts {
	return &knownHosts{
		strict: strict, read: map[string]knownFiles{},
		newKeys: &newHostKeys{log: log, keys: map[string]ssh.PublicKey{}},
	}
}

// verifier returns the check of a host's key, and the key types to ask for, in
// order: the known types first, so that a host with several keys presents the known key.
func (k *knownHosts) verifier(ctx context.Context, r *route) (ssh.HostKeyCallback, []string, error) {
	verify, preferred, err := k.source(ctx, r)
	if err != nil {
		return nil, nil, err
	}
	algorithms, err := hostKeyAlgorithms(preferred, r.algorithms.HostKeys)
	return func(name string, remote net.Addr, key ssh.PublicKey) error {
		err := cmp.Or(checkNotOther(r, key), checkPolicy(ctx, r, key))
		if err == nil {
			err = verify(name, remote, key)
		}
		if err != nil {
			return &hostKeyError{err}
		}
		return nil
	}, algorithms, err
}

func checkNotOther(r *route, key ssh.PublicKey) error {
	if slices.Contains(r.OtherKeys, keyText(key)) {
		return fmt.Errorf("%s presents the host key of another node, which is %w", r.hostPort(), ErrOtherKey)
	}
	return nil
}

// keyText writes a key as host_key in cluster.yml has it. Of a certificate, it writes the key inside.
func keyText(key ssh.PublicKey) string {
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(plainKey(key))))
}

// source returns the check against the pinned key, or else against the known hosts.
func (k *knownHosts) source(ctx context.Context, r *route) (ssh.HostKeyCallback, []string, error) {
	if r.HostKey != "" {
		verify, preferred := pinned(r)
		return verify, preferred, nil
	}
	if known := k.indexedKey(r); known != nil {
		return func(_ string, remote net.Addr, key ssh.PublicKey) error {
			if sameKey(known, key) {
				return nil
			}
			return k.verify(ctx, r, remote, key)
		}, algorithmsOf(known.Type()), nil
	}
	lists, err := k.listsFor(ctx, r, nil)
	if err != nil {
		return nil, nil, err
	}
	var preferred []string
	for _, list := range lists {
		for _, known := range list.HostKeys(r.knownAs()) {
			if known.Cert {
				// A CA signs keys of every type, not only of its own.
				preferred = append(certificateAlgorithms(), preferred...)
			} else {
				preferred = append(preferred, algorithmsOf(known.Type())...)
			}
		}
	}
	return func(_ string, remote net.Addr, key ssh.PublicKey) error {
		return k.verify(ctx, r, remote, key)
	}, preferred, nil
}

// indexedKey is nil unless one line of the files is enough to accept a key of the host.
func (k *knownHosts) indexedKey(r *route) ssh.PublicKey {
	inFiles, err := k.readFiles(slices.Concat(r.trust.UserFiles, r.trust.GlobalFiles))
	if err != nil || r.skipsIndex.Load() || r.trust.CheckIP || r.trust.HasCommand() {
		return nil
	}
	key := inFiles.index.find(r.knownAs())
	if key == nil || allowedOf(algorithmsOf(key.Type()), r.algorithms.HostKeys) == nil {
		return nil
	}
	return key
}

// listsFor returns the known_hosts files, and then what KnownHostsCommand prints. The key may be nil.
func (k *knownHosts) listsFor(ctx context.Context, r *route, key ssh.PublicKey) ([]*knownhosts.HostKeyDB, error) {
	inFiles, err := k.readFiles(slices.Concat(r.trust.UserFiles, r.trust.GlobalFiles))
	if err != nil {
		return nil, err
	}
	printed, err := runKnownHostsCommand(ctx, r, key)
	if err != nil {
		return nil, fmt.Errorf("the KnownHostsCommand for %s failed: %w\ncorrect it in the SSH configuration",
			r.Address, err)
	}
	if printed == nil {
		return []*knownhosts.HostKeyDB{inFiles.all}, nil
	}
	return []*knownhosts.HostKeyDB{inFiles.all, printed}, nil
}

func (k *knownHosts) readFiles(paths []string) (knownFiles, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	id := strings.Join(paths, "\n")
	if k.read[id].all == nil {
		// A file in a folder that is missing or closed to this user counts as empty, as it does for ssh.
		paths = slices.DeleteFunc(paths, func(path string) bool {
			_, err := os.Stat(path)
			return err != nil
		})
		db, err := knownhosts.NewDB(paths...)
		if errors.Is(err, fs.ErrPermission) {
			return knownFiles{}, fmt.Errorf("read the known hosts: %w\nmake that file readable", err)
		} else if err != nil {
			return knownFiles{}, fmt.Errorf("read the known hosts: %w\ncorrect or delete that line", err)
		}
		k.read[id] = knownFiles{db, indexFiles(paths)}
	}
	return k.read[id], nil
}

// ErrOtherKey is in the error of a host that presents another key than the pinned key, or another machine's key.
var ErrOtherKey = errors.New("not the pinned key")

func pinned(r *route) (verify ssh.HostKeyCallback, preferred []string) {
	fingerprint := strings.TrimSpace(r.HostKey)
	if key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(r.HostKey)); err == nil {
		fingerprint, preferred = ssh.FingerprintSHA256(key), algorithmsOf(key.Type())
	}
	return func(_ string, _ net.Addr, key ssh.PublicKey) error {
		if ssh.FingerprintSHA256(key) == fingerprint {
			return nil
		}
		return fmt.Errorf("%s presents the host key %s, which is %w %s\n"+
			"someone may be intercepting the connection; if the host was reinstalled, update host_key in cluster.yml",
			r.hostPort(), ssh.FingerprintSHA256(key), ErrOtherKey, fingerprint)
	}, preferred
}

func (k *knownHosts) verify(ctx context.Context, r *route, remote net.Addr, key ssh.PublicKey) error {
	// Under an alias, or through a proxy, the IP address says nothing about the host.
	ip, hasIP := remote.(*net.TCPAddr)
	hasIP = hasIP && r.isDirect() && r.trust.Alias == ""
	skipsLocalhost := r.trust.SkipLocalhost && !k.strict
	if skipsLocalhost && hasIP && ip.IP.IsLoopback() {
		return nil
	}
	lists, err := k.listsFor(ctx, r, key)
	if err != nil {
		return err
	}
	known, err := lookUp(lists, r, r.knownAs(), key)
	strict := k.strict || r.trust.Checking == sshconfig.Strict
	switch {
	case err != nil:
		return err
	case known:
		// With CheckHostIP, ssh refuses another key under the IP address only if checking is strict.
		if hasIP && strict && r.trust.CheckIP {
			_, err = lookUp(lists, r, ip.String(), plainKey(key))
		}
		return err
	case strict:
		return unknownKey(r, key, "strict checking is on")
	case r.trust.OtherProof != "" && r.trust.Checking == sshconfig.Ask:
		return unknownKey(r, key, "Slipway does not support the "+r.trust.OtherProof+" of the SSH configuration")
	}
	return k.newKeys.accept(r, key)
}

// lookUp reports whether the lists vouch for a key. It is an error if they have revoked it, or have only other keys.
func lookUp(lists []*knownhosts.HostKeyDB, r *route, address string, key ssh.PublicKey) (known bool, err error) {
	var objection error
	for i, list := range lists {
		check := list.HostKeyCallback()
		err := check(address, &net.TCPAddr{}, key)
		certificate, isCertificate := key.(*ssh.Certificate)
		if isCertificate && err != nil {
			objection = fmt.Errorf("the host certificate of %s is not accepted: %w\n"+
				"check its names and dates, and the @cert-authority line for it", address, err)
			// If a certificate does not verify, the key inside it is still accepted if that key is known.
			err = check(address, &net.TCPAddr{}, certificate.Key)
		}
		mismatch, isMismatch := errors.AsType[*files.KeyError](err)
		switch {
		case err == nil:
			known = true
		case !isMismatch:
			return false, fmt.Errorf("the host key of %s is not accepted: %w", address, err)
		case objection == nil && len(mismatch.Want) > 0:
			file := fileOfOtherKey(list, address, mismatch)
			if file != "" && i > 0 {
				objection = fmt.Errorf("the host key of %s is %s, and KnownHostsCommand prints a different key\n"+
					"someone may be intercepting the connection; if the host was reinstalled, "+
					"update its key where that command reads it", address, ssh.FingerprintSHA256(key))
			} else if file != "" {
				objection = changedKey(r, address, key, file)
			}
		}
	}
	if known {
		return true, nil
	}
	return false, objection
}

// fileOfOtherKey returns the file that has a key of the host. It is empty if only CAs are listed for the host.
func fileOfOtherKey(list *knownhosts.HostKeyDB, address string, mismatch *files.KeyError) string {
	for _, known := range list.HostKeys(address) {
		i := slices.IndexFunc(mismatch.Want, func(w files.KnownKey) bool { return sameKey(w.Key, known) })
		if i >= 0 && !known.Cert {
			return mismatch.Want[i].Filename
		}
	}
	return ""
}

func sameKey(a, b ssh.PublicKey) bool { return slices.Equal(a.Marshal(), b.Marshal()) }

func unknownKey(r *route, key ssh.PublicKey, reason string) error {
	fix := "if this fingerprint is correct, put it in the host's host_key in cluster.yml"
	if len(r.trust.UserFiles) > 0 {
		fix += ", or add the host's key to " + r.trust.UserFiles[0]
	}
	return fmt.Errorf("the host key of %s (%s) is not known, and %s\n%s",
		r.knownAs(), ssh.FingerprintSHA256(key), reason, fix)
}

func changedKey(r *route, address string, key ssh.PublicKey, file string) error {
	cause := fmt.Sprintf("the host key of %s has changed: it is now %s, and %s has a different key",
		address, ssh.FingerprintSHA256(key), file)
	if r.trust.Checking == sshconfig.Lax {
		cause += "; Slipway refuses a changed key even with StrictHostKeyChecking no"
	}
	return fmt.Errorf("%s\nsomeone may be intercepting the connection; if the host was reinstalled, run: "+
		"ssh-keygen -f %s -R '%s'", cause, file, knownhosts.Normalize(address))
}
