package cluster

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/kube"
)

// The API server here is a stand-in, which fails at first.
func TestFetchRetriesAndWarnsOfHandEdits(t *testing.T) {
	c, err := config.Parse("f", []byte(`nodes: [{address: 192.0.2.1, hostname_override: a, user: me, role: [etcd, controlplane], ssh_key: hunter2}]
private_registries: [{url: r.example, user: u, password: hunter2}]
services: {kubelet: {config: {maxPods: 5}, extra_args: {v: "", w: "no"}}, kube-api: {audit_log: {enabled: false}}}`))
	if err != nil {
		t.Fatal(err)
	}
	stored, _ := c.Shareable()
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case requests.Add(1) <= 2:
			w.WriteHeader(http.StatusServiceUnavailable)
		case strings.Contains(r.URL.Path, "configmaps"):
			fmt.Fprintf(w, `{"data": {"cluster.yml": %q}}`, stored+"by_hand: 1\n")
		case strings.Contains(r.URL.Path, "nodes"):
			fmt.Fprint(w, `{"items": [{"metadata": {"name": "a"}}, {"metadata": {"name": "b"}, "status": {"addresses": [{"type": "InternalIP", "address": "192.0.2.2"}]}}]}`)
		default:
			fmt.Fprint(w, `{"endpoints": [{"addresses": ["192.0.2.1"]}, {"addresses": ["192.0.2.9"]}]}`)
		}
	}))
	defer server.Close()
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	_ = os.WriteFile(kubeconfig, fmt.Appendf(nil, "{clusters: [{name: a, cluster: {server: %q}}], contexts: [{name: a, context: {cluster: a}}], current-context: a}", server.URL), 0o600)

	text, warnings, err := FetchConfig(t.Context(), kubeconfig)
	if err != nil || strings.Contains(stored+text, "hunter2") {
		t.Fatal(text, err)
	}
	for _, says := range []string{"by_hand: unknown key", "password: this secret was left out", "a has been edited", "b is not in the stored file", "192.0.2.9"} {
		if !strings.Contains(strings.Join(warnings, "\n"), says) {
			t.Errorf("want %q in %q", says, warnings)
		}
	}
	if _, err := config.Parse("f", []byte(text)); err == nil {
		t.Error("a file with a hidden password is accepted")
	}
	again, err := config.Parse("f", []byte(strings.ReplaceAll(text, "[hidden]", "hunter2")))
	if err != nil || len(again.Nodes) != 2 || again.Services.Kubelet.Config != `{"maxPods":5}` || *again.Services.KubeAPI.AuditLog.Enabled ||
		fmt.Sprint(again.Services.Kubelet.ExtraArgs) != "map[v: w:no]" {
		t.Errorf("%v:\n%s", err, text)
	}
}

func TestFetchKeepsPoolsFilesAndReferences(t *testing.T) {
	c, err := config.Parse("f", []byte(`nodes: [{address: 192.0.2.1, pool: all, kubelet: {config: {maxPods: 5}}}]
pools: {all: {user: me, role: [etcd, controlplane], ssh_key_env: KEY, containerd: {extra_env: [A=b]}, upgrade_strategy: {drain: false}}}
files: [{path: /a, source: a.txt, mode: 644, restart: [kubelet], pool: all}]
private_registries: [{url: r.example, user: u, password_file: password}]
helm_charts: [{name: a, chart: ./a, values_files: [a.yml], values_env: {a.b: B}}]`))
	if err != nil {
		t.Fatal(err)
	}
	stored, _ := c.Shareable()
	fetched, _, err := rebuild(kube.Applied{File: stored})
	if err != nil || fetched != stored {
		t.Fatalf("%v:\n%s", err, fetched)
	}
	for _, part := range strings.Split("pool: all,maxPods,ssh_key_env,A=b,drain: false,source: a.txt,password_file,a.yml,a.b: B", ",") {
		if !strings.Contains(fetched, part) {
			t.Errorf("want %q in:\n%s", part, fetched)
		}
	}
}
