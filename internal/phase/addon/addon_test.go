package addon

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/helm"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/templates"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

// standInAPI shows a rollout as a function of the time since the wait began.
type standInAPI struct {
	began time.Time
	at    func(time.Duration) (waiting string, rolled int)
}

func (a standInAPI) Rollout(context.Context, templates.Ref) (string, kube.Readiness, error) {
	waiting, rolled := a.at(time.Since(a.began))
	var status corev1.ContainerStatus
	reason, message, _ := strings.Cut(waiting, ": ")
	status.State.Waiting = &corev1.ContainerStateWaiting{Reason: reason, Message: message}
	pod := corev1.Pod{Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{status}}}
	return waiting, kube.Readiness{Rolled: rolled, Pods: []corev1.Pod{pod}}, nil
}

func (standInAPI) CrashError(context.Context, *corev1.Pod) error { return errors.New("crashed") }

func (standInAPI) WithWarnings(_ context.Context, err error, _ []corev1.Pod) error { return err }

func TestHowLongARolloutIsWaitedFor(t *testing.T) {
	const never, missing = time.Hour, "ErrImagePull: not found"
	for name, c := range map[string]struct {
		waiting         string
		advances        bool
		readyAt, endsAt time.Duration
		err             string
	}{
		"stuck":                       {"pending", false, never, time.Minute, "timed out"},
		"slow but advancing":          {"pending", true, 5 * time.Minute, 5 * time.Minute, ""},
		"no such image":               {missing, false, never, imageGrace, missing},
		"only the old image is wrong": {missing, false, 10 * time.Second, 10 * time.Second, ""},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				api := standInAPI{time.Now(), func(passed time.Duration) (string, int) {
					switch {
					case passed >= c.readyAt:
						return "", 0
					case c.advances:
						return c.waiting, int(passed / (30 * time.Second))
					}
					return c.waiting, 0
				}}
				err := AwaitRollout{Timeout: time.Minute}.wait(t.Context(), api, phasetest.NoReport)
				phasetest.WantError(t, err, c.err)
				if took := time.Since(api.began); took < c.endsAt || took > c.endsAt+3*time.Second {
					t.Errorf("the wait took %s, want %s", took, c.endsAt)
				}
			})
		})
	}
}

func TestAChartIsDeployedOnlyIfItsReleaseIsNotUpToDate(t *testing.T) {
	in := phasetest.NewCluster(t, "ecw", "")
	dir := t.TempDir()
	phasetest.WriteFiles(t, dir, map[string]string{"Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0}"})
	chart, err := helm.Load(config.Chart{Name: "shop", Chart: dir}, nil)
	if err != nil {
		t.Fatal(err)
	}
	chart.Sum = "new"
	web := templates.Object{Ref: templates.Ref{Kind: "Deployment", Name: "web"}}
	for name, c := range map[string]struct {
		installed *helm.Installed
		action    string
	}{
		"missing":        {nil, "install"},
		"someone else's": {&helm.Installed{Deployed: true}, "upgrade"},
		"failed":         {&helm.Installed{Sum: "new"}, "upgrade"},
		"changed":        {&helm.Installed{Sum: "old", Deployed: true}, "upgrade"},
		"up to date":     {&helm.Installed{Sum: "new", Deployed: true, Objects: []templates.Object{web}}, ""},
		"not ready": {&helm.Installed{
			Sum: "new", Deployed: true, Objects: []templates.Object{web},
			Waiting: map[templates.Ref]string{web.Ref: "no pod"},
		}, "await"},
	} {
		in.Actual.API = &actual.API{Releases: map[helm.Release]*helm.Installed{chart.Ref(): c.installed}}
		var action string
		for _, s := range chartSteps(in, chart) {
			action += s.Describe().Action
		}
		if action != c.action {
			t.Errorf("%s: got %q, want %q", name, action, c.action)
		}
	}
}

func TestAReleaseWithDataIsUninstalledOnlyWithPruneData(t *testing.T) {
	release, volume := helm.Release{Name: "db"}, []templates.Object{{Ref: templates.Ref{Kind: "PersistentVolumeClaim"}}}
	for name, c := range map[string]struct {
		installed        *helm.Installed
		pruneData        bool
		steps, forgotten int
	}{
		"no data":            {&helm.Installed{Sum: "s"}, false, 1, 1},
		"data":               {&helm.Installed{Sum: "s", Objects: volume}, false, 0, 0},
		"data, and the flag": {&helm.Installed{Sum: "s", Objects: volume}, true, 1, 1},
		"someone else's":     {&helm.Installed{}, true, 0, 1},
	} {
		in := phase.Input{Config: phasetest.Config(t, "ecw", ""), Options: phase.Options{PruneData: c.pruneData}}
		in.Actual.API = &actual.API{Releases: map[helm.Release]*helm.Installed{release: c.installed}}
		var b plan.Builder
		if gone := uninstall(&b, in, []helm.Release{release}); len(gone) != c.forgotten || len(b.Stages) != c.steps {
			t.Errorf("%s: %v is forgotten, after %q", name, gone, phasetest.Steps(b.Plan))
		}
	}
}

func TestANamespaceOrDefinitionThatIsStillNeededIsKept(t *testing.T) {
	in := phase.Input{Desired: &desired.Cluster{}, Options: phase.Options{PruneData: true}}
	in.Desired.UserObjects = []templates.Object{{Ref: templates.Ref{APIVersion: "a.example/v1", Namespace: "shop"}}}
	for r, kept := range map[templates.Ref]bool{
		{Kind: "Namespace", Name: "shop"}:                            true,
		{Kind: "Namespace", Name: "other"}:                           false,
		{Kind: "CustomResourceDefinition", Name: "things.a.example"}: true,
		{Kind: "CustomResourceDefinition", Name: "things.b.example"}: false,
	} {
		if why := whyKeep(in, r, kube.Seen{Ours: true}); (why != "") != kept {
			t.Errorf("%s: %q", r, why)
		}
	}
}
