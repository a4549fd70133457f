package image

import (
	"errors"
	"io"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/images"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

func TestAHostPullsAnImageOnceAndOnlyIfItLacksIt(t *testing.T) {
	in := phasetest.NewCluster(t, "ecw w", "")
	in.Host("h2").Images.Add("r.example/a:1")
	pulls := NewPulls(in)
	for i, c := range []struct {
		host   string
		pulled bool
	}{{"h1", true}, {"h1", false}, {"h2", false}} {
		if got := pulls.Need(c.host, "r.example/a:1"); (got != nil) != c.pulled {
			t.Errorf("request %d: %v", i+1, got)
		}
	}
}

func TestALoginGoesOnlyToItsOwnRegistry(t *testing.T) {
	c := phasetest.Config(t, "ecw", "private_registries: [{url: r.example, user: me, password: secret}]")
	for reference, want := range map[string]string{"r.example/a:1": "secret", "other.example/a:1": ""} {
		if got := Resolve(c, reference).Password; got != want {
			t.Errorf("%s gets the password %q", reference, got)
		}
	}
}

func TestOnlySlipwaysOwnRegistryCAsAreRemoved(t *testing.T) {
	in := phasetest.NewCluster(t, "ecw w", "")
	ours := docker.CAPath("r.example")
	in.Host("h1").Facts.Exists[ours] = true
	in.Host("h2").Facts.Exists[path.Dir(ours)+"/theirs.crt"] = true
	var b plan.Builder
	if err := UpdateRegistryCAs(&b, in); err != nil || phasetest.Steps(b.Plan) != "h1 update the registries' CAs" {
		t.Fatalf("got %q, %v", phasetest.Steps(b.Plan), err)
	}
	if got := b.Stages[0].Steps[0].(TrustRegistries).Unused; !slices.Equal(got, []string{ours}) {
		t.Error(got)
	}
}

// onHosts is a control plane that needs no further image.
type onHosts struct{ phase.ControlPlane }

func (onHosts) Images() []string { return nil }

func TestOnlyImagesThatAreKnownToBeUnusedAreUnpinned(t *testing.T) {
	in := phasetest.NewCluster(t, "ecw", "")
	in.ControlPlane, in.Actual.Archive = onHosts{}, new(images.Archive)
	in.Host("h1").Pinned = []string{docker.FullName(pause(in.Desired)), "r.example/old:1"}
	for manifestsRead, want := range map[bool]string{true: "h1 unpin r.example/old:1", false: ""} {
		var b plan.Builder
		in.Actual.Sources.Own = manifestsRead
		if err := UnpinUnused(&b, in); err != nil || phasetest.Steps(b.Plan) != want {
			t.Errorf("got %q and %v, want %q", phasetest.Steps(b.Plan), err, want)
		}
	}
}

func TestAnImageIsPinnedOnlyAfterItsImport(t *testing.T) {
	const pin = PinnedLabel + "=pinned"
	digest := "r.example/a@sha256:" + strings.Repeat("0", 64)
	for reference, want := range map[string][]string{
		"r.example/a:1": {"images/create", "ctr images import", "label r.example/a:1 " + pin},
		digest:          {"/tag", "ctr images import", "ctr images tag", "ctr images rm", digest + " " + pin},
	} {
		step, host := Import{Host: "h1", Image: docker.Image{Reference: reference}}, phasetest.NewDocker(t, "")
		if err := step.Run(t.Context(), host.Env, phasetest.NoReport); err != nil || !host.Got(want...) {
			t.Errorf("%s: want the requests %q: %v", reference, want, err)
		}
		host = phasetest.NewDocker(t, "ctr images import")
		if err := step.Run(t.Context(), host.Env, phasetest.NoReport); err == nil || host.Got(pin) {
			t.Errorf("%s is pinned after a failed import: %v", reference, err)
		}
	}
}

func TestDockerLoadsNoDigestFromAnArchive(t *testing.T) {
	step := Pull{Host: "h1", Image: docker.Image{Reference: "a@sha256:0"}, Archived: true}
	phasetest.WantError(t, step.Run(t.Context(), phasetest.NewDocker(t, "").Env, nil), "remove the digest")
}

func TestAPipeReportsTheSideThatFailed(t *testing.T) {
	broken := errors.New("broken")
	write := func(to io.Writer) error { _, err := io.WriteString(to, "image"); return err }
	read := func(from io.Reader) error { _, err := io.ReadAll(from); return err }
	phasetest.WantError(t, Pipe(write, read), "")
	phasetest.WantError(t, Pipe(func(io.Writer) error { return broken }, read), "broken")
	err := Pipe(write, func(io.Reader) error { return broken })
	if !errors.Is(err, broken) || errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("when the reader fails: %v", err)
	}
}

func TestTheHintDependsOnWhyAPullFailed(t *testing.T) {
	phasetest.WantError(t, withHint(nil), "")
	phasetest.WantError(t, withHint(docker.ErrNoImage), "correct kubernetes_version")
	phasetest.WantError(t, withHint(errors.New("timeout")), "the host can reach")
}
