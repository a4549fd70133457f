//go:build unix

package hosts

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/slipway-k8s/slipway/internal/sshconfig"
)

// lockedKey has the passphrase "right". It is in the old PEM format, because the OpenSSH format is slow to decrypt.
func lockedKey(t *testing.T) testKey {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	der, err := x509.MarshalECPrivateKey(private)
	check(t, err)
	//nolint:staticcheck // users still have keys in this format
	block, err := x509.EncryptPEMBlock(rand.Reader, "EC PRIVATE KEY", der, []byte("right"), x509.PEMCipherAES128)
	check(t, err)
	signer, err := ssh.NewSignerFromKey(private)
	check(t, err)
	return testKey{signer, string(pem.EncodeToMemory(block))}
}

// keyringWithAgentKeys returns a keyring that believes it has already listed an agent's keys.
func keyringWithAgentKeys(t *testing.T, o Options, keys ...ssh.Signer) *keyring {
	k := newKeyring(o)
	k.agents["agent"] = &agentKeys{signers: keys}
	t.Cleanup(k.close)
	return k
}

func TestWhichKeysAreOfferedAndInWhichOrder(t *testing.T) {
	h := newHome(t)
	keys := map[string]testKey{}
	names := map[string]string{}
	for _, name := range []string{"inline", "named", "identity", "id_ed25519", "agent"} {
		keys[name] = newKey(t)
		names[authorized(keys[name].PublicKey())] = name
		h.write(name, keys[name].pem)
	}
	identity := sshconfig.Login{Identities: []string{h.path("identity")}, NoDefaultKeys: true}
	only, onlyPublic := identity, sshconfig.Login{Identities: []string{h.path("absent")}, NoDefaultKeys: true}
	only.IdentitiesOnly, onlyPublic.IdentitiesOnly = true, true
	h.write("absent.pub", authorized(keys["agent"].PublicKey()))
	for _, c := range []struct {
		route *route
		want  string
	}{
		{&route{}, "id_ed25519 agent named"},
		{&route{login: identity}, "identity agent named"},
		{&route{login: only}, "identity"},
		{&route{login: onlyPublic}, "agent"},
		{&route{login: sshconfig.Login{NoDefaultKeys: true}}, "agent named"},
		{&route{Target: Target{KeyPath: "~/.ssh/named"}, login: identity}, "named"},
		{&route{Target: Target{KeyPath: "~/.ssh/named", UseAgent: true}}, "named agent"},
		{&route{Target: Target{KeyPath: "~/.ssh/named", Key: keys["inline"].pem}}, "inline"},
	} {
		c.route.home, c.route.login.Agent = h.dir, "agent"
		signers, _, err := keyringWithAgentKeys(t, Options{}, keys["agent"], keys["named"]).signersFor(c.route)
		check(t, err)
		var offered []string
		for _, signer := range signers {
			offered = append(offered, names[authorized(signer.PublicKey())])
		}
		if got := strings.Join(offered, " "); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestAKeyThatCannotBeUsedIsExplained(t *testing.T) {
	h := newHome(t)
	key := h.write("key", newKey(t).pem)
	for want, target := range map[string]Target{
		"there is no SSH key":       {},
		"read the SSH key":          {KeyPath: h.path("missing")},
		"is not a private key":      {KeyPath: h.write("public", authorized(newKey(t).PublicKey()))},
		"needs a passphrase":        {KeyPath: h.write("locked", lockedKey(t).pem)},
		"correct ssh_cert_path":     {KeyPath: key, CertPath: h.path("missing")},
		"is not an SSH certificate": {KeyPath: key, CertPath: h.path("public")},
	} {
		_, _, err := newKeyring(Options{}).signersFor(&route{Target: target, home: h.dir})
		wantError(t, err, want)
	}
}

func TestAPassphraseIsAskedForOncePerRun(t *testing.T) {
	path := newHome(t).write("locked", lockedKey(t).pem)
	// With the old format, a wrong passphrase is sometimes reported as a damaged key. Both errors name the key.
	for typed, want := range map[string]string{"right": "", "wrong": "the key " + path} {
		asked := 0
		k := newKeyring(Options{Passphrase: func(string) ([]byte, error) { asked++; return []byte(typed), nil }})
		for range 2 {
			_, _, err := k.signersFor(&route{Target: Target{KeyPath: path}})
			wantError(t, err, want)
		}
		if asked != 1 {
			t.Errorf("asked %d times for the %s passphrase", asked, typed)
		}
	}
}

func TestNoPassphraseIsAskedForIfTheAgentMayDo(t *testing.T) {
	h, locked := newHome(t), lockedKey(t)
	h.write("id_ecdsa", locked.pem)
	h.write("named", strings.Replace(locked.pem, "\n", "\nComment: a copy\n", 1))
	h.write("named.pub", authorized(locked.PublicKey()))
	o := Options{Passphrase: func(key string) ([]byte, error) {
		t.Errorf("asked for %s", key)
		return nil, nil
	}}
	for _, target := range []Target{{}, {KeyPath: h.path("named")}} {
		r := &route{Target: target, home: h.dir, login: sshconfig.Login{Agent: "agent"}}
		signers, _, err := keyringWithAgentKeys(t, o, locked).signersFor(r)
		if err != nil || len(signers) != 1 {
			t.Errorf("%q: got %d keys, %v", target.KeyPath, len(signers), err)
		}
	}
}

func TestACertificateNextToTheKeyLogsIn(t *testing.T) {
	h, s := newHome(t), newSSHD(t)
	s.accepted = newKey(t).certify(t, s.user.PublicKey(), ssh.UserCert, "admin")
	target := s.start(t)
	target.Key, target.KeyPath = "", h.write("key", s.user.pem)
	wantError(t, h.connect(Options{}, target), "refused the login with the key "+target.KeyPath)
	h.write("key-cert.pub", authorized(s.accepted))
	check(t, h.connect(Options{}, target))
}

func TestPrintingATargetHidesItsKey(t *testing.T) {
	if got := fmt.Sprint(Target{Address: "2001:db8::1", User: "u", Key: "hunter2"}); got != "u@[2001:db8::1]:22" {
		t.Errorf("got %q", got)
	}
}
