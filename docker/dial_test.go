//go:build linux

package docker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/pkg/stdcopy"
)

// engineThatRuns is a Docker in which every command is run. If status is not zero, no command can be created.
func engineThatRuns(t *testing.T, status int, run func(stdin io.Reader, stdout, stderr io.Writer)) *Engine {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		switch path := r.URL.Path; {
		case strings.HasSuffix(path, "/exec") && status != 0:
			http.Error(w, "no", status)
		case strings.HasSuffix(path, "/start"):
			conn, input, err := http.NewResponseController(w).Hijack()
			if err != nil {
				return
			}
			defer conn.Close()
			fmt.Fprint(conn, "HTTP/1.1 101 UPGRADED\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n")
			run(input, stdcopy.NewStdWriter(conn, stdcopy.Stdout), stdcopy.NewStdWriter(conn, stdcopy.Stderr))
		case strings.HasSuffix(path, "/json"):
			fmt.Fprint(w, "[]")
		default:
			fmt.Fprint(w, `{"Id": "1"}`)
		}
	}))
	t.Cleanup(server.Close)
	e, err := Connect(t.Context(), func(context.Context) (net.Conn, error) {
		return net.Dial("tcp", server.Listener.Addr().String())
	})
	check(t, err)
	return e
}

func TestAConnectionThroughTheHelperOutlivesItsContext(t *testing.T) {
	e := engineThatRuns(t, 0, func(stdin io.Reader, stdout, stderr io.Writer) {
		fmt.Fprintln(stderr, "a.invalid (192.0.2.1:80) open")
		fmt.Fprintln(stdout, "connected")
		_, _ = io.CopyN(stdout, stdin, 4)
	})
	ctx, cancel := context.WithCancel(t.Context())
	conn, err := e.Dial(ctx, "a.invalid:80")
	cancel()
	check(t, err)
	defer conn.Close()
	fmt.Fprint(conn, "echo")
	got, err := io.ReadAll(conn)
	check(t, err)
	same(t, string(got), "echo")
}

func TestAFailedConnectionThroughTheHelperSaysWhy(t *testing.T) {
	e := engineThatRuns(t, 0, func(_ io.Reader, _, stderr io.Writer) {
		fmt.Fprint(stderr, "nc: Connection refused\nsent 0, rcvd 0\n")
	})
	_, err := e.Dial(t.Context(), "a.invalid:80")
	same(t, fmt.Sprint(err), "connect to a.invalid:80: nc: Connection refused")
	_, err = e.Dial(t.Context(), "-l:80")
	wantError(t, err, "is not HOST:PORT")

	for _, status := range []int{http.StatusNotFound, http.StatusConflict} {
		if _, err := engineThatRuns(t, status, nil).Dial(t.Context(), "a.invalid:80"); !errors.Is(err, ErrNoHelper) {
			t.Errorf("after %d: %v", status, err)
		}
	}

	silent := engineThatRuns(t, 0, func(stdin io.Reader, _, _ io.Writer) { _, _ = io.Copy(io.Discard, stdin) })
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := silent.Dial(ctx, "a.invalid:80"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("from a silent port: %v", err)
	}
}
