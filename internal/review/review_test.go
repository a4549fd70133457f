package review

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/helm"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/addon"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/sources"
	"github.com/slipway-k8s/slipway/templates"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

func reviewOf(t *testing.T, in phase.Input, steps ...plan.Step) *Review {
	t.Helper()
	r, err := Of(t.Context(), in, plan.Plan{Stages: []plan.Stage{{Steps: steps}}}, Before{}, nil)
	phasetest.WantError(t, err, "")
	return r
}

func running(t *testing.T, roles, more string) phase.Input {
	in := phasetest.NewCluster(t, roles, more)
	in.State.Established = true
	in.Actual.State, in.Actual.API = in.State, &actual.API{Objects: map[string]kube.Seen{}}
	return in
}

func TestAChartShowsItsValuesButNotItsSecrets(t *testing.T) {
	dir := t.TempDir()
	phasetest.WantError(t, os.Mkdir(filepath.Join(dir, "templates"), 0o700), "")
	phasetest.WriteFiles(t, dir, map[string]string{
		"Chart.yaml": "{apiVersion: v2, name: shop, version: 2.0.0}",
		"own.yaml":   "\ufeffreplicas: 3\r\nimage: {tag: v1}\r\ndb: {uri: new-in-a-secret}\r\n",
		"templates/secret.yaml": "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n" +
			"data: {uri: {{ .Values.db.uri | b64enc }}}",
		"templates/web.yaml": "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\n" +
			"spec:\n  template:\n    spec:\n      hostname: {{ .Values.image.tag }}",
	})
	t.Setenv("PIN", "1234")
	in := running(t, "ecw", fmt.Sprintf(`helm_charts: [{name: shop, chart: %q, values_files: [%q],
  values: {image: {tag: v2}}, values_env: {'door\.front.pin': PIN}}]`, dir, dir+"/own.yaml"))
	gathered, err := sources.Gather(t.Context(), in.Config, nil, true)
	phasetest.WantError(t, err, "")
	chart := gathered.Charts[0]
	old, err := templates.Parse([]byte("{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {uri: 'x=old-in-a-secret'}}\n---\n" +
		"{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {template: {spec: {hostname: v1}}}}"))
	phasetest.WantError(t, err, "")
	in.Actual.API.Releases = map[helm.Release]*helm.Installed{chart.Ref(): {
		Chart: "shop", Version: "1.0.0", Objects: old,
		Values: []byte(`{"replicas": 3, "image": {"tag": "v1"}, "db": {"uri": "old-in-a-secret"}, "door.front": {"pin": "99"}}`),
	}}
	const want = `- chart: shop 1.0.0
+ chart: shop 2.0.0
@@ -1,7 +1,7 @@
 db:
-  uri: '[hidden]'
+  uri: '[hidden, new]'
 door.front:
-  pin: '[hidden]'
+  pin: '[hidden, new]'
 image:
-  tag: v1
+  tag: v2
 replicas: 3
`
	r := reviewOf(t, in, addon.Release{Chart: chart})
	if got := r.Changes[0]; got.Diff != want || got.Note != "this changes Secret default/s, Deployment default/web" {
		t.Errorf("got %s:\n%s", got.Note, got.Diff)
	}
	if got := fmt.Sprint(r.Impact.Restarts); got != "[{Deployment default/web []}]" {
		t.Errorf("these restart: %s", got)
	}
	if !strings.Contains(string(chart.Values), `"door.front":{"pin":"1234"}`) {
		t.Errorf("a value from the environment must stay a string: %s", chart.Values)
	}
}

func TestAWorkloadRestartsOnlyForItsPodTemplate(t *testing.T) {
	const deployment = `{"spec": {"replicas": %d, "template": {"image": %q}}}`
	o := templates.Object{Ref: templates.Ref{APIVersion: "apps/v1", Kind: "Deployment", Name: "web"}}
	for after, want := range map[string]plan.Effect{
		fmt.Sprintf(deployment, 2, "a"): plan.Change, fmt.Sprintf(deployment, 1, "b"): plan.Restart,
	} {
		in := running(t, "ecw", "")
		in.Actual.API.Objects[o.Key()] = kube.Seen{
			Drift: kube.Differs, Before: fmt.Appendf(nil, deployment, 1, "a"), After: []byte(after),
		}
		if got := reviewOf(t, in, addon.Apply{Object: o}).Changes[0]; got.Effect != want {
			t.Errorf("%s: got %+v", after, got)
		}
	}
}

