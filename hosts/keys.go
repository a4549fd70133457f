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

	"github.com/slipway-k8s/slipway/internal/sshconfig"
)

const agentTimeout = 10 * time.Second

// A keyring finds the keys to log in with. It reads each key only once, and asks for each passphrase only once.
type keyring struct {
	passphrase func(key string) ([]byte, error)

	mu     sync.Mutex
	keys   map[string]*key       // by content
	agents map[string]*agentKeys // by socket
}

// agentKeys are the keys of an SSH agent, which signs over conn.
type agentKeys struct {
	conn    net.Conn
	signers []ssh.Signer
	err     error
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
	return &keyring{passphrase: o.Passphrase, keys: map[string]*key{}, agents: map[string]*agentKeys{}}
}

func (k *keyring) close() {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, a := range k.agents {
		if a.conn != nil {
			_ = a.conn.Close()
		}
	}
}

func (k *keyring) fromAgent(socket string) ([]ssh.Signer, error) {
	if socket == "" {
		return nil, errors.New("SSH_AUTH_SOCK is not set, or IdentityAgent turns the agent off")
	}
	if known := k.agents[socket]; known != nil {
		return known.signers, known.err
	}
	a := &agentKeys{}
	k.agents[socket] = a
	a.conn, a.err = net.DialTimeout("unix", socket, agentTimeout)
	if a.err != nil {
		return nil, a.err
	}
	// Only listing the keys has its own deadline. Signing may wait for a touch on a security key, and the login's
	// deadline limits that.
	_ = a.conn.SetDeadline(time.Now().Add(agentTimeout))
	a.signers, a.err = agent.NewClient(a.conn).Signers()
	_ = a.conn.SetDeadline(time.Time{})
	return a.signers, a.err
}

func (k *keyring) parse(r *route, name string, content, public []byte) *key {
	found := k.keys[string(content)]
	if found == nil {
		found = parseKey(name, content, public)
		k.keys[string(content)] = found
	}
	if found.signer != nil || found.public == nil {
		return found
	}
	// If the public key is known, the agent can sign instead. Without an agent, the key keeps its own error.
	inAgent, _ := k.fromAgent(r.login.Agent)
	if signer := signerWith(inAgent, found.public); signer != nil {
		return &key{name: found.name, signer: signer}
	}
	return found
}

func parseKey(name string, content, public []byte) *key {
	found := &key{name: name, content: content}
	signer, err := ssh.ParsePrivateKey(content)
	if err == nil {
		found.signer = signer
		return found
	}
	if missing, ok := errors.AsType[*ssh.PassphraseMissingError](err); ok {
		found.locked, found.public = true, missing.PublicKey
	} else {
		found.err = fmt.Errorf("%s is not a private key that can be used directly (%w)\n"+
			"set ssh_key_path to a private key; "+
			"a key on a security token must be in the SSH agent (ssh-add)", name, err)
	}
	for _, text := range [][]byte{public, content} {
		if parsed, _, _, _, err := ssh.ParseAuthorizedKey(text); err == nil && found.public == nil {
			found.public = parsed
		}
	}
	return found
}

// signerWith returns the signer that has a public key, or nil.
func signerWith(signers []ssh.Signer, public ssh.PublicKey) ssh.Signer {
	for _, signer := range signers {
		if sameKey(signer.PublicKey(), public) {
			return signer
		}
	}
	return nil
}

func (k *keyring) unlock(found *key) {
	if !found.locked {
		return
	}
	found.locked = false
	if k.passphrase == nil {
		found.err = fmt.Errorf("%s needs a passphrase, and there is no terminal to ask on\n"+
			"add the key to the SSH agent (ssh-add)", found.name)
		return
	}
	passphrase, err := k.passphrase(found.name)
	if err == nil {
		found.signer, err = ssh.ParsePrivateKeyWithPassphrase(found.content, passphrase)
	}
	if errors.Is(err, x509.IncorrectPasswordError) {
		found.err = fmt.Errorf("the passphrase of %s is wrong\n"+
			"run the command again, or add the key to the SSH agent (ssh-add)", found.name)
	} else if err != nil {
		found.err = fmt.Errorf("unlock %s: %w", found.name, err)
	}
}

