package canal

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/internal/fence"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

const calicoGroup = "crd.projectcalico.org"

// standInAPI has Canal's DaemonSet, and one object of each kind in objects, which maps kinds to specs.
func standInAPI(t *testing.T, objects map[string]string, calls *phasetest.Calls) *kube.Client {
	object := func(kind string) string {
		return fmt.Sprintf(`{"apiVersion": "%s/v1", "kind": %q, "metadata": {"name": "one"}, "spec": %s}`,
			calicoGroup, kind, objects[kind])
	}
	list := func(items ...string) string {
		return `{"apiVersion": "v1", "kind": "List", "items": [` + strings.Join(items, ",") + `]}`
	}
	definition := func(group, kind string) string {
		return fmt.Sprintf(`{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
			"metadata": {"name": "%[3]s.%[1]s"}, "spec": {"group": %[1]q, "names": {"kind": %[2]q, "plural": %[3]q},
			"versions": [{"name": "v0"}, {"name": "v1", "storage": true}]}}`, group, kind, strings.ToLower(kind))
	}
	answers := map[string]string{
		"/apis/apps/v1": `{"resources": [{"name": "daemonsets", "kind": "DaemonSet", "namespaced": true}]}`,
		"/apis/apps/v1/namespaces/kube-system/daemonsets/canal": `{"apiVersion": "apps/v1", "kind": "DaemonSet"}`,
		"/api/v1":                      `{"resources": []}`,
		"/apis/" + calicoGroup + "/v1": `{"resources": [{"name": "felixconfiguration", "kind": "FelixConfiguration"}]}`,
	}
	definitions := []string{definition("example.com", "NetworkPolicy")}
	for kind := range objects {
		at := "/apis/" + calicoGroup + "/v1/" + strings.ToLower(kind)
		definitions, answers[at], answers[at+"/one"] = append(definitions, definition(calicoGroup, kind)), list(object(kind)), object(kind)
	}
	answers["/apis/apiextensions.k8s.io/v1/customresourcedefinitions"] = list(definitions...)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			_ = calls.Record(r.Method + " " + path.Base(r.URL.Path))
		}
		if answers[r.URL.Path] == "" {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, answers[r.URL.Path])
	}))
	t.Cleanup(server.Close)
	dir := t.TempDir()
	phasetest.WriteFiles(t, dir, map[string]string{"kubeconfig": fmt.Sprintf(
		"{current-context: a, contexts: [{name: a, context: {cluster: a}}], clusters: [{name: a, cluster: {server: %q}}]}",
		server.URL)})
	api, err := kube.Open(filepath.Join(dir, "kubeconfig"), "", new(fence.Fence))
	if err != nil {
		t.Fatal(err)
	}
	return api
}

func TestOnlyWhatUsersAskOfCalicoIsInUse(t *testing.T) {
	for _, c := range []struct{ kind, spec, want string }{
		{"IPPool", "{}", ""},
		{"Tier", "{}", ""},
		{"FelixConfiguration", `{"bpfEnabled": false, "nftablesMode": "Auto"}`, ""},
		{"FelixConfiguration", `{"bpfEnabled": true}`, "the setting bpfEnabled of felixconfiguration.crd.projectcalico.org one"},
		{"FelixConfiguration", `{"wireguardEnabled": true}`, "the setting wireguardEnabled"},
		{"FelixConfiguration", `{"nftablesMode": "Enabled"}`, "the setting nftablesMode"},
		{"GlobalNetworkPolicy", "{}", "globalnetworkpolicy.crd.projectcalico.org one"},
		{"StagedKubernetesNetworkPolicy", "{}", "stagedkubernetesnetworkpolicy"},
		{"NetworkSet", "{}", "networkset"},
		{"HostEndpoint", "{}", "hostendpoint"},
	} {
		var calls phasetest.Calls
		api := standInAPI(t, map[string]string{c.kind: c.spec}, &calls)
		seen, err := Read(t.Context(), api)
		if err != nil || len(seen.Objects) != 2 || seen.Confined {
			t.Fatalf("%s: got %+v, %v", c.kind, seen, err)
		}
		// The step looks again, so it refuses what was written after the plan.
		phasetest.WantError(t, Delete{Objects: seen.Objects}.Run(t.Context(), &plan.Env{API: api}, phasetest.NoReport), c.want)
		calls.Want(t, map[bool]string{true: "DELETE canal"}[c.want == ""])
	}
}
