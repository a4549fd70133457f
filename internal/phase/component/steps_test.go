package component

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

// standInEngine replaces a container as [docker.Engine.Replace] does, and records each call.
type standInEngine struct{ phasetest.Calls }

func (e *standInEngine) CopyOut(context.Context, string, string, string) error {
	return e.Record("copy")
}
func (e *standInEngine) Try(context.Context, []docker.File) error         { return e.Record("try") }
func (e *standInEngine) Commit(context.Context, []docker.File) error      { return e.Record("commit") }
func (e *standInEngine) Revert(context.Context, []docker.File) error      { return e.Record("revert") }
func (e *standInEngine) Signal(_ context.Context, _, signal string) error { return e.Record(signal) }

func (e *standInEngine) Own(_ context.Context, owner string, _ []string) (string, error) {
	return "0:0", e.Record("own " + owner)
}

func (e *standInEngine) Replace(ctx context.Context, r docker.Replacement) error {
	err := errors.Join(r.Prepare(ctx), r.Gate(ctx))
	switch {
	case err == nil:
		return nil
	case r.OneWay:
		return errors.Join(err, docker.ErrNoWayBack)
	}
	return errors.Join(err, r.Undo(ctx))
}

func (e *standInEngine) pass(_ context.Context, g gate) error {
	if g.checkCertificates {
		return e.Record("gate")
	}
	return e.Record("old gate")
}

func TestAFailedReplacementPutsEverythingBack(t *testing.T) {
	owner := services.Component{Spec: docker.Spec{User: "5:5"}, Owns: []string{"/data"}}
	for name, c := range map[string]struct {
		step              Deploy
		fails, calls, err string
	}{
		"it works":        {Deploy{Replaces: true}, "", "try, gate, commit", ""},
		"no files":        {Deploy{Replaces: true}, "try", "try", "try failed"},
		"was not serving": {Deploy{Replaces: true}, "gate", "try, gate, revert", "gate failed"},
		"was serving":     {Deploy{Serving: true}, "gate", "try, gate, revert, old gate", "gate failed"},
		"another owner":   {Deploy{Component: owner}, "gate", "try, own 5:5, gate, own 0:0, revert", "gate failed"},
		"no rollback":     {Deploy{OneWay: true, Serving: true}, "gate", "try, gate", "snapshot-restore --name last"},
	} {
		t.Run(name, func(t *testing.T) {
			engine := &standInEngine{phasetest.Calls{Fails: c.fails}}
			phasetest.WantError(t, c.step.deploy(t.Context(), engine, "last", engine.pass), c.err)
			engine.Want(t, c.calls)
		})
	}
}

func TestAFailedReloadLoadsTheOldFilesAgain(t *testing.T) {
	for _, c := range []struct{ signal, fails, calls string }{
		{"HUP", "", "try, HUP, gate, commit"},
		{"HUP", "gate", "try, HUP, gate, revert, HUP"},
		{"", "gate", "try, gate, revert"},
	} {
		engine := &standInEngine{phasetest.Calls{Fails: c.fails}}
		step := Reload{Component: services.Component{Reload: c.signal}}
		phasetest.WantError(t, step.reload(t.Context(), engine, engine.pass), c.fails)
		engine.Want(t, c.calls)
	}
}

func TestContainersAreRemovedInOrderUntilOneFails(t *testing.T) {
	step := RemoveContainers{Host: "h1", Names: []string{"first", "second"}}
	host := phasetest.NewDocker(t, "")
	if err := step.Run(t.Context(), host.Env, nil); err != nil || !host.Got("first-previous", "first", "second") {
		t.Errorf("not all were removed, with what an interrupted run left: %v", err)
	}
	host = phasetest.NewDocker(t, "first")
	if err := step.Run(t.Context(), host.Env, nil); err == nil || host.Got("second") {
		t.Errorf("the step continued after a failure: %v", err)
	}
}

func TestAComponentMustServeItsNewCertificate(t *testing.T) {
	healthy := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer healthy.Close()
	stale := httptest.NewTLSServer(http.NotFoundHandler())
	defer stale.Close()
	env := phasetest.NewDocker(t, "").Env
	env.PKI = phasetest.NewCluster(t, "ecw", "").State.PKI
	g := gate{host: "h1", component: services.Component{
		Probe:  services.Probe{URL: healthy.URL},
		Leaves: []services.Leaf{{Address: stale.Listener.Addr().String()}},
	}}
	g.component.Leaves[0].ID = slices.Min(slices.Collect(maps.Keys(env.PKI.Leaves)))
	phasetest.WantError(t, g.probe(t.Context(), env), "")
	g.checkCertificates = true
	phasetest.WantError(t, g.probe(t.Context(), env), "serves the certificate")
}

func TestAProbeCommandMustPrintWhatIsExpected(t *testing.T) {
	env := phasetest.NewDocker(t, "").Env
	for expect, want := range map[string]string{"": "", "ready": "the health check of c failed"} {
		c := services.Component{Spec: docker.Spec{Name: "c"}}
		c.Probe = services.Probe{Command: []string{"check"}, Expect: expect}
		phasetest.WantError(t, gate{host: "h1", component: c}.probe(t.Context(), env), want)
	}
}

func TestAnOlderContainerMayRestartButNotWithoutEnd(t *testing.T) {
	const limit = 5
	for _, c := range []struct {
		name     string
		restarts int
		want     string
	}{
		{services.Etcd, limit, ""},
		{services.Etcd, limit + 1, "keeps exiting"},
		// A standby controller manager passes its probe, and exits only once it leads.
		{services.ControllerManager, 3, "keeps exiting"},
	} {
		g := gate{component: services.Component{Spec: docker.Spec{Name: c.name}}}
		phasetest.WantError(t, g.judge(docker.Status{Restarts: c.restarts}, limit), c.want)
	}
}
