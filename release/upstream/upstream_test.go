package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

func TestANewerPatchIsOfTheSameMinorAndVariant(t *testing.T) {
	for _, c := range []struct{ current, others, want string }{
		{"v1.34.9", "v1.34.10 v1.34.2 v1.35.0 v1.34.11-rc.0 v1.34.12-fat latest sha256-1.sig", "v1.34.10"},
		{"3.4.3-alpine", "3.4-alpine 3.4.4 3.4.5-alpine 3.4.6-alpine3.23", "3.4.5-alpine"},
		{"v1.9.1-k0s.1", "v1.9.1-k0s.0 v1.9.1-k0s.2", "v1.9.1-k0s.2"},
		{"v1.9.1-k0s.1", "v1.9.2-k0s.0 v1.9.1-k0s.2", "v1.9.2-k0s.0"},
		{"3.10", "3.10.1 3.9", "3.10.1"},
		{"v3.7.3", "3.7.4 v3.7.4-arm64", "v3.7.3"},
	} {
		if got, err := newestPatch(c.current, strings.Fields(c.others+" "+c.current)); got != c.want || err != nil {
			t.Errorf("%s: got %s and %v, want %s", c.current, got, err, c.want)
		}
	}
}

func TestEveryTagOfTheTableIsAVersion(t *testing.T) {
	for _, image := range tableImages() {
		if _, tag, _ := strings.Cut(image, ":"); parseTag(tag).series == "" {
			t.Error(image)
		}
	}
}

func TestPatchesAgainstARegistry(t *testing.T) {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	repository := strings.TrimPrefix(server.URL, "http://") + "/etcd:"
	for _, version := range []string{"v3.5.1", "v3.5.2", "v3.6.0"} {
		tag, err := name.NewTag(repository + version)
		if err := errors.Join(err, remote.Write(tag, empty.Image)); err != nil {
			t.Fatal(err)
		}
	}
	for tag, want := range map[string]string{"v3.5.1": "has the newer patch v3.5.2", "v3.5.2": "All 1 images", "v3.6.1": "no such tag"} {
		var said strings.Builder
		err := checkPatches(t.Context(), &said, []string{repository + tag})
		if err != nil {
			said.WriteString(err.Error())
		}
		if !strings.Contains(said.String(), want) || (err == nil) != (tag == "v3.5.2") {
			t.Errorf("%s: %s", tag, &said)
		}
	}
}

func TestOnlyAVulnerabilityWithAPatchFailsTheCheck(t *testing.T) {
	standIn := func(_ context.Context, release string) ([]byte, error) {
		const start = `{"config": {}} {"osv": {"id": "GO-1", "affected": [{"package": {"name": "k8s.io/kubernetes"}, "ranges": [{"events": [{"introduced": "0"}`
		switch release {
		case "k8s.io/kubernetes@v1.30.1", "k8s.io/kubernetes@v1.29.9":
			return []byte(start + `, {"fixed": "1.30.2"}]}]}]}}`), nil
		case "k8s.io/kubernetes@v1.30.2":
			return []byte(start + `]}]}]}}`), nil
		case "k8s.io/kubernetes@v1.30.10":
			return []byte(start + `, {"fixed": "1.30.2"}, {"introduced": "1.31.0-alpha.1"}, {"fixed": "1.31.1"}]}]}]}}`), nil
		}
		return nil, errors.New("no route")
	}
	check := func(images ...string) (string, error) {
		var said strings.Builder
		err := checkVulnerabilities(t.Context(), &said, images, standIn)
		return said.String(), err
	}
	if _, err := check("r.example/kubelet:v1.30.1"); err == nil || !strings.Contains(err.Error(), "GO-1, fixed in 1.30.2") {
		t.Error(err)
	}
	said, err := check("r.example/kubelet:v1.30.2", "r.example/haproxy:3.4.3-alpine")
	if err != nil || !strings.Contains(said, "GO-1 has no fix") || !strings.Contains(said, "not cover:\n  r.example/haproxy") {
		t.Error(said, err)
	}
	if said, err := check("r.example/kubelet:v1.30.10"); err != nil || strings.Contains(said, "GO-1") {
		t.Error("between two ranges:", said, err)
	}
	if said, err := check("r.example/kubelet:v1.29.9"); err != nil || !strings.Contains(said, "fixed only in 1.30.2") {
		t.Error("in an older minor:", said, err)
	}
	if _, err := check("r.example/rclone:1.75.2"); err == nil || !strings.Contains(err.Error(), "rclone@v1.75.2: no route") {
		t.Error(err)
	}
}

func TestOnlyAReachableVulnerabilityWithAFixFailsTheCode(t *testing.T) {
	const (
		advisory = `{"osv": {"id": "GO-1", "summary": "a leak"}}`
		imported = `{"finding": {"osv": "GO-1", "fixed_version": "v1.0.1", "trace": [{"module": "a", "version": "v1.0.0"}]}}`
		unfixed  = `{"finding": {"osv": "GO-1", "trace": [{"module": "a", "version": "v1.0.0", "function": "F"}]}}`
		fixed    = `{"finding": {"osv": "GO-1", "fixed_version": "v1.0.1", "trace": [{"module": "a", "version": "v1.0.0", "function": "F"}]}}`
	)
	for _, c := range []struct{ findings, prints, fails string }{
		{imported, "", "<nil>"},
		{unfixed, "a@v1.0.0: GO-1 has no fix: a leak\n", "<nil>"},
		{imported + fixed, "", "a@v1.0.0: GO-1, fixed in v1.0.1: a leak"},
	} {
		var out strings.Builder
		err := checkCode(t.Context(), &out, func(context.Context, string) ([]byte, error) { return []byte(advisory + c.findings), nil })
		if out.String() != c.prints || !strings.HasSuffix(fmt.Sprint(err), c.fails) {
			t.Errorf("%s: printed %q, and returned %v", c.findings, out.String(), err)
		}
	}
}