func TestWhenTheAPIIsDown(t *testing.T) {
	for _, test := range []struct {
		roles, restarts string
		members         int
		want            string
	}{
		{"ecw ecw ecw", "etcd", 3, ""},
		{"ecw ecw ecw", "kube-apiserver", 3, ""},
		{"ecw cw", "etcd", 1, "no quorum"},
		{"ecw cw", "kube-apiserver", 1, ""},
		{"ecw e e", "kube-apiserver", 3, "the only API server"},
		{"ecw", "kubelet", 1, ""},
	} {
		in := running(t, test.roles, "")
		in.Actual.Etcd = make(etcd.Members, test.members)
		got := whyAPIDown(in, []Restart{{Name: test.restarts}})
		if !strings.Contains(got, test.want) || (got == "") != (test.want == "") {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}

func TestOnlyTheAPIsThatTheUpgradeRemovesAreNamed(t *testing.T) {
	in := running(t, "ecw", "kubernetes_version: 1.32")
	in.Actual.API.DeprecatedAPIs = []kube.DeprecatedAPI{
		{Name: "a/v1beta3/now", RemovedIn: 32}, {Name: "b/v1beta1/later", RemovedIn: 37}, {Name: "a/v1beta3/now", RemovedIn: 32},
	}
	if got := fmt.Sprint(reviewOf(t, in).Impact.RemovedAPIs); got != "[a/v1beta3/now, which Kubernetes 1.32 removes]" {
		t.Error(got)
	}
}

func TestASecretCannotBeGuessedFromASeal(t *testing.T) {
	registry := func(password string) string {
		return "private_registries: [{url: r.example, user: u, password: " + password + "}]"
	}
	digest := func(in phase.Input) string { return reviewOf(t, in).Seal.Keys["private_registries"] }
	if digest(phasetest.NewCluster(t, "ecw", registry("a"))) != digest(phasetest.NewCluster(t, "ecw", registry("b"))) {
		t.Error("a new cluster has no key, so its digests must not depend on a secret")
	}
	ours, theirs := running(t, "ecw", registry("a")), running(t, "ecw", registry("a"))
	changed := ours
	changed.Config = phasetest.Config(t, "ecw", registry("b"))
	if digest(ours) == digest(theirs) || digest(ours) == digest(changed) {
		t.Error("a digest must depend on the cluster's key, and on the secret")
	}
}

// The plans have no steps, like one that ends at a hosted control plane's address.
func TestASealCoversTheInputsOfANewCluster(t *testing.T) {
	files := map[string]string{
		"Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0}", "templates/a.yaml": "# one", "own.yaml": "a: one",
		"objects.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a: one}}", "program": "\x00one",
	}
	dir, outside := t.TempDir(), t.TempDir()
	phasetest.WantError(t, os.Mkdir(filepath.Join(dir, "templates"), 0o700), "")
	seal := func(changed, certificate string) Seal {
		for name, content := range files {
			if name == changed {
				content = strings.Replace(content, "one", "two", 1)
			}
			inChart := name == "Chart.yaml" || name == "templates/a.yaml"
			phasetest.WriteFiles(t, map[bool]string{true: dir, false: outside}[inChart], map[string]string{name: content})
		}
		in := phasetest.NewCluster(t, "ecw", fmt.Sprintf(`helm_charts: [{name: shop, chart: %s, values_files: [%s/own.yaml]}]
addons_include: [%[2]s/objects.yaml]
files: [{path: /p, source: %[2]s/program, mode: 755}]`, dir, outside))
		var err error
		in.Actual.Sources, err = sources.Gather(t.Context(), in.Config, nil, true)
		phasetest.WantError(t, err, "")
		r, err := Of(t.Context(), in, plan.Plan{}, Before{}, map[string]string{"kube-ca.pem": certificate})
		phasetest.WantError(t, err, "")
		return r.Seal
	}
	saved := seal("", "ours")
	for changed, want := range map[string]string{
		"": "[]", "templates/a.yaml": "default/shop]", "own.yaml": "default/shop]", "objects.yaml": "ConfigMap a]", "program": "/p]",
	} {
		if got := fmt.Sprint(saved.Differences(seal(changed, "ours"))); !strings.HasSuffix(got, want) {
			t.Errorf("%s: got %s", changed, got)
		}
	}
	if got := saved.Differences(seal("", "theirs")); len(got) != 1 {
		t.Errorf("got %s", got)
	}
}