// candidates returns a route's keys, and the files where its certificates may be.
func (k *keyring) candidates(r *route) (keys []*key, certificates []string) {
	certificates = slices.Clone(r.login.Certificates)
	if r.Key != "" {
		return []*key{k.parse(r, "the inline ssh_key", []byte(r.Key), nil)}, certificates
	}
	paths := r.login.Identities
	if r.KeyPath != "" {
		paths = []string{r.KeyPath}
	} else if !r.login.NoDefaultKeys {
		paths = []string{
			"~/.ssh/id_rsa", "~/.ssh/id_ecdsa", "~/.ssh/id_ecdsa_sk", "~/.ssh/id_ed25519", "~/.ssh/id_ed25519_sk",
		}
	}
	for _, path := range paths {
		path = sshconfig.ExpandHome(path, r.home)
		content, err := os.ReadFile(path)
		public, _ := os.ReadFile(path + ".pub")
		// A key whose private half is only in the agent.
		if r.KeyPath == "" && errors.Is(err, fs.ErrNotExist) && len(public) > 0 {
			content, err = public, nil
		}
		switch {
		case err == nil:
			keys = append(keys, k.parse(r, "the key "+path, content, public))
			certificates = append(certificates, path+"-cert.pub")
		case r.KeyPath != "" || !errors.Is(err, fs.ErrNotExist):
			keys = append(keys, &key{
				err: fmt.Errorf("read the SSH key: %w\nset ssh_key_path to your private key", err),
			})
		}
	}
	return keys, certificates
}

// signersFor returns the keys to offer a host, and a description of them for an error message.
// The configured keys come first, because a server allows only a few attempts.
func (k *keyring) signersFor(r *route) ([]ssh.Signer, string, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	keys, certificateFiles := k.candidates(r)
	named := r.Key != "" || r.KeyPath != ""
	if r.login.KeysOff != "" && !named && !r.UseAgent {
		return nil, "", fmt.Errorf("%s in the SSH configuration forbids keys, and Slipway logs in only with keys\n"+
			"change that option for %s, or set ssh_key_path", r.login.KeysOff, r.Address)
	}
	var inAgent []ssh.Signer
	var agentErr error
	if (r.UseAgent || !named) && !r.login.IdentitiesOnly {
		inAgent, agentErr = k.fromAgent(r.login.Agent)
	}
	// The user is asked for the passphrase of a key that was only guessed at only if no other key may work.
	mayAsk := len(inAgent) == 0
	if named {
		mayAsk = mayAsk || !r.UseAgent
	} else {
		mayAsk = mayAsk || len(r.login.Identities) > 0
	}
	usable := func(candidate *key) bool { return candidate.signer != nil }
	var signers []ssh.Signer
	var names []string
	var errs []error
	for _, found := range keys {
		if mayAsk && !slices.ContainsFunc(keys, usable) {
			k.unlock(found)
		}
		errs = append(errs, found.err)
		if found.signer != nil {
			signers, names = append(signers, found.signer), append(names, found.name)
		}
	}
	for _, signer := range inAgent {
		if signerWith(signers, signer.PublicKey()) == nil {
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
		noKey := errors.New(
			"there is no SSH key to log in with: set ssh_key_path, or add a key to the SSH agent (ssh-add)")
		return nil, "", errors.Join(noKey, agentErr)
	}
	certified, err := certify(r, signers, certificateFiles)
	if err != nil {
		return nil, "", err
	}
	if len(certified) > 0 {
		names = append(names, "a certificate")
	}
	return offer(append(certified, signers...), strings.Join(names, " and "), r.algorithms)
}

// offer leaves out the keys that the SSH configuration does not allow, and says so in their description.
func offer(signers []ssh.Signer, names string, algorithms sshconfig.Algorithms) ([]ssh.Signer, string, error) {
	const options = "PubkeyAcceptedAlgorithms or RequiredRSASize in the SSH configuration"
	allowed, err := allowedSigners(signers, algorithms)
	switch left := len(signers) - len(allowed); {
	case err != nil:
		return nil, "", err
	case len(allowed) == 0:
		return nil, "", fmt.Errorf("%s rules out %s\nuse another key, or change that option", options, names)
	case left > 0:
		names += fmt.Sprintf(", except for %d that %s rules out", left, options)
	}
	return allowed, names, nil
}

// certify pairs each certificate with the key that it is for.
func certify(r *route, signers []ssh.Signer, files []string) ([]ssh.Signer, error) {
	own, name := []byte(r.Cert), "ssh_cert"
	if r.Cert == "" && r.CertPath != "" {
		var err error
		own, err = os.ReadFile(sshconfig.ExpandHome(r.CertPath, r.home))
		if err != nil {
			return nil, fmt.Errorf("read the SSH certificate: %w\ncorrect ssh_cert_path", err)
		}
		name = r.CertPath
	}
	texts := [][]byte{own}
	for _, path := range files {
		text, _ := os.ReadFile(path) // these files are optional
		texts = append(texts, text)
	}
	var certified []ssh.Signer
	for i, text := range texts {
		parsed, _, _, _, _ := ssh.ParseAuthorizedKey(text)
		certificate, ok := parsed.(*ssh.Certificate)
		if !ok && i == 0 && len(text) > 0 {
			return nil, fmt.Errorf("%s is not an SSH certificate\nuse the file that ends in -cert.pub", name)
		}
		if !ok || signerWith(certified, certificate) != nil {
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
