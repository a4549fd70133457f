//go:build unix

package hosts

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"
	"golang.org/x/crypto/ssh"
)

func TestANewHostKeyIsRecordedOnALineOfItsOwn(t *testing.T) {
	h, s := newHome(t), newSSHD(t)
	target := s.start(t)
	other := "other.example " + strings.TrimSpace(authorized(newKey(t).PublicKey()))
	path := h.write("known_hosts", other)
	check(t, h.connect(Options{}, target))
	check(t, h.connect(Options{Strict: true}, target))
	text, err := os.ReadFile(path)
	check(t, err)
	if want := other + "\n[127.0.0.1]:" + s.port + " " + authorized(s.hostKeys[0].PublicKey()); string(text) != want {
		t.Errorf("got %q, want %q", text, want)
	}
}

func TestAHostThatIsNotVerifiedGetsNoLogin(t *testing.T) {
	for name, c := range map[string]struct {
		known, config, want string
		strict              bool
	}{
		"changed key":         {known: "HOST OTHER", want: "has changed"},
		"revoked key":         {known: "@revoked * OWN", want: "is not accepted"},
		"damaged known_hosts": {known: "HOST ssh-ed25519 !", want: "correct or delete that line"},
		"strict option":       {strict: true, want: "is not known"},
		"strict ssh_config":   {config: "StrictHostKeyChecking yes", want: "is not known"},
		"lax ssh_config":      {known: "HOST OTHER", config: "StrictHostKeyChecking no", want: "even with Strict"},
		"changed under alias": {known: "alias OTHER", config: "HostKeyAlias alias", want: "-R 'alias'"},
	} {
		t.Run(name, func(t *testing.T) {
			h, s := newHome(t), newSSHD(t)
			target := s.start(t)
			known := strings.NewReplacer(
				"HOST", "[127.0.0.1]:"+s.port,
				"OTHER", authorized(newKey(t).PublicKey()),
				"OWN", authorized(s.hostKeys[0].PublicKey()),
			).Replace(c.known)
			path := h.write("known_hosts", known)
			if c.config != "" {
				h.configure(c.config)
			}
			wantError(t, h.connect(Options{Strict: c.strict}, target), c.want)
			if after, err := os.ReadFile(path); err != nil || string(after) != known || s.logins.Load() != 0 {
				t.Errorf("%d logins; known_hosts is now %q, %v", s.logins.Load(), after, err)
			}
		})
	}
}

func TestAKeyThatWasRecordedInThisRunMustNotChange(t *testing.T) {
	h, first, second := newHome(t), newSSHD(t), newSSHD(t)
	h.configure("HostKeyAlias shared")
	d := h.dialer(Options{})
	_, err := d.Connect(t.Context(), first.start(t), socket)
	check(t, err)
	_, err = d.Connect(t.Context(), second.start(t), socket)
	wantError(t, err, "has changed")
}

func TestAPinMatchesAnyKeyOfTheHostAndSkipsKnownHosts(t *testing.T) {
	h, s := newHome(t), newSSHD(t)
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	second, err := ssh.NewSignerFromKey(private)
	check(t, err)
	s.hostKeys = append(s.hostKeys, second)
	target, other := s.start(t), newKey(t).PublicKey()
	h.write("known_hosts", "[127.0.0.1]:"+s.port+" "+authorized(other))
	for pin, want := range map[string]string{
		authorized(second.PublicKey()):            "",
		ssh.FingerprintSHA256(second.PublicKey()): "",
		authorized(other):                         "not the pinned key",
		ssh.FingerprintSHA256(other):              "not the pinned key",
	} {
		target.HostKey = pin
		wantError(t, h.connect(Options{Strict: true}, target), want)
	}
}

func TestAPinIsCheckedEvenIfTheHostIsAlreadyConnected(t *testing.T) {
	d, target := newHome(t).dialer(Options{}), newSSHD(t).start(t)
	_, err := d.Connect(t.Context(), target, socket)
	check(t, err)
	target.HostKey = authorized(newKey(t).PublicKey())
	_, err = d.Connect(t.Context(), target, socket)
	wantError(t, err, "not the pinned key")
}

