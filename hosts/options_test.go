//go:build unix

package hosts

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/slipway-k8s/slipway/internal/sshconfig"
)

// TestMain also lets the test program be a ProxyCommand that passes its socket back.
func TestMain(m *testing.M) {
	if len(os.Args) != 3 || os.Args[1] != "pass-socket" {
		os.Exit(m.Run())
	}
	if err := passSocket(os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func passSocket(address string) error {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	file, err := conn.(*net.TCPConn).File()
	if err != nil {
		return err
	}
	defer file.Close()
	return syscall.Sendmsg(1, []byte{0}, syscall.UnixRights(int(file.Fd())), nil, 0)
}

func TestAnOptionIsHonouredOrNamed(t *testing.T) {
	h, s := newHome(t), newSSHD(t)
	s.config.Ciphers = []string{ssh.CipherAES256GCM, ssh.CipherAES128CTR}
	target := s.start(t)
	target.Key = ""
	h.write("id_ed25519", s.user.pem)
	stranger := "IdentityFile " + h.write("stranger", newKey(t).pem) + "\n"
	const passing = "ProxyUseFdpass yes\nProxyCommand "
	const otherWays = "HostbasedAuthentication yes\nControlPath ~/%C"
	for _, c := range []struct{ config, want string }{
		{"AddressFamily inet6", "no suitable address"},
		{"BindAddress 192.0.2.1", "BindAddress 192.0.2.1: this machine has no such address"},
		{"BindInterface nothing0", "BindInterface nothing0"},
		{"HostKeyAlgorithms rsa-sha2-512", "shares no algorithm"},
		{"Ciphers aes128-ctr\nMACs hmac-sha2-512", ""},
		{"HostKeyAlgorithms rsa-sha2-512", "rule out the host's known key"}, // the case above has recorded it
		{"Ciphers aes256-ctr", "shares no algorithm"},
		{"Ciphers aes256-cbc", "Ciphers in the SSH configuration has no algorithm"},
		{"MACs umac-128@openssh.com", ""}, // GCM needs none
		{"Ciphers aes128-ctr\nMACs umac-128@openssh.com", "MACs in the SSH configuration has no algorithm"},
		{"KexAlgorithms diffie-hellman-group18-sha512", "KexAlgorithms in the SSH configuration has no algorithm"},
		{"PubkeyAcceptedKeyTypes rsa-sha2-512", "PubkeyAcceptedAlgorithms or RequiredRSASize"},
		{"PubkeyAuthentication no", "PubkeyAuthentication in the SSH configuration forbids"},
		{"PreferredAuthentications password", "PreferredAuthentications in the SSH configuration forbids"},
		{otherWays, ""},
		{stranger + otherWays, "not use HostbasedAuthentication or ControlPath"},
		{passing + os.Args[0] + " pass-socket %h:%p", ""},
		{passing + "true", "passed no socket"},
	} {
		t.Run(c.config, func(t *testing.T) {
			h.configure(c.config)
			err := h.connect(Options{}, target)
			wantError(t, err, c.want)
			if strings.HasPrefix(c.config, "Bind") && errors.Is(err, ErrUnreachable) {
				t.Error("a mistake on the workstation counts as a host that is down")
			}
		})
	}
}

func TestConnectTimeoutAndConnectionAttempts(t *testing.T) {
	r, err := resolveIn(newHome(t), "ConnectTimeout 40\nConnectionAttempts 2", Target{Address: "a", User: "u"})
	check(t, err)
	if r.reach.Timeout != 40*time.Second {
		t.Errorf("the timeout is %s", r.reach.Timeout)
	}
	s := newSSHD(t)
	s.start(t)
	// No connection is open within a nanosecond. The context ends the pause before the second attempt.
	r.reach.Timeout = time.Nanosecond
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
	defer cancel()
	_, err = dialDirect(ctx, r.reach, s.address())
	wantError(t, err, "timeout")
	if ctx.Err() == nil {
		t.Error("it did not wait for a second attempt")
	}
}

func TestBindAddressIsTheSourceOfTheConnection(t *testing.T) {
	if !isOwnAddress(net.IPv4(127, 0, 0, 2)) {
		t.Skip("this machine has only one loopback address")
	}
	h, s := newHome(t), newSSHD(t)
	h.configure("BindAddress 127.0.0.2")
	check(t, h.connect(Options{}, s.start(t)))
	if from := fmt.Sprint(s.client.Load()); !strings.HasPrefix(from, "127.0.0.2:") {
		t.Errorf("the connection came from %s", from)
	}
}

func TestIdentityAgentNamesTheAgent(t *testing.T) {
	h, s, keys := newHome(t), newSSHD(t), agent.NewKeyring()
	public, private, err := ed25519.GenerateKey(rand.Reader)
	check(t, err)
	check(t, keys.Add(agent.AddedKey{PrivateKey: private}))
	s.accepted, err = ssh.NewPublicKey(public)
	check(t, err)
	t.Chdir(h.dir) // the path of a socket must be short
	listener, err := net.Listen("unix", "agent")
	check(t, err)
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_ = agent.ServeAgent(keys, conn)
		}
	}()
	target := s.start(t)
	target.Key = ""
	h.configure("IdentityAgent agent")
	check(t, h.connect(Options{}, target))
	t.Setenv("SSH_AUTH_SOCK", "agent")
	h.configure("IdentityAgent none")
	wantError(t, h.connect(Options{}, target), "there is no SSH key")
}

func TestTheLimitsOnRSAAndOnCAs(t *testing.T) {
	private, err := rsa.GenerateKey(rand.Reader, 1024)
	check(t, err)
	short, err := ssh.NewSignerFromKey(private)
	check(t, err)
	certificate := newKey(t).certify(t, short.PublicKey(), ssh.UserCert, "a")
	certified, err := ssh.NewCertSigner(certificate, short)
	check(t, err)
	signers := []ssh.Signer{short, certified}

	only256 := sshconfig.Algorithms{UserKeys: []string{ssh.KeyAlgoRSASHA256, ssh.CertAlgoRSASHA256v01}}
	allowed, err := allowedSigners(signers, only256)
	check(t, err)
	for i := range signers {
		if got := fmt.Sprint(allowed[i].(ssh.MultiAlgorithmSigner).Algorithms()); got != "[rsa-sha2-256]" {
			t.Errorf("key %d signs with %s", i, got)
		}
	}
	r := &route{algorithms: sshconfig.Algorithms{RSABits: 2048}}
	_, _, err = offer(signers, "the keys", r.algorithms)
	wantError(t, err, "rules out the keys")
	wantError(t, checkPolicy(t.Context(), r, short.PublicKey()), "RequiredRSASize")
	r.algorithms = sshconfig.Algorithms{CASignatures: []string{ssh.KeyAlgoRSASHA512}}
	wantError(t, checkPolicy(t.Context(), r, certificate), "CASignatureAlgorithms does not allow")
}
