package hosts

import (
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

const agentTimeout = 10 * time.Second

// A keyring finds the keys to log in with. It reads each one, and asks for its passphrase, once.
type keyring struct {
	passphrase func(key string) ([]byte, error)

	mu        sync.Mutex
	keys      map[string]*key // by content
	agent     net.Conn
	agentKeys []ssh.Signer
	agentErr  error
}

type key struct {
	name    string
	content []byte
	public  ssh.PublicKey // may be known while the key is locked
	signer  ssh.Signer
	locked  bool
	err     error
}

func newKeyring(o Options) *keyring {
	return &keyring{passphrase: o.Passphrase, keys: map[string]*key{}}
}

func (k *keyring) close() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.agent != nil {
		_ = k.agent.Close()
	}
}

func (k *keyring) fromAgent() ([]ssh.Signer, error) {
	if k.agent != nil || k.agentErr != nil {
		return k.agentKeys, k.agentErr
	}
	socket := os.Getenv("SSH_AUTH_SOCK")
	if socket == "" {
		return nil, errors.New("SSH_AUTH_SOCK is not set")
	}
	if k.agent, k.agentErr = net.DialTimeout("unix", socket, agentTimeout); k.agentErr != nil {
		return nil, k.agentErr
	}
	// Only listing has a deadline of its own: signing may wait for a touch, within that of the login.
	_ = k.agent.SetDeadline(time.Now().Add(agentTimeout))
	k.agentKeys, k.agentErr = agent.NewClient(k.agent).Signers()
	_ = k.agent.SetDeadline(time.Time{})
	return k.agentKeys, k.agentErr
}

func (k *keyring) parse(name string, content, public []byte) *key {
	if known := k.keys[string(content)]; known != nil {
		return known
	}
	found := &key{name: name, content: content}
	k.keys[string(content)] = found
	var err error
	if found.signer, err = ssh.ParsePrivateKey(content); err == nil {
		return found
	}
	if missing, ok := errors.AsType[*ssh.PassphraseMissingError](err); ok {
		found.locked, found.public = true, missing.PublicKey
	} else {
		found.err = fmt.Errorf("%s is not a private key that can be used directly (%w)\n"+
			"name a private key; one on a security token must be in the agent (ssh-add)", name, err)
	}
	// With its public half, the agent can stand in for it.
	for _, text := range [][]byte{public, content} {
		if parsed, _, _, _, err := ssh.ParseAuthorizedKey(text); err == nil && found.public == nil {
			found.public = parsed
		}
	}
	if inAgent, _ := k.fromAgent(); found.public != nil {
		if i := slices.IndexFunc(inAgent, func(s ssh.Signer) bool { return sameKey(s.PublicKey(), found.public) }); i >= 0 {
			found.signer, found.locked, found.err = inAgent[i], false, nil
		}
	}
	return found
}

func (k *keyring) unlock(found *key) {
	if !found.locked {
		return
	}
	found.locked = false
	if k.passphrase == nil {
		found.err = fmt.Errorf("%s needs a passphrase, and there is no terminal to ask at\nadd it to the SSH agent (ssh-add)", found.name)
		return
	}
	passphrase, err := k.passphrase(found.name)
	if err == nil {
		found.signer, err = ssh.ParsePrivateKeyWithPassphrase(found.content, passphrase)
	}
	if errors.Is(err, x509.IncorrectPasswordError) {
		found.err = fmt.Errorf("the passphrase of %s is wrong", found.name)
	} else if err != nil {
		found.err = fmt.Errorf("unlock %s: %w", found.name, err)
	}
}

