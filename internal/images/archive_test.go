package images

import (
	"bytes"
	"errors"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/slipway-k8s/slipway/config"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestTwoArchitecturesGoThroughAnArchiveUnchanged(t *testing.T) {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	c, at, both := &config.Config{}, server.Listener.Addr().String(), []string{"amd64", "arm64"}
	original := Builds{}
	for _, architecture := range both {
		build := must(random.Image(1000, 2))
		described := must(build.ConfigFile())
		described.OS, described.Architecture = "linux", architecture
		original[architecture] = must(mutate.ConfigFile(build, described))
	}
	var saved bytes.Buffer
	w, path := NewWriter(&saved), filepath.Join(t.TempDir(), "images.tar")
	err := Push(t.Context(), c, at+"/a:1", original)
	for architecture, build := range must(Fetch(t.Context(), c, at+"/a:1", append(both, "s390x"))) {
		err = errors.Join(err, w.Add("a:1", architecture, build))
	}
	if err := errors.Join(
		err, w.AddFile("key", []byte("chart")), w.Close(), os.WriteFile(path, saved.Bytes(), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	a := must(Open(path))
	defer a.Close()
	if err := Push(t.Context(), c, at+"/b:1", a.Builds("docker.io/library/a:1")); err != nil ||
		a.Has("a:1", "s390x") || string(a.File("key")) != "chart" {
		t.Fatal(err, a.Names())
	}
	whole := "@" + must(remote.Head(must(name.ParseReference(at+"/a:1")))).Digest.String()
	if err := Copy(t.Context(), c, at+"/a"+whole, at+"/c"+whole); err != nil ||
		len(must(Fetch(t.Context(), c, at+"/c"+whole, both))) != 2 {
		t.Error("by its digest:", err)
	}
	copied := must(Fetch(t.Context(), c, at+"/b:1", both))
	for architecture, build := range original {
		if must(copied[architecture].Digest()) != must(build.Digest()) || validate.Image(copied[architecture]) != nil {
			t.Error(architecture, "has changed")
		}
	}
	if err := os.Truncate(path, int64(saved.Len()/2)); err != nil {
		t.Fatal(err)
	}
	if _, err := Open(path); err == nil {
		t.Error("half an archive was opened")
	}
}
