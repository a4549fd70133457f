package sources

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/util"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/helm"
)

func fileWith(t *testing.T, path, text string) *config.Config {
	t.Helper()
	c, err := config.Parse(path,
		[]byte("nodes: [{address: 192.0.2.1, user: u, role: [etcd, controlplane, worker]}]\n"+text))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := errors.Join(
		os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600),
	); err != nil {
		t.Fatal(err)
	}
}

func configMaps(n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"c%d"}}`+"\n", i)
	}
	return text.String()
}

func TestRelativePaths(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "prod/manifests/a.yaml", configMaps(2))
	c := fileWith(t, "prod/cluster.yml", "addons_include: [manifests/]")
	if got, err := Gather(t.Context(), c, nil, true); err != nil || len(got.Objects) != 2 {
		t.Fatalf("got %v, %v", got.Objects, err)
	}
	write(t, "manifests/README", "")
	if _, err := Gather(t.Context(), c, nil, true); err == nil || strings.Count(err.Error(), "/manifests") != 2 {
		t.Errorf("want both folders named, got %v", err)
	}
	_, err := Gather(t.Context(), fileWith(t, "cluster.yml", "addons_include: [manifests/]"), nil, true)
	if err == nil || !strings.Contains(err.Error(), "has no .yaml") {
		t.Errorf("want a folder with no manifest refused, got %v", err)
	}
	_, err = Gather(t.Context(), fileWith(t, "cluster.yml", "addons_include: [manifests/README]"), nil, true)
	if err == nil || !strings.Contains(err.Error(), "is empty") {
		t.Errorf("want an empty file refused, got %v", err)
	}
}

func TestCheckLocalGivesTheLineAndDownloadsNothing(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("it was asked") }))
	defer server.Close()
	text := fmt.Sprintf("addons: 'kind: ['\naddons_include: [%s/a.yaml]\n"+
		"helm_charts: [{name: a, chart: a, repository: %[1]s}]", server.URL)
	invalid, ok := errors.AsType[*config.InvalidError](CheckLocal(t.Context(), fileWith(t, "cluster.yml", text)))
	if !ok || len(invalid.Problems) != 1 || invalid.Problems[0].Line != 2 || invalid.Problems[0].Path != "addons" {
		t.Errorf("got %v", invalid)
	}
}

func TestLimits(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "many.json", configMaps(maxObjects+1))
	for entry, says := range map[string]string{"/dev/zero": "over 64 MiB", "many.json": "over 50000 objects"} {
		_, err := Gather(t.Context(), fileWith(t, "cluster.yml", "addons_include: ["+entry+"]"), nil, true)
		if err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: got %v", entry, err)
		}
	}
}

func TestAChartWithNoVersionKeepsTheInstalledOne(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	dir, index := t.TempDir(), "apiVersion: v1\nentries:\n  app:\n"
	for _, version := range []string{"2.0.0", "1.0.0"} {
		if _, err := util.Save(
			&chart.Chart{Metadata: &chart.Metadata{APIVersion: "v2", Name: "app", Version: version}}, dir,
		); err != nil {
			t.Fatal(err)
		}
		index += fmt.Sprintf("  - {apiVersion: v2, name: app, version: %s, urls: [app-%[1]s.tgz]}\n", version)
	}
	write(t, filepath.Join(dir, "index.yaml"), index)
	server := httptest.NewServer(http.FileServer(http.Dir(dir)))
	defer server.Close()
	old := map[helm.Release]*helm.Installed{{Namespace: "default", Name: "a"}: {Chart: "app", Version: "1.0.0"}}
	for _, c := range []struct {
		version, want string
		installed     map[helm.Release]*helm.Installed
	}{{"", "app 2.0.0", nil}, {"", "app 1.0.0", old}, {"2.0.0", "app 2.0.0", old}} {
		file := fileWith(t, "cluster.yml",
			fmt.Sprintf("helm_charts: [{name: a, chart: app, repository: %s, version: %q}]", server.URL, c.version))
		got, err := Gather(t.Context(), file, nil, true)
		if err == nil {
			got, err = got.WithInstalledVersions(file, nil, c.installed)
		}
		if err != nil || got.Charts[0].String() != c.want {
			t.Errorf("%+v: got %v, %v", c, got.Charts, err)
		}
	}
}

func TestAChecksumOfAFolderIsRefused(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "manifests/a.yaml", configMaps(1))
	c := fileWith(t, "cluster.yml", fmt.Sprintf(`addons_include: ["manifests#sha256=%064d"]`, 0))
	if _, err := Gather(t.Context(), c, nil, true); err == nil || !strings.Contains(err.Error(), "a folder has no checksum") {
		t.Errorf("got %v", err)
	}
}