func TestAHostCertificateMustNameTheHost(t *testing.T) {
	for principal, want := range map[string]string{"127.0.0.1": "", "other.example": "host certificate"} {
		h, s, ca := newHome(t), newSSHD(t), newKey(t)
		signer, err := ssh.NewCertSigner(ca.certify(t, s.hostKeys[0].PublicKey(), ssh.HostCert, principal),
			s.hostKeys[0])
		check(t, err)
		s.hostKeys = append(s.hostKeys, signer)
		target := s.start(t)
		h.write("known_hosts", "@cert-authority [127.0.0.1]:"+s.port+" "+authorized(ca.PublicKey()))
		wantError(t, h.connect(Options{Strict: true}, target), want)
	}
}

func TestAHostWhoseKeyCannotBeRecordedIsConnectedToWithAWarning(t *testing.T) {
	for want, prepare := range map[string]func(*home){
		"UserKnownHostsFile is none": func(h *home) { h.configure("UserKnownHostsFile none") },
		// No user can write below a file, and root can write to a read-only folder.
		"not a directory": func(h *home) { h.dir = h.write("file", "") },
	} {
		h := newHome(t)
		prepare(&h)
		var said strings.Builder
		log := logrus.New()
		log.Out = &said
		check(t, h.connect(Options{Log: log}, newSSHD(t).start(t)))
		for _, part := range []string{"level=warning", "could not be recorded", want} {
			if !strings.Contains(said.String(), part) {
				t.Errorf("want %q in %q", part, said.String())
			}
		}
	}
	r := &route{}
	r.trust.UserFiles, r.trust.HomeUnset = []string{newHome(t).path("known_hosts")}, true
	wantError(t, record(r, "a", newKey(t).PublicKey()), "HOME is not set")
}

func TestAKeyIsRecordedUnderAHashIfSSHWouldDoSo(t *testing.T) {
	h, target := newHome(t), newSSHD(t).start(t)
	h.configure("HashKnownHosts yes")
	check(t, h.connect(Options{}, target))
	check(t, h.connect(Options{Strict: true}, target))
	found, err := exec.Command("ssh-keygen", "-f", h.path("known_hosts"), "-F", "[127.0.0.1]:"+target.Port).Output()
	if err != nil || !strings.Contains(string(found), "\n|1|") {
		t.Errorf("ssh-keygen finds %q, %v", found, err)
	}
}

func TestTheOptionsThatDecideWhetherAHostIsTrusted(t *testing.T) {
	h, s := newHome(t), newSSHD(t)
	target, own, other := s.start(t), authorized(s.hostKeys[0].PublicKey()), authorized(newKey(t).PublicKey())
	h.configure("")
	h.write("own", own)
	h.write("other", "# a comment\n"+other)
	for _, name := range []string{"own", "other"} {
		check(t, exec.Command("ssh-keygen", "-k", "-f", h.path(name+".krl"), h.path(name)).Run())
	}
	h.write("moved", "[localhost]:"+s.port+" "+own+"[127.0.0.1]:"+s.port+" "+other)
	const strict, byName = "StrictHostKeyChecking yes\n", "HostName localhost\nAddressFamily inet\n"
	const moved = strict + byName + "GlobalKnownHostsFile ~/.ssh/moved\n"
	for _, c := range []struct{ config, want string }{
		{strict + "KnownHostsCommand /bin/echo %H " + own, ""},
		{strict + "KnownHostsCommand /bin/sh -c true", "is not known"},
		{"KnownHostsCommand /bin/echo '%H' " + other, "KnownHostsCommand prints a different key"},
		{"KnownHostsCommand /bin/sh -c 'echo no list >&2; exit 1'", "no list"},
		{"RevokedHostKeys ~/.ssh/other", ""},
		{"RevokedHostKeys ~/.ssh/own", "is revoked by RevokedHostKeys"},
		{"RevokedHostKeys ~/.ssh/other.krl", ""},
		{"RevokedHostKeys ~/.ssh/own.krl", "is revoked by RevokedHostKeys"},
		{"RevokedHostKeys ~/.ssh/missing", "read RevokedHostKeys"},
		{strict + "NoHostAuthenticationForLocalhost yes", ""},
		{byName + "VerifyHostKeyDNS yes", "does not support the VerifyHostKeyDNS"},
		{"VerifyHostKeyDNS yes", ""}, // an IP address has no records
		{moved, ""},
		{moved + "CheckHostIP yes", "of 127.0.0.1:" + s.port + " has changed"},
	} {
		t.Run(c.config, func(t *testing.T) {
			h.configure(c.config + "\nUserKnownHostsFile none")
			wantError(t, h.connect(Options{}, target), c.want)
		})
	}
}
