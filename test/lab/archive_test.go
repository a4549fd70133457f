//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/empty"

	"github.com/slipway-k8s/slipway/internal/images"
)

func saved(t *testing.T, architecture string, names ...string) string {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "images.tar"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	w := images.NewWriter(file)
	for _, name := range names {
		if err := w.Add(name, architecture, empty.Image); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return file.Name()
}

func TestAnArchivesImagesReplaceThoseOfTheSameRepository(t *testing.T) {
	a, err := openArchive(saved(t, "amd64", "registry.example/kube-apiserver:v1.34.9", "registry.example/coreos/etcd:v3.6.1",
		"busybox:1.0", "busybox:1.37.0-musl", "registry.example/calico/node:v3.28.0"))
	if err != nil || a.minor() != "1.34" {
		t.Fatal(a.minor(), err)
	}
	named := map[string]string{"etcd": "own", "flannel": "own"}
	err = a.forMinor("1.34").name(named, a.version)
	const want = "map[calico_node:registry.lab/calico/node:v3.28.0 etcd:registry.lab/coreos/etcd:v3.6.1 flannel:own " +
		"helper:registry.lab/library/busybox:1.37.0-musl]"
	if err != nil || fmt.Sprint(named) != want {
		t.Error(named, err)
	}
	if other := a.forMinor("1.30"); len(other.builds) > 0 {
		t.Error("the archive serves another minor")
	}
}

func TestAnArchiveThatTheLabCannotUseIsRefused(t *testing.T) {
	for path, want := range map[string]string{
		"images.tar":                           "whole path",
		filepath.Join(t.TempDir(), "none.tar"): "no such file",
		saved(t, "arm64", "busybox:1"):         "for amd64",
	} {
		if _, err := openArchive(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestAHostRebootsAfterItsArchiveIsGone(t *testing.T) {
	t.Setenv("LAB_IMAGES", filepath.Join(t.TempDir(), "deleted.tar"))
	for command, needsIt := range map[string]bool{"up": true, "_reboot": false, "_boot": false} {
		// With no host's number, each command stops before it changes anything.
		err := dispatch(t.Context(), []string{command})
		if err == nil || strings.Contains(err.Error(), "deleted.tar") != needsIt {
			t.Errorf("%s: %v", command, err)
		}
	}
}
