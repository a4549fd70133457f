package docker

import (
	"io"
	"net"
	"sync"
	"testing"

	"github.com/docker/docker/api/types"
)

// unguardedConn is like an SSH channel: Write reads what CloseWrite writes. The race detector sees if they overlap.
type unguardedConn struct {
	net.Conn
	inputClosed bool
}

func (c *unguardedConn) Close() error      { return nil }
func (c *unguardedConn) CloseWrite() error { c.inputClosed = true; return nil }

func (c *unguardedConn) Write(p []byte) (int, error) {
	if c.inputClosed {
		return 0, io.EOF
	}
	return len(p), nil
}

func TestASessionIsClosedDuringAHeartbeat(t *testing.T) {
	conn := new(unguardedConn)
	s := &Session{stream: types.HijackedResponse{Conn: conn}, ended: make(chan struct{})}
	close(s.ended)
	var both sync.WaitGroup
	both.Go(s.Beat)
	both.Go(func() { s.Close(t.Context()) })
	both.Wait()
	if !conn.inputClosed {
		t.Error("the input is still open")
	}
}
