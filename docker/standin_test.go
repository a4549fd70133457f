//go:build linux

package docker

import (
	"archive/tar"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/pkg/stdcopy"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("want an error with %q, got: %v", want, err)
	}
}

func same(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

type standInContainer struct {
	image   string
	labels  map[string]string
	running bool
	broken  bool // it cannot be started
	restart container.RestartPolicyMode
}

type standInCommand struct {
	argv     []string
	stdin    bool
	exitCode int
}

// A standIn is a Docker whose containers are only records. It runs the helper's scripts with /bin/sh, with the ledger
// and the kept copies in a temporary folder.
type standIn struct {
	*Engine
	t   *testing.T
	dir string

	mu         sync.Mutex
	containers map[string]*standInContainer
	commands   []*standInCommand
	pulls      map[string]string // what pulling each image prints; other images do not exist
	tags       []string
	exitCode   int // of any container
	changes    int // requests that have changed a container
	cutAfter   int // if positive, the connection is lost after that many changes
}

func newStandIn(t *testing.T) *standIn {
	s := &standIn{t: t, dir: t.TempDir(), containers: map[string]*standInContainer{}, pulls: map[string]string{}}
	s.write("bin/fsync", "#!/bin/sh\n")
	mux := http.NewServeMux()
	locked := func(pattern string, handle http.HandlerFunc) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			s.mu.Lock()
			defer s.mu.Unlock()
			handle(w, r)
		})
	}
	for pattern, answer := range map[string]string{
		"/_ping": "", "GET /{v}/info": "{}", "GET /{v}/containers/json": "[]", "GET /{v}/images/json": "[]",
	} {
		locked(pattern, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Api-Version", likelyVersion)
			fmt.Fprint(w, answer)
		})
	}
	locked("POST /{v}/containers/create", s.serveCreate)
	locked("DELETE /{v}/containers/{name}", s.serveContainer)
	locked("/{v}/containers/{name}/{verb}", s.serveContainer)
	locked("PUT /{v}/containers/{name}/archive", s.serveArchive)
	locked("POST /{v}/containers/{name}/exec", s.serveExec)
	locked("GET /{v}/exec/{id}/json", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"ExitCode": %d}`, s.command(r).exitCode)
	})
	mux.HandleFunc("POST /{v}/exec/{id}/start", s.serveCommand)
	locked("/", s.serveImage)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	var err error
	s.Engine, err = Connect(t.Context(), func(context.Context) (net.Conn, error) {
		return net.Dial("tcp", server.Listener.Addr().String())
	})
	check(t, err)
	return s
}

func (s *standIn) path(name string) string { return filepath.Join(s.dir, name) }

func (s *standIn) write(name, content string) {
	err := errors.Join(os.MkdirAll(filepath.Dir(s.path(name)), 0o700),
		os.WriteFile(s.path(name), []byte(content), 0o700))
	if err != nil {
		s.t.Error(err)
	}
}

// files lists the files in the folder etc as NAME=CONTENT.
func (s *standIn) files() string {
	entries, err := os.ReadDir(s.path("etc"))
	check(s.t, err)
	var list []string
	for _, entry := range entries {
		content, err := os.ReadFile(s.path("etc/" + entry.Name()))
		check(s.t, err)
		list = append(list, entry.Name()+"="+string(content))
	}
	return strings.Join(list, " ")
}

// with changes the stand-in while no request is being served.
func (s *standIn) with(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *standIn) add(name, image string) {
	s.with(func() {
		s.containers[name] = &standInContainer{image: image, running: true, restart: container.RestartPolicyAlways}
	})
}

// state lists each container's name, image, whether it runs, and its restart policy.
func (s *standIn) state() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var list []string
	for _, name := range slices.Sorted(maps.Keys(s.containers)) {
		c := s.containers[name]
		list = append(list, fmt.Sprintf("%s %s %s %s", name, c.image, c.status(), c.restart))
	}
	return strings.Join(list, "; ")
}

func (c *standInContainer) status() string {
	if c.running {
		return "running"
	}
	return "exited"
}

func (s *standIn) decode(r *http.Request, into any) {
	if err := json.NewDecoder(r.Body).Decode(into); err != nil {
		s.t.Error(err)
	}
}

// isCut counts a change, or fails the request if the connection is lost.
func (s *standIn) isCut(w http.ResponseWriter, r *http.Request) bool {
	if s.cutAfter > 0 && s.changes >= s.cutAfter {
		http.Error(w, "connection lost", http.StatusInternalServerError)
		return true
	}
	if r.Method != http.MethodGet {
		s.changes++
	}
	return false
}

func (s *standIn) serveCreate(w http.ResponseWriter, r *http.Request) {
	name := r.URL.Query().Get("name")
	if s.isCut(w, r) {
		return
	}
	if s.containers[name] != nil {
		http.Error(w, "the name is in use", http.StatusConflict)
		return
	}
	var asked container.CreateRequest
	s.decode(r, &asked)
	restart := asked.HostConfig.RestartPolicy.Name
	s.containers[name] = &standInContainer{image: asked.Image, labels: asked.Labels, restart: restart}
	fmt.Fprint(w, "{}")
}

func (s *standIn) serveContainer(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	c := s.containers[name]
	if s.isCut(w, r) {
		return
	}
	if c == nil {
		http.Error(w, "no such container", http.StatusNotFound)
		return
	}
	switch verb := r.PathValue("verb"); verb {
	case "":
		delete(s.containers, name)
	case "start", "restart", "stop":
		c.running = verb != "stop" && !c.broken
		if c.broken {
			http.Error(w, "unable to mod keyring permissions", http.StatusInternalServerError)
		}
	case "rename":
		s.containers[r.URL.Query().Get("name")] = c
		delete(s.containers, name)
	case "update":
		var asked container.UpdateConfig
		s.decode(r, &asked)
		c.restart = asked.RestartPolicy.Name
		fmt.Fprint(w, "{}")
	case "wait":
		fmt.Fprintf(w, `{"StatusCode": %d}`, s.exitCode)
	case "logs":
		fmt.Fprintf(stdcopy.NewStdWriter(w, stdcopy.Stderr), "log of %s\n", name)
	case "json":
		config, err := json.Marshal(container.Config{Image: c.image, Labels: c.labels})
		if err != nil {
			s.t.Error(err)
		}
		fmt.Fprintf(w, `{"Name": "/%s", "State": {"Status": %q}, "Config": %s}`, name, c.status(), config)
	default:
		s.t.Errorf("unexpected %s %s", r.Method, r.URL)
	}
}

func (s *standIn) serveImage(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	_, rest, _ := strings.Cut(r.URL.Path[1:], "/")
	_, name, _ := strings.Cut(strings.TrimSuffix(rest, "/json"), "/")
	switch {
	case rest == "images/load":
		archive, _ := io.ReadAll(r.Body) // the test's archive is the answer that it wants
		fmt.Fprintf(w, "%s", archive)
	case query.Has("fromSrc"):
		s.tags = append(s.tags, "+"+query.Get("repo"))
	case s.pulls[query.Get("fromImage")] != "":
		fmt.Fprint(w, s.pulls[query.Get("fromImage")])
	case strings.HasSuffix(rest, "/tag"):
		s.tags = append(s.tags, "+"+query.Get("repo")+":"+query.Get("tag"))
	case r.Method == http.MethodDelete:
		s.tags = append(s.tags, "-"+name)
		fmt.Fprint(w, "[]")
	case s.pulls[strings.TrimSuffix(name, ":1")] != "":
		fmt.Fprint(w, `{"Size": 7, "RepoDigests": ["a"]}`)
	default:
		http.Error(w, "no such image", http.StatusNotFound)
	}
}

func (s *standIn) serveArchive(_ http.ResponseWriter, r *http.Request) {
	archive := tar.NewReader(r.Body)
	for header, err := archive.Next(); err == nil; header, err = archive.Next() {
		content, err := io.ReadAll(archive)
		if err != nil {
			s.t.Error(err)
		}
		s.write(filepath.Join(r.PathValue("name"), r.URL.Query().Get("path"), header.Name), string(content))
	}
}

func (s *standIn) serveExec(w http.ResponseWriter, r *http.Request) {
	var asked container.ExecOptions
	s.decode(r, &asked)
	if r.PathValue("name") != HelperName || !strings.HasPrefix(asked.Cmd[2], onHost) {
		http.Error(w, "only the helper's scripts run here", http.StatusNotFound)
		return
	}
	// The wrapper that enters a host's namespace is left out.
	argv := append([]string{"-euc", asked.Cmd[4], "sh"}, asked.Cmd[5:]...)
	for i, arg := range argv {
		if arg == Ledger || arg == KeptDir {
			argv[i] = s.path(arg)
		}
	}
	fmt.Fprintf(w, `{"Id": "%d"}`, len(s.commands))
	s.commands = append(s.commands, &standInCommand{argv: argv, stdin: asked.AttachStdin})
}

func (s *standIn) command(r *http.Request) *standInCommand {
	id, _ := strconv.Atoi(r.PathValue("id")) // serveExec made it
	return s.commands[id]
}

func (s *standIn) serveCommand(w http.ResponseWriter, r *http.Request) {
	var command *standInCommand
	s.with(func() { command = s.command(r) })
	s.decode(r, new(container.ExecStartOptions))
	_, _ = io.Copy(io.Discard, r.Body)
	conn, input, err := http.NewResponseController(w).Hijack()
	if err != nil {
		s.t.Error(err)
		return
	}
	defer conn.Close()
	fmt.Fprint(conn, "HTTP/1.1 101 UPGRADED\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n")
	shell := exec.Command("/bin/sh", command.argv...)
	shell.Dir = s.dir
	shell.Env = []string{"PATH=" + s.path("bin") + ":" + os.Getenv("PATH"), "HELPER=" + s.path(HelperName), "LC_ALL=C"}
	shell.Stdout, shell.Stderr = stdcopy.NewStdWriter(conn, stdcopy.Stdout), stdcopy.NewStdWriter(conn, stdcopy.Stderr)
	if command.stdin {
		shell.Stdin = input.Reader
	}
	if err := shell.Run(); err != nil {
		s.with(func() { command.exitCode = shell.ProcessState.ExitCode() })
	}
}
