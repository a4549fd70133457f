package airgap

import (
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/sirupsen/logrus"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/images"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
)

type unwatched struct{}

func (unwatched) Stage(string, int) {}

func (unwatched) Step(plan.Description) (plan.Report, func(error)) { return nil, func(error) {} }

// withImage starts a registry that has one image, for amd64 only.
func withImage(t *testing.T) (s *observe.Session, host, image string) {
	t.Helper()
	t.Setenv("HOME", t.TempDir())
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(server.Close)
	build, err := random.Image(16, 1)
	if err != nil {
		t.Fatal(err)
	}
	described, err := build.ConfigFile()
	if err != nil {
		t.Fatal(err)
	}
	described.OS, described.Architecture = "linux", "amd64"
	if build, err = mutate.ConfigFile(build, described); err != nil {
		t.Fatal(err)
	}
	logger := logrus.New()
	logger.SetOutput(io.Discard)
	s = &observe.Session{Config: &config.Config{}, Options: observe.Options{Log: logger, Watcher: unwatched{}}}
	host = server.Listener.Addr().String()
	image = host + "/team/app:1"
	if err := images.Push(t.Context(), s.Config, image, images.Builds{"amd64": build}); err != nil {
		t.Fatal(err)
	}
	return s, host, image
}

func TestAMissingArchitectureIsAnErrorOnlyIfItWasNamed(t *testing.T) {
	s, _, image := withImage(t)
	if err := Save(t.Context(), s, []string{image}, nil, io.Discard); err != nil {
		t.Error(err)
	}
	err := Save(t.Context(), s, []string{image}, []string{"amd64", "arm64"}, io.Discard)
	if !strings.Contains(fmt.Sprint(err), "no build for arm64") {
		t.Errorf("got %v", err)
	}
}

func TestAnArchiveCarriesImagesAndManifestsToARegistry(t *testing.T) {
	s, host, image := withImage(t)
	s.Actual.Sources.Downloads = map[string][]byte{"key": []byte("manifest")}
	file := filepath.Join(t.TempDir(), "images.tar")
	err := state.FillPrivate(file, func(to io.Writer) error { return Save(t.Context(), s, []string{image}, nil, to) })
	if err != nil {
		t.Fatal(err)
	}
	if s.Actual.Archive, err = images.Open(file); err != nil {
		t.Fatal(err)
	}
	defer s.Actual.Archive.Close()
	if got := string(s.Actual.Archive.File("key")); got != "manifest" {
		t.Errorf("the manifest is %q", got)
	}
	want := host + "/copy/team/app:1"
	pushed, err := NewTarget(s.Config, host+"/copy").Push(t.Context(), s, []string{image, host + "/pinned@sha256:0"},
		nil)
	if err != nil || !slices.Equal(pushed, []string{want}) {
		t.Fatalf("pushed %v, %v", pushed, err)
	}
	if builds, err := images.Fetch(t.Context(), s.Config, want, []string{"amd64"}); len(builds) != 1 {
		t.Errorf("the target has %v, %v", builds, err)
	}
}

func TestImagesDoNotComeFromTheRegistryThatTheyArePushedTo(t *testing.T) {
	c := &config.Config{PrivateRegistries: []config.Registry{{URL: "a.example/k8s", IsDefault: true}}}
	if NewTarget(c, "https://a.example/k8s/").Source.PrivateRegistries[0].IsDefault ||
		!c.PrivateRegistries[0].IsDefault {
		t.Error("the target is still the source's default, or cluster.yml has changed")
	}
	for _, image := range []string{"a.example/k8s/etcd:3", "registry.k8s.io/etcd:3"} {
		if got := NewTarget(c, "b.example").NameOf(image); got != "b.example/etcd:3" {
			t.Errorf("%s becomes %s", image, got)
		}
	}
}
