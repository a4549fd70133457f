//go:build unix

package hosts

import (
	"bufio"
	"cmp"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/binary"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sirupsen/logrus"
	"golang.org/x/crypto/ssh"

	"github.com/slipway-k8s/slipway/internal/sshconfig"
)

// socket is only a name: the stand-in sshd connects it to the stand-in Docker.
const socket = "/stand-in/docker.sock"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantError fails unless err contains want. An empty want means no error.
func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if want == "" && err != nil {
		t.Fatalf("want no error, got: %v", err)
	}
	if want != "" && (err == nil || !strings.Contains(err.Error(), want)) {
		t.Fatalf("want an error with %q, got: %v", want, err)
	}
}

// A home is an empty home folder on a workstation with no agent, and no system-wide SSH configuration.
type home struct {
	t   *testing.T
	dir string
}

func newHome(t *testing.T) home {
	h := home{t, t.TempDir()}
	t.Setenv("HOME", h.dir)
	t.Setenv("SSH_AUTH_SOCK", "")
	return h
}

func (h home) path(name string) string { return filepath.Join(h.dir, ".ssh", name) }

func (h home) write(name, content string) string {
	h.t.Helper()
	check(h.t, os.MkdirAll(filepath.Dir(h.path(name)), 0o700))
	check(h.t, os.WriteFile(h.path(name), []byte(content), 0o600))
	return h.path(name)
}

// configure writes ~/.ssh/config, which takes the real ssh to read.
func (h home) configure(text string) {
	if sshconfig.ThisWorkstation().Program == "" {
		h.t.Skip("ssh is not installed")
	}
	h.write("config", text+"\nHost *\nGlobalKnownHostsFile ~/.ssh/global\n")
}

func (h home) dialer(o Options) *Dialer {
	if o.Log == nil {
		o.Log = &logrus.Logger{Out: io.Discard, Level: logrus.PanicLevel}
	}
	d := NewDialer(o)
	w := sshconfig.Workstation{Home: h.dir}
	// Starting ssh takes longer than the rest of a test.
	if _, err := os.Stat(h.path("config")); err == nil {
		w.Program = sshconfig.ThisWorkstation().Program
	}
	d.config = sshconfig.NewReader(w)
	h.t.Cleanup(d.Close)
	return d
}

// connect is one run that connects to one host.
func (h home) connect(o Options, target Target) error {
	_, err := h.dialer(o).Connect(h.t.Context(), target, socket)
	return err
}

type testKey struct {
	ssh.Signer
	pem string
}

func newKey(t *testing.T) testKey {
	_, private, err := ed25519.GenerateKey(rand.Reader)
	check(t, err)
	signer, err := ssh.NewSignerFromKey(private)
	check(t, err)
	block, err := ssh.MarshalPrivateKey(private, "")
	check(t, err)
	return testKey{signer, string(pem.EncodeToMemory(block))}
}

func authorized(key ssh.PublicKey) string { return string(ssh.MarshalAuthorizedKey(key)) }

func (ca testKey) certify(t *testing.T, key ssh.PublicKey, kind uint32, name string) *ssh.Certificate {
	c := &ssh.Certificate{Key: key, CertType: kind, ValidPrincipals: []string{name}, ValidBefore: ssh.CertTimeInfinity}
	check(t, c.SignCert(rand.Reader, ca))
	return c
}

// An sshd is a stand-in SSH server on loopback. It runs no command, and forwards only to other stand-ins.
type sshd struct {
	hostKeys []ssh.Signer
	user     testKey
	accepted ssh.PublicKey     // the user's key, unless a test sets a certificate
	routes   map[string]string // the stand-in's address for each address or socket that may be asked for
	refusal  ssh.RejectionReason
	cause    string // of a refusal
	config   ssh.Config
	// A command prints greeting. Then it fails with the complaint, if there is one, or else leads to stdioDocker.
	greeting, complaint, stdioDocker string
	maxSessions                      int32
	client                           atomic.Value // the address of the last client
	drops                            atomic.Int32
	logins                           atomic.Int32
	port                             string
}

func newSSHD(t *testing.T) *sshd {
	s := &sshd{hostKeys: []ssh.Signer{newKey(t)}, user: newKey(t), refusal: ssh.ConnectionFailed, maxSessions: 10}
	s.accepted, s.routes = s.user.PublicKey(), map[string]string{socket: startDocker(t, "")}
	return s
}

func (s *sshd) address() string { return "127.0.0.1:" + s.port }

