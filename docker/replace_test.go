package docker

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"
)

// standInEngine has a running container named etcd. It fails the request whose path ends as given, and notes each one that changes something.
func standInEngine(t *testing.T, failing string) (*Engine, *[]string) {
	started, requests := map[string]string{"etcd": "2026-01-01T00:00:00Z"}, new([]string)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, rest, _ := strings.Cut(r.URL.Path, "/containers/")
		name, verb, _ := strings.Cut(rest, "/")
		if to := r.URL.Query().Get("name"); verb == "rename" {
			*requests = append(*requests, "rename "+name)
			started[to] = started[name]
			delete(started, name)
			return
		}
		switch {
		case failing != "" && rest == failing && started["etcd-previous"] != "":
			http.Error(w, "refused", http.StatusInternalServerError)
		case name == "create":
			started["etcd"] = "0001-01-01T00:00:00Z"
			fmt.Fprint(w, "{}")
		case verb == "start":
			started[name] = "2026-01-02T00:00:00Z"
		case verb == "json" && started[name] == "":
			http.Error(w, "none", http.StatusNotFound)
		case verb == "json":
			fmt.Fprintf(w, `{"Name": "/%s", "State": {"StartedAt": %q}, "Config": {}}`, name, started[name])
		case name == "json" || strings.HasSuffix(r.URL.Path, "/images/json"):
			fmt.Fprint(w, "[]")
		default:
			fmt.Fprint(w, "{}")
		}
	}))
	t.Cleanup(server.Close)
	e, err := Connect(t.Context(), func(context.Context) (net.Conn, error) { return net.Dial("tcp", server.Listener.Addr().String()) })
	if err != nil {
		t.Fatal(err)
	}
	return e, requests
}

func TestOneWayOnlyOnceTheNewContainerHasStarted(t *testing.T) {
	for failing, wantBack := range map[string]bool{"create": true, "etcd/start": true, "": false} {
		e, requests := standInEngine(t, failing)
		err := e.Replace(t.Context(), Replacement{
			Spec: Spec{Name: "etcd", Command: []string{"/etcd"}}, OneWay: true, Gate: func(context.Context) error { return errors.New("unhealthy") },
		})
		if back := slices.Contains(*requests, "rename etcd-previous"); err == nil || back != wantBack || errors.Is(err, ErrNoWayBack) == wantBack {
			t.Errorf("when %q fails: %v, after %v", failing, err, *requests)
		}
	}
}

func TestTheFingerprintCoversAllThatDockerGets(t *testing.T) {
	plain := Spec{Name: "a", Command: []string{"/a"}}
	for field := range reflect.TypeFor[Spec]().Fields() {
		// The name is what a container is found by, and FirstStart is meant to change nothing.
		if field.Name == "Name" || field.Name == "FirstStart" {
			continue
		}
		changed := plain
		switch value := reflect.ValueOf(&changed).Elem().FieldByIndex(field.Index); value.Kind() {
		case reflect.Bool:
			value.SetBool(true)
		case reflect.String:
			value.SetString("b")
		case reflect.Slice:
			value.Set(reflect.ValueOf([]string{"b"}))
		default:
			value.Set(reflect.ValueOf(map[string]string{"b": "c"}))
		}
		if changed.Differences(plain.AsCreated()) == nil {
			t.Errorf("a change to %s replaces no container", field.Name)
		}
	}
	// What every container gets is in no fingerprint. To change it, give it a field in Spec.
	_, host := new(Engine).translate(plain, "")
	if want := (container.HostConfig{NetworkMode: "host", UsernsMode: "host", SecurityOpt: []string{"label=disable"}}); !reflect.DeepEqual(*host, want) {
		t.Errorf("got %+v", *host)
	}
}

// The stand-ins for the two programs note how they are called.
func TestFilesAreFlushedOneByOneWhereBusyBoxCan(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the script is for Linux")
	}
	dir := t.TempDir()
	for name, content := range map[string]string{
		"fsync": "#!/bin/sh\necho fsync \"$@\"", "sync": "#!/bin/sh\necho every file system", "stage/0": "content",
	} {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o700)); err != nil {
			t.Fatal(err)
		}
	}
	owner := fmt.Sprint(os.Getuid(), ":", os.Getgid())
	script := exec.Command("sh", "-euc", ScriptCommand(putScript)[4], "sh", "/stage", dir+"/ledger", "", "", OriginalSuffix, dir+"/file", "600", owner)
	script.Env = []string{"PATH=" + dir + ":" + os.Getenv("PATH"), "HELPER=" + dir}
	out, err := script.CombinedOutput()
	if want := fmt.Sprintf("fsync %s/ledger\nfsync %[1]s/.file.slipway-new\nfsync %[1]s\n", dir); err != nil || string(out) != want {
		t.Errorf("got %v and:\n%s", err, out)
	}
}