// candidates returns a route's keys, and the files where its certificates may be.
func (k *keyring) candidates(r *route) (keys []*key, certificates []string) {
	certificates = slices.Clone(r.certificates)
	if r.Key != "" {
		return []*key{k.parse("the inline ssh_key", []byte(r.Key), nil)}, certificates
	}
	paths := r.identities
	if r.KeyPath != "" {
		paths = []string{r.KeyPath}
	} else if len(paths) == 0 {
		paths = []string{"~/.ssh/id_rsa", "~/.ssh/id_ecdsa", "~/.ssh/id_ed25519"}
	}
	for _, path := range paths {
		path = expandHome(path)
		content, err := os.ReadFile(path)
		public, _ := os.ReadFile(path + ".pub")
		switch {
		case err == nil:
			keys, certificates = append(keys, k.parse("the key "+path, content, public)), append(certificates, path+"-cert.pub")
		case r.KeyPath != "" || !errors.Is(err, fs.ErrNotExist):
			keys = append(keys, &key{err: fmt.Errorf("read the SSH key: %w\nset ssh_key_path to your private key", err)})
		}
	}
	return keys, certificates
}

// signersFor returns what to offer a host, and how to name that in an error.
// The configured keys come first, since a server stops listening after a few.
func (k *keyring) signersFor(r *route) ([]ssh.Signer, string, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	keys, certificateFiles := k.candidates(r)
	named := r.Key != "" || r.KeyPath != ""
	var inAgent []ssh.Signer
	var agentErr error
	if (r.UseAgent || !named) && !r.identitiesOnly {
		inAgent, agentErr = k.fromAgent()
	}
	chosen := named && !r.UseAgent || !named && len(r.identities) > 0
	var signers []ssh.Signer
	var names []string
	var errs []error
	for _, found := range keys {
		// Nobody is asked for a key that was only guessed at, while another may do.
		if !slices.ContainsFunc(keys, func(other *key) bool { return other.signer != nil }) && (chosen || len(inAgent) == 0) {
			k.unlock(found)
		}
		if errs = append(errs, found.err); found.signer != nil {
			signers, names = append(signers, found.signer), append(names, found.name)
		}
	}
	for _, signer := range inAgent {
		if !slices.ContainsFunc(signers, func(s ssh.Signer) bool { return sameKey(s.PublicKey(), signer.PublicKey()) }) {
			signers = append(signers, signer)
		}
	}
	if len(inAgent) > 0 {
		names = append(names, fmt.Sprintf("the agent's %d key(s)", len(inAgent)))
	}
	if len(signers) == 0 {
		if err := errors.Join(errs...); err != nil {
			return nil, "", err
		}
		return nil, "", errors.Join(errors.New("there is no SSH key to log in with: set ssh_key_path, or add one to the agent (ssh-add)"), agentErr)
	}
	certified, err := certify(r, signers, certificateFiles)
	if len(certified) > 0 {
		names = append(names, "a certificate")
	}
	return append(certified, signers...), strings.Join(names, " and "), err
}

// certify pairs each certificate with the key that it is for.
func certify(r *route, signers []ssh.Signer, files []string) ([]ssh.Signer, error) {
	own, name := []byte(r.Cert), "ssh_cert"
	if r.Cert == "" && r.CertPath != "" {
		var err error
		if own, err = os.ReadFile(expandHome(r.CertPath)); err != nil {
			return nil, fmt.Errorf("read the SSH certificate: %w\ncorrect ssh_cert_path", err)
		}
		name = r.CertPath
	}
	texts := [][]byte{own}
	for _, path := range files {
		text, _ := os.ReadFile(path) // these are only looked for
		texts = append(texts, text)
	}
	var certified []ssh.Signer
	for i, text := range texts {
		parsed, _, _, _, _ := ssh.ParseAuthorizedKey(text)
		certificate, ok := parsed.(*ssh.Certificate)
		if !ok && i == 0 && len(text) > 0 {
			return nil, fmt.Errorf("%s is not an SSH certificate\nname the file that ends in -cert.pub", name)
		}
		if !ok || slices.ContainsFunc(certified, func(s ssh.Signer) bool { return sameKey(s.PublicKey(), certificate) }) {
			continue
		}
		for _, signer := range signers {
			if paired, err := ssh.NewCertSigner(certificate, signer); err == nil {
				certified = append(certified, paired)
			}
		}
	}
	return certified, nil
}