// start returns the target that logs in to the server.
func (s *sshd) start(t *testing.T) Target {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	s.port = strings.TrimPrefix(listener.Addr().String(), "127.0.0.1:")
	authenticate := func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if !sameKey(key, s.accepted) {
			return nil, errors.New("unknown key")
		}
		return &ssh.Permissions{}, nil
	}
	config := &ssh.ServerConfig{Config: s.config, PublicKeyCallback: authenticate}
	for _, key := range s.hostKeys {
		config.AddHostKey(key)
	}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go s.serve(conn, config)
		}
	}()
	return Target{Address: "127.0.0.1", Port: s.port, User: "admin", Key: s.user.pem}
}

func (s *sshd) serve(conn net.Conn, config *ssh.ServerConfig) {
	defer conn.Close()
	if s.drops.Add(-1) >= 0 {
		_, _ = conn.Read(make([]byte, 256)) // the client's version
		return
	}
	_, channels, requests, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	s.logins.Add(1)
	s.client.Store(conn.RemoteAddr().String())
	var sessions atomic.Int32
	go ssh.DiscardRequests(requests)
	for channel := range channels {
		switch {
		case channel.ChannelType() != "session":
			go s.forward(channel)
		case sessions.Load() >= s.maxSessions:
			_ = channel.Reject(ssh.ConnectionFailed, "open failed")
		default:
			sessions.Add(1)
			go func() { s.pretendToRun(channel); sessions.Add(-1) }()
		}
	}
}

func (s *sshd) pretendToRun(asked ssh.NewChannel) {
	channel, requests, err := asked.Accept()
	if err != nil {
		return
	}
	defer channel.Close()
	request := <-requests
	if request == nil {
		return
	}
	_ = request.Reply(true, nil)
	input := bufio.NewReader(channel)
	if _, err := input.Discard(len(socket + "\n" + dockerStdioScript)); err != nil {
		return
	}
	fmt.Fprint(channel, s.greeting)
	if s.stdioDocker == "" {
		fmt.Fprint(channel.Stderr(), s.complaint)
		_, _ = channel.SendRequest("exit-status", false, binary.BigEndian.AppendUint32(nil, 1))
		return
	}
	conn, err := net.Dial("tcp", s.stdioDocker)
	if err != nil {
		return
	}
	defer conn.Close()
	go func() {
		_, _ = io.Copy(conn, input)
		_ = conn.(*net.TCPConn).CloseWrite()
	}()
	_, _ = io.Copy(channel, conn)
}

func (s *sshd) forward(asked ssh.NewChannel) {
	var to struct {
		Name string
		Rest []byte `ssh:"rest"`
	}
	if ssh.Unmarshal(asked.ExtraData(), &to) != nil || s.routes[to.Name] == "" {
		_ = asked.Reject(s.refusal, cmp.Or(s.cause, "no route"))
		return
	}
	conn, err := net.Dial("tcp", s.routes[to.Name])
	if err != nil {
		_ = asked.Reject(ssh.ConnectionFailed, err.Error())
		return
	}
	defer conn.Close()
	channel, requests, err := asked.Accept()
	if err != nil {
		return
	}
	defer channel.Close()
	go ssh.DiscardRequests(requests)
	go func() {
		_, _ = io.Copy(conn, channel)
		_ = conn.(*net.TCPConn).CloseWrite()
	}()
	_, _ = io.Copy(channel, conn)
}

// standInDocker has no containers. Every command prints output, and ends when its input does.
func standInDocker(output string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		switch path := r.URL.Path; {
		case strings.HasSuffix(path, "/start"):
			conn, input, err := http.NewResponseController(w).Hijack()
			if err != nil {
				return
			}
			defer conn.Close()
			header := binary.BigEndian.AppendUint32([]byte{1, 0, 0, 0}, uint32(len(output)))
			fmt.Fprintf(conn, "HTTP/1.1 101 UPGRADED\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n%s%s", header,
				output)
			if !strings.HasSuffix(output, scriptEnd) {
				_, _ = io.Copy(io.Discard, input)
			}
		case strings.HasSuffix(path, "/json"):
			fmt.Fprint(w, "[]")
		default:
			fmt.Fprint(w, `{"Id": "1", "ServerVersion": "28.0.0"}`)
		}
	}
}

// scriptEnd is what the helper prints after a script that has succeeded.
const scriptEnd = "\x00succeeded"

func startDocker(t *testing.T, output string) string {
	server := httptest.NewServer(standInDocker(output))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}
