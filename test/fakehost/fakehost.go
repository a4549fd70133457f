// Package fakehost is a stand-in for a host's Docker, for unit tests of steps. It keeps a list of containers,
// and records scripts without running them.
package fakehost

import (
	"context"
	"encoding/json"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/hosts"
)

// A Host is one stand-in.
type Host struct {
	*hosts.Host
	// Images has the size of each image, by its full name. No image was pulled, and no registry has it.
	Images map[string]int64
	// Answer, if set, gives the output of each script. For any other command, script is the program's name.
	Answer func(script string, args []string) (string, error)

	mu         sync.Mutex
	containers map[string]docker.Container
	calls      []string
	results    []result // of the commands, by id
}

// New starts a Docker API on the loopback that has these containers.
func New(t *testing.T, containers ...docker.Container) *Host {
	t.Helper()
	h := &Host{containers: map[string]docker.Container{}}
	for _, c := range containers {
		h.containers[c.Name] = c
	}
	server := httptest.NewServer(http.HandlerFunc(h.serve))
	t.Cleanup(server.Close)
	engine, err := docker.Connect(t.Context(), func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
	})
	if err != nil {
		t.Fatal(err)
	}
	h.Host = &hosts.Host{Docker: engine}
	return h
}

// Containers lists the containers by name. A running container has a plus sign after its name.
func (h *Host) Containers() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	names := slices.Sorted(maps.Keys(h.containers))
	for i, name := range names {
		if h.containers[name].Running {
			names[i] += "+"
		}
	}
	return strings.Join(names, " ")
}

// Calls lists the changes so far, such as "stop etcd", and each script as "script" with its arguments.
func (h *Host) Calls() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.calls)
}

func stateOf(c docker.Container) string {
	if c.Running {
		return "running"
	}
	return "exited"
}

func (h *Host) serve(w http.ResponseWriter, r *http.Request) {
	h.mu.Lock()
	defer h.mu.Unlock()
	w.Header().Set("Api-Version", "1.47")
	w.Header().Set("Content-Type", "application/json")
	_, rest, isContainer := strings.Cut(r.URL.Path, "/containers/")
	name, verb, _ := strings.Cut(rest, "/")
	c, exists := h.containers[name]
	switch {
	case verb == "exec":
		h.createCommand(w, r)
	case strings.Contains(r.URL.Path, "/exec/"):
		h.serveCommand(w, r)
	case strings.Contains(r.URL.Path, "/images/"):
		h.serveImages(w, r)
	case strings.Contains(r.URL.Path, "/distribution/"):
		w.WriteHeader(http.StatusNotFound)
	case !isContainer:
		reply(w, struct{}{})
	case name == "json":
		h.list(w)
	case !exists:
		w.WriteHeader(http.StatusNotFound)
		reply(w, map[string]string{"message": "no such container"})
	case verb == "json":
		reply(w, struct {
			Name   string
			State  map[string]string
			Config docker.Container
		}{"/" + name, map[string]string{"Status": stateOf(c)}, c})
	default:
		h.change(c, verb, r.URL.Query().Get("name"))
		reply(w, struct{}{})
	}
}

func (h *Host) list(w http.ResponseWriter) {
	type entry struct {
		docker.Container
		Names []string
		State string
	}
	var all []entry
	for name, c := range h.containers {
		all = append(all, entry{c, []string{"/" + name}, stateOf(c)})
	}
	reply(w, all)
}

func (h *Host) serveImages(w http.ResponseWriter, r *http.Request) {
	type image struct {
		RepoTags []string
		Size     int64
	}
	_, name, _ := strings.Cut(r.URL.Path, "/images/")
	if name == "json" {
		reply(w, []image{{RepoTags: slices.Collect(maps.Keys(h.Images))}})
		return
	}
	reply(w, image{Size: h.Images[strings.TrimSuffix(name, "/json")]})
}

func (h *Host) change(c docker.Container, verb, newName string) {
	delete(h.containers, c.Name)
	if verb == "" {
		h.calls = append(h.calls, "remove "+c.Name)
		return
	}
	h.calls = append(h.calls, verb+" "+c.Name)
	switch verb {
	case "start", "stop":
		c.Running = verb == "start"
	case "rename":
		c.Name = newName
	}
	h.containers[c.Name] = c
}

func reply[T any](w http.ResponseWriter, value T) {
	if err := json.NewEncoder(w).Encode(value); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}
