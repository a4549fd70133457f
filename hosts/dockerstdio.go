package hosts

import (
	"bufio"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
)

//go:embed scripts/docker-stdio.sh
var dockerStdioScript string

// runFromInput is a fixed line that every login shell reads alike. Its input is the socket's path, and then the script.
const runFromInput = `sh -c 'read -r SOCKET; export SOCKET; exec sh'`

// dockerStdio reaches Docker through `docker system dial-stdio`, on a host whose sshd does not open the socket.
type dockerStdio struct {
	sessions     *sessionPool
	user, socket string
	// failure says why the last connection did not reach Docker. Docker's client would hide that cause.
	failure atomic.Pointer[error]
}

func (d *dockerStdio) dial(ctx context.Context) (net.Conn, error) {
	limited, cancel := context.WithTimeout(ctx, channelTimeout)
	defer cancel()
	conn, err := d.start(limited)
	if err != nil && ctx.Err() == nil {
		d.failure.Store(&err)
	}
	return conn, err
}

func (d *dockerStdio) start(ctx context.Context) (net.Conn, error) {
	session, err := d.sessions.open(ctx)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = session.Close() })()
	conn, err := startOn(session, runFromInput, d.socket+"\n"+dockerStdioScript)
	if err != nil {
		_ = session.Close()
		return nil, d.noShell(err.Error())
	}
	word, other := readWord(conn.output)
	if word == "ready" {
		conn.explain = d.clientFailed
		return conn, nil
	}
	if word == "" {
		other += conn.ended()
	}
	_ = session.Close()
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return nil, d.notReady(word, other)
}

// readWord returns the script's word. If the output ends without it, other has what was printed instead.
// A login shell may print lines of its own before the word.
func readWord(output *bufio.Reader) (word, other string) {
	for {
		line, err := output.ReadString('\n')
		if _, word, found := strings.Cut(line, "slipway: "); found {
			return strings.TrimSpace(word), ""
		}
		other = fmt.Sprintf("%.300s", other+line)
		if err != nil {
			return "", other
		}
	}
}

func (d *dockerStdio) notReady(word, other string) error {
	switch word {
	case "denied":
		return fmt.Errorf("the user %s cannot open Docker's socket %s\n"+
			"run `slipway prepare`, or add the user to the docker group: sudo usermod -aG docker %[1]s",
			d.user, d.socket)
	case "stopped":
		return d.stopped()
	case "absent":
		return dockerDown{errors.New("the host has no Docker installed\nrun `slipway prepare` to install Docker")}
	case "no-client":
		// The socket may be one that a stopped Docker has left behind.
		return dockerDown{fmt.Errorf("sshd cannot open Docker's socket %s, and the host has no docker command\n"+
			"check that Docker runs; then install Docker's command-line client, "+
			"or allow TCP and stream-local forwarding in sshd_config", d.socket)}
	}
	return d.noShell(other)
}

func (d *dockerStdio) stopped() error {
	return dockerDown{fmt.Errorf("no Docker is running at %s\n"+
		"start Docker on the host (sudo systemctl start docker), or correct docker_socket", d.socket)}
}

func (d *dockerStdio) noShell(said string) error {
	return fmt.Errorf("sshd cannot open Docker's socket %s, and the user %s cannot run commands (%s)\n"+
		"check that Docker runs, and that the user is in the docker group; "+
		"if sshd_config forbids forwarding, give the user a shell", d.socket, d.user, joinLines(said))
}

// clientFailed explains what the docker command said when it could not connect to the socket.
func (d *dockerStdio) clientFailed(said string) error {
	err := fmt.Errorf("`docker system dial-stdio` failed for the user %s: %s\n"+
		"check that `docker version` works on the host for that user", d.user, joinLines(said))
	// A Docker that was killed leaves its socket behind.
	if strings.Contains(said, "connection refused") || strings.Contains(said, "daemon running") {
		err = d.stopped()
	}
	d.failure.Store(&err)
	return err
}

func joinLines(text string) string { return strings.Join(strings.Fields(text), " ") }

// A sessionConn is the input and the output of a command on a host.
type sessionConn struct {
	session *ssh.Session
	input   io.WriteCloser
	output  *bufio.Reader
	// ended waits for the command to end. It returns the command's complaint, if the command failed.
	ended    func() string
	explain  func(complaint string) error
	answered atomic.Bool
}

func startOn(session *ssh.Session, command, firstInput string) (*sessionConn, error) {
	var stderr strings.Builder
	session.Stderr = &stderr
	input, inputErr := session.StdinPipe()
	output, outputErr := session.StdoutPipe()
	if err := errors.Join(inputErr, outputErr, session.Start(command)); err != nil {
		return nil, err
	}
	// A command that has ended already reads nothing, and its output says why.
	if _, err := io.WriteString(input, firstInput); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	ended := sync.OnceValue(func() string {
		limit := time.AfterFunc(dialTimeout, func() { _ = session.Close() })
		defer limit.Stop()
		if _, failed := errors.AsType[*ssh.ExitError](session.Wait()); failed {
			return stderr.String()
		}
		return ""
	})
	return &sessionConn{session: session, input: input, output: bufio.NewReader(output), ended: ended}, nil
}

func (c *sessionConn) Read(p []byte) (int, error) {
	n, err := c.output.Read(p)
	if n > 0 {
		c.answered.Store(true)
	}
	return n, c.withCause(err)
}

func (c *sessionConn) Write(p []byte) (int, error) {
	n, err := c.input.Write(p)
	return n, c.withCause(err)
}

// withCause replaces the end of a connection that never answered with the command's complaint.
func (c *sessionConn) withCause(err error) error {
	if err == nil || c.answered.Load() {
		return err
	}
	if complaint := c.ended(); complaint != "" {
		return c.explain(complaint)
	}
	return err
}

// CloseWrite is how a command in a container is told that its input has ended.
func (c *sessionConn) CloseWrite() error { return c.input.Close() }

func (c *sessionConn) Close() error                   { return c.session.Close() }
func (*sessionConn) LocalAddr() net.Addr              { return &net.UnixAddr{Net: "unix"} }
func (*sessionConn) RemoteAddr() net.Addr             { return &net.UnixAddr{Net: "unix"} }
func (*sessionConn) SetDeadline(time.Time) error      { return os.ErrNoDeadline }
func (*sessionConn) SetReadDeadline(time.Time) error  { return os.ErrNoDeadline }
func (*sessionConn) SetWriteDeadline(time.Time) error { return os.ErrNoDeadline }
