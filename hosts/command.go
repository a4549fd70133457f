package hosts

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"
)

// dialCommand starts a ProxyCommand, whose input and output are the connection.
// stderrOf waits for the command to end, and returns what it wrote to standard error.
func dialCommand(ctx context.Context, command string) (conn net.Conn, stderrOf func() string, err error) {
	cmd := proxyProcess(context.WithoutCancel(ctx), command) // the command lives as long as the connection
	ours, theirs := net.Pipe()
	var stderr strings.Builder
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = theirs, &stderr, time.Second
	stdin, err := cmd.StdinPipe()
	if err = errors.Join(err, cmd.Start()); err != nil {
		return nil, nil, fmt.Errorf("start the ProxyCommand: %w", err)
	}
	ended := make(chan struct{})
	go func() {
		_, _ = io.Copy(stdin, theirs)
		_ = cmd.Process.Kill() // the connection was closed
	}()
	go func() {
		_ = cmd.Wait() // the closed connection is the error
		_ = theirs.Close()
		close(ended)
	}()
	return ours, func() string { <-ended; return strings.TrimSpace(stderr.String()) }, nil
}
