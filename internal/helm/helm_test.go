package helm

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	chartcommon "helm.sh/helm/v4/pkg/chart/common"
	kubefake "helm.sh/helm/v4/pkg/kube/fake"
	"helm.sh/helm/v4/pkg/release/common"
	"helm.sh/helm/v4/pkg/storage"
	"helm.sh/helm/v4/pkg/storage/driver"

	"github.com/slipway-k8s/slipway/config"
)

const configMap = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, annotations: {%s}}\n"

// load reads a chart with an object that a value names, an install hook, and a test hook.
func load(t *testing.T, values, moreMetadata string) (Chart, error) {
	t.Helper()
	dir := t.TempDir()
	if err := os.Mkdir(filepath.Join(dir, "templates"), 0o700); err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string]string{
		"Chart.yaml":          "apiVersion: v2\nname: web\nversion: 1.0.0\n" + moreMetadata,
		"templates/main.yaml": fmt.Sprintf(configMap, `"{{ .Values.name }}"`, ""),
		"templates/hook.yaml": fmt.Sprintf(configMap, "hook", "helm.sh/hook: post-install"),
		"templates/test.yaml": fmt.Sprintf(configMap, "test", "helm.sh/hook: test"),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return Load(config.Chart{Name: "site", Namespace: "apps", Chart: dir, Values: config.Object(values)}, nil)
}

func mustLoad(t *testing.T, name string) Chart {
	t.Helper()
	c, err := load(t, `{"name": "`+name+`"}`, "")
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestTheSumFollowsTheValuesAndNotTheFolder(t *testing.T) {
	if a := mustLoad(t, "a"); a.Sum != mustLoad(t, "a").Sum || a.Sum == mustLoad(t, "b").Sum {
		t.Error("the sum does not follow the values alone")
	}
}

func TestAMissingDependencyIsRefused(t *testing.T) {
	_, err := load(t, "{}", "dependencies: [{name: db, version: 1.0.0}]")
	if !strings.Contains(fmt.Sprint(err), "helm dependency build") {
		t.Errorf("got %v", err)
	}
}

func TestRenderingIncludesHooksButNotTests(t *testing.T) {
	version, err := config.ParseVersion("v1.34.1")
	if err != nil {
		t.Fatal(err)
	}
	objects, err := mustLoad(t, "a").Render(t.Context(), version)
	var names []string
	for _, o := range objects {
		names = append(names, o.Name)
	}
	if err != nil || !slices.Equal(names, []string{"a", "hook"}) {
		t.Errorf("got %v, %v", names, err)
	}
}

func TestAnInterruptedReleaseIsUpgradedOnlyIfItIsSlipways(t *testing.T) {
	for name, ours := range map[string]bool{"Slipway's release": true, "someone else's release": false} {
		cluster := newConfiguration()
		cluster.Releases, cluster.Capabilities = storage.Init(driver.NewMemory()), chartcommon.DefaultCapabilities
		cluster.KubeClient = &kubefake.PrintingKubeClient{Out: io.Discard}
		first, second := mustLoad(t, "a"), mustLoad(t, "b")
		if none, err := lastRevision(cluster, first.Ref()); none != nil || err != nil {
			t.Fatalf("before the installation: %v, %v", none, err)
		}
		if _, err := deploy(t.Context(), cluster, first, time.Minute); err != nil {
			t.Fatal(err)
		}
		interrupted, err := releaseOf(cluster.Releases.Last("site"))
		if err != nil {
			t.Fatal(err)
		}
		interrupted.SetStatus(common.StatusPendingUpgrade, "")
		if !ours {
			delete(interrupted.Labels, sumLabel)
		}
		if err := cluster.Releases.Update(interrupted); err != nil {
			t.Fatal(err)
		}
		if _, err := deploy(t.Context(), cluster, second, time.Minute); (err == nil) != ours {
			t.Fatalf("%s: got %v", name, err)
		}
		last, err := lastRevision(cluster, second.Ref())
		if err != nil {
			t.Fatal(err)
		}
		if last.Deployed != ours || (last.Sum == second.Sum) != ours || last.Objects[0].Namespace != "apps" {
			t.Errorf("%s: got %+v", name, last)
		}
	}
}
