//go:build linux

package docker

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
)

func (s *standIn) tagged() (tags string) {
	s.with(func() { tags = strings.Join(s.tags, " ") })
	return tags
}

func TestPullAddsUpTheLayers(t *testing.T) {
	s := newStandIn(t)
	const layer = `{"id": %q, "status": "Downloading", "progressDetail": {"current": %d, "total": %d}}`
	s.with(func() { s.pulls["r.example/a"] = fmt.Sprintf(layer+layer+layer, "x", 1, 10, "y", 2, 20, "x", 10, 10) })
	var reports string
	check(t, s.Pull(t.Context(), Image{Reference: "r.example/a:1"}, func(done, total int64) {
		reports += fmt.Sprintf("%d/%d ", done, total)
	}))
	same(t, reports, "1/10 3/30 12/30 ")
}

func TestOnlyARegistrysRefusalIsErrNoImage(t *testing.T) {
	s := newStandIn(t)
	for answer, want := range map[string]bool{
		"":                                  true,
		`{"error": "manifest unknown"}`:     true,
		`{"error": "pull access denied"}`:   true,
		`{"error": "connection timed out"}`: false,
		`{"status": "cut o`:                 false,
	} {
		s.with(func() { s.pulls["r.example/a"] = answer })
		err := s.Pull(t.Context(), Image{Reference: "r.example/a:1", User: "u"}, nil)
		if err == nil || errors.Is(err, ErrNoImage) != want {
			t.Errorf("%s: got %v", answer, err)
		}
	}
}

func TestAnImageFromAMirrorGetsItsOwnName(t *testing.T) {
	s := newStandIn(t)
	image := Image{
		Reference: "r.example/a:1", Mirrors: []Image{{Reference: "m1.example/a:1"}, {Reference: "m2.example/a:1"}},
	}
	wantError(t, s.Lookup(t.Context(), image), ErrNoImage.Error())
	wantError(t, s.Pull(t.Context(), image, nil), "as m2.example/a:1")
	s.with(func() { s.pulls["m2.example/a"] = "{}" })
	check(t, s.Lookup(t.Context(), image))
	check(t, s.Pull(t.Context(), image, nil))
	same(t, s.tagged(), "+r.example/a:1")
	// A digest cannot be given another name, so no mirror is tried.
	image.Reference = "r.example/a@sha256:" + Sum("")
	wantError(t, s.Pull(t.Context(), image, nil), ErrNoImage.Error())
}

func TestAMissingLocalImageIsNotAnError(t *testing.T) {
	s := newStandIn(t)
	s.with(func() { s.pulls["a"] = "{}" })
	for name, want := range map[string]LocalImage{"a:1": {Size: 7, Pulled: true}, "b:1": {}} {
		if got, err := s.LocalImage(t.Context(), name); err != nil || got != want {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestATemporaryTagIsRemovedAfterAFailure(t *testing.T) {
	s := newStandIn(t)
	wantError(t, s.WithTag(t.Context(), "a:1", "r.example/b:1", func() error { return errors.New("failed") }), "failed")
	same(t, s.tagged(), "+r.example/b:1 -r.example/b:1")
}

func TestLoadFindsAnErrorAmongDockersMessages(t *testing.T) {
	s := newStandIn(t)
	check(t, s.Load(t.Context(), strings.NewReader(`{"status": "Loading"}`)))
	wantError(t, s.Load(t.Context(), strings.NewReader(`{"status": "Loading"} {"error": "disk full"}`)), "disk full")
}

func TestTrustRegistryLeavesOnlyTheCA(t *testing.T) {
	s := newStandIn(t)
	check(t, s.TrustRegistry(t.Context(), "r.example:5000", "the CA"))
	written, err := os.ReadFile(s.path("slipway-empty/certs/r.example:5000/slipway.crt"))
	check(t, err)
	same(t, string(written), "the CA")
	same(t, s.state(), "")
	if !strings.HasSuffix(s.tagged(), " -slipway-empty") {
		t.Errorf("the empty image is left: %s", s.tagged())
	}
}
