package docker

import (
	"bufio"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/pkg/stdcopy"
)

//go:embed scripts/dial.sh
var dialScript string

const dialTimeout = 30 * time.Second

// ErrNoHelper means that the helper container is missing or stopped.
var ErrNoHelper = errors.New("the container " + HelperName + " is not running")

// Dial opens a TCP connection from the host, through a command in the helper, which shares the host's network.
func (e *Engine) Dial(ctx context.Context, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil || strings.HasPrefix(host, "-") {
		return nil, fmt.Errorf("%q is not HOST:PORT", address)
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	deadline, _ := ctx.Deadline()
	seconds := strconv.Itoa(int(time.Until(deadline).Seconds()) + 1)
	return e.relay(ctx, address, []string{"/bin/sh", "-c", dialScript, "sh", host, port, seconds})
}

// DialSocket connects to a Unix socket that only root may open. BusyBox cannot do that, and the host's docker
// command can.
func (e *Engine) DialSocket(ctx context.Context, path string) (net.Conn, error) {
	const script = needDockerCommand + `[ -S "$1" ] || { echo 'there is no such socket'; exit 1; }
echo connected
exec docker -H "unix://$1" system dial-stdio`
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	return e.relay(ctx, path, ScriptCommand(script, path))
}

// relay runs a command that prints the line "connected", and then copies its input and output to an address.
func (e *Engine) relay(ctx context.Context, address string, command []string) (net.Conn, error) {
	_, stream, err := e.attach(ctx, HelperName, command, true)
	if errdefs.IsNotFound(err) || errdefs.IsConflict(err) {
		return nil, ErrNoHelper
	} else if err != nil {
		return nil, err
	}
	output, writer := io.Pipe()
	var stderr strings.Builder
	go func() {
		_, err := stdcopy.StdCopy(writer, &stderr, stream.Reader)
		writer.CloseWithError(err)
	}()
	conn := &relayedConn{Conn: stream.Conn, pipe: output, output: bufio.NewReader(output)}
	keepOpen := context.AfterFunc(ctx, func() { _ = conn.Close() })
	greeting, err := conn.output.ReadString('\n')
	if !keepOpen() {
		return nil, fmt.Errorf("connect to %s: %w", address, ctx.Err())
	}
	if greeting == "connected\n" {
		return conn, nil
	}
	_ = conn.Close()
	// The error output is whole only once the output has ended.
	if errors.Is(err, io.EOF) {
		greeting, _, _ = strings.Cut(greeting+stderr.String(), "\n")
	} else if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", address, err)
	}
	return nil, fmt.Errorf("connect to %s: %s", address, strings.TrimSpace(greeting))
}

// A relayedConn writes to a command's input, and reads the command's output without Docker's framing.
type relayedConn struct {
	net.Conn
	pipe   *io.PipeReader
	output *bufio.Reader
}

func (c *relayedConn) Read(p []byte) (int, error) { return c.output.Read(p) }
func (c *relayedConn) Close() error               { return errors.Join(c.pipe.Close(), c.Conn.Close()) }
