package rotation

import (
	"context"
	"encoding/base64"
	"fmt"
	"path"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

// standInAPI has one running pod, and one namespace that is behind for a number of reads.
type standInAPI struct {
	phasetest.Calls
	behindFor int
}

func (a *standInAPI) SetAuthenticationCAs(context.Context, string, string) error {
	return a.Record("set")
}

func (a *standInAPI) WithOtherRootCA(context.Context, string) ([]string, error) {
	if a.behindFor == 0 {
		return nil, nil
	}
	a.behindFor--
	return []string{"shop"}, nil
}

func (a *standInAPI) Consumers(context.Context, string) ([]kube.Consumer, error) {
	return []kube.Consumer{{Name: "shop/web", UID: "running"}}, nil
}

func TestPublishingWaitsForEveryNamespace(t *testing.T) {
	const forEver = -1
	keys := phasetest.NewCluster(t, "ecw", "").State.PKI
	synctest.Test(t, func(t *testing.T) {
		for _, c := range []struct {
			behindFor int
			ownRoot   bool
			want      string
		}{{3, false, ""}, {forEver, false, "not up to date in shop"}, {forEver, true, ""}} {
			api := &standInAPI{behindFor: c.behindFor}
			phasetest.WantError(t, PublishCAs{OwnRoot: c.ownRoot}.publish(t.Context(), api, keys), c.want)
			api.Want(t, "set")
		}
	})
}

// printed is a host on which every script prints the same.
type printed string

func (p printed) Script(context.Context, string, ...string) (string, error) { return string(p), nil }

func TestOnlyARunningPodWithAnOldKeyIsWaitedFor(t *testing.T) {
	token := func(key string) string {
		return base64.RawURLEncoding.EncodeToString([]byte(`{"kid": "`+key+`"}`)) + ".claims.signature"
	}
	const stale = "has not refreshed shop/web"
	for _, c := range []struct {
		step                     AwaitMounts
		uid, file, content, want string
	}{
		{AwaitMounts{KeyID: "new"}, "running", "token", token("new"), ""},
		{AwaitMounts{KeyID: "new"}, "running", "token", token("old"), stale},
		{AwaitMounts{KeyID: "new"}, "ended", "token", token("old"), ""},
		{AwaitMounts{CA: "new\nCA\n"}, "running", "ca.crt", "old\nCA\nnew\nCA\n", ""},
		{AwaitMounts{CA: "new\nCA\n"}, "running", "ca.crt", "old\nCA\n", stale},
	} {
		dir := t.TempDir()
		mounted := path.Join("pods", c.uid, "volumes/kubernetes.io~projected/kube-api-access-x", c.file)
		phasetest.WriteFiles(t, dir, map[string]string{mounted: c.content})
		out, err := docker.Shell(phasetest.LocalShell).Script(t.Context(), readMountsScript, dir, c.file)
		if err != nil || strings.Contains(out, "signature") {
			t.Fatalf("the script failed, or printed a whole token: %q, %v", out, err)
		}
		synctest.Test(t, func(t *testing.T) {
			err := c.step.wait(t.Context(), printed(out), new(standInAPI), phasetest.NoReport)
			phasetest.WantError(t, err, c.want)
		})
	}
}

func TestARotationChangesNothingButKeys(t *testing.T) {
	before := phasetest.NewCluster(t, "ecw w", "kubernetes_version: 1.33.1")
	before.State.Established, before.Actual.State = true, before.State
	const differs = "run `slipway up` first"
	for _, c := range []struct{ roles, version, want string }{
		{"ecw w", "1.33.1", ""},
		{"ecw", "1.33.1", differs},
		{"ecw cw", "1.33.1", differs},
		{"ecw w", "1.33.2", differs},
	} {
		in := phasetest.Input(t, phasetest.Config(t, c.roles, "kubernetes_version: "+c.version), before.Actual)
		phasetest.WantError(t, Check(in), c.want)
	}
	delete(before.Actual.Hosts, "h2")
	in := phasetest.Input(t, before.Config, before.Actual)
	in.Options.Rotate.CA = true
	phasetest.WantError(t, Check(in), "needs every host")
	in.Actual.State.Rehearsal = true
	phasetest.WantError(t, Check(in), "rehearsal")
}

func TestAPodsStartIsComparedOnItsHostsClock(t *testing.T) {
	since := time.Now()
	var in phase.Input
	in.Actual.Hosts = map[string]*actual.Host{"ahead": {Info: docker.Info{ClockAhead: 20 * time.Second}}}
	in.Actual.API = &actual.API{Consumers: actual.Consumers{Pods: []kube.Consumer{
		{Name: "old", Node: "ahead", Started: since.Add(10 * time.Second)},
		{Name: "new", Node: "exact", Started: since.Add(10 * time.Second)},
	}}}
	if got := podsBefore(in, since, func(kube.Consumer) bool { return true }); fmt.Sprint(got) != "[pod old]" {
		t.Error(got)
	}
}
