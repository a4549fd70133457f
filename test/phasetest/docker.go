package phasetest

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/plan"
)

// Docker is a stand-in for a host's Docker. It has no containers, runs nothing, and records each request.
type Docker struct {
	// Env has this host as h1.
	Env *plan.Env

	fails    string
	mu       sync.Mutex
	requests []string
}

// NewDocker starts a stand-in. Unless fails is empty, each request or command that contains that text fails.
func NewDocker(t testing.TB, fails string) *Docker {
	t.Helper()
	d := &Docker{fails: fails}
	d.Env = &plan.Env{Hosts: map[string]*hosts.Host{"h1": Serve(t, d)}}
	return d
}

// Serve returns a host whose Docker socket leads to a handler.
func Serve(t testing.TB, handler http.Handler) *hosts.Host {
	t.Helper()
	// The path of t.TempDir can be too long for a socket.
	dir, err := os.MkdirTemp("", "engine")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket := filepath.Join(dir, "socket")
	listener, err := net.Listen("unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	server.Start()
	t.Cleanup(server.Close)
	t.Setenv("DOCKER_HOST", "")
	host, err := hosts.NewDialer(hosts.Options{}).Local(t.Context(), socket)
	if err != nil {
		t.Fatal(err)
	}
	return host
}

// record reports whether the request succeeds.
func (d *Docker) record(request string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.requests = append(d.requests, request)
	return d.fails == "" || !strings.Contains(request, d.fails)
}

// ServeHTTP answers Docker's API. The id of a command is its exit code.
func (d *Docker) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Api-Version", "1.45")
	last, name := path.Base(r.URL.Path), path.Base(path.Dir(r.URL.Path))
	isCommand := strings.Contains(r.URL.Path, "/exec/")
	switch {
	case last == "info":
		fmt.Fprintf(w, `{"SystemTime": %q}`, time.Now().Format(time.RFC3339Nano))
	case last == "exec":
		d.createCommand(w, r)
	case isCommand && last == "start":
		attach(w, r)
	case isCommand:
		fmt.Fprintf(w, `{"ExitCode": %s}`, name)
	case last == "json" && (name == "containers" || name == "images"):
		fmt.Fprint(w, "[]")
	case last == "json":
		http.NotFound(w, r)
	case !d.record(r.Method + " " + r.URL.Path):
		http.Error(w, "refused", http.StatusInternalServerError)
	case r.Method == http.MethodDelete:
		fmt.Fprint(w, "[]")
	}
}

func (d *Docker) createCommand(w http.ResponseWriter, r *http.Request) {
	var command struct{ Cmd []string }
	exitCode := 1
	if json.NewDecoder(r.Body).Decode(&command) == nil && d.record(strings.Join(command.Cmd, " ")) {
		exitCode = 0
	}
	fmt.Fprintf(w, `{"Id": "%d"}`, exitCode)
}

// attach gives a command no output, and reads its input to the end. A failure here fails the client's request.
func attach(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer conn.Close()
	fmt.Fprint(conn, "HTTP/1.1 101 UPGRADED\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n")
	_ = conn.(*net.UnixConn).CloseWrite()
	_, _ = io.Copy(io.Discard, conn)
}

// Got reports whether requests contained these texts, in this order.
func (d *Docker) Got(texts ...string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, request := range d.requests {
		if len(texts) > 0 && strings.Contains(request, texts[0]) {
			texts = texts[1:]
		}
	}
	return len(texts) == 0
}
