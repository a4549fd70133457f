package docker

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// pipes is a listener in memory, which works with a test's own clock.
type pipes chan net.Conn

func (p pipes) Accept() (net.Conn, error) {
	if conn, open := <-p; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}
func (pipes) Close() error   { return nil }
func (pipes) Addr() net.Addr { return &net.UnixAddr{} }

func TestAConnectionByCommandMayBeSlowToStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		listener := make(pipes)
		server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			<-time.After(15 * time.Second)
			w.Header().Set("Api-Version", likelyVersion)
			if strings.HasSuffix(r.URL.Path, "/info") {
				fmt.Fprintf(w, `{"SystemTime": %q}`, time.Now().Format(time.RFC3339Nano))
			} else {
				fmt.Fprint(w, "[]")
			}
		})}
		go func() { _ = server.Serve(listener) }()
		defer server.Close()
		defer close(listener)
		dial := func(context.Context) (net.Conn, error) {
			near, far := net.Pipe()
			listener <- far
			return near, nil
		}
		if _, err := Connect(t.Context(), dial); !errors.Is(err, ErrSilent) {
			t.Errorf("over the socket: got %v", err)
		}
		if _, err := ConnectByCommand(t.Context(), dial); err != nil {
			t.Errorf("by a command: got %v", err)
		}
	})
}
