package kube

import (
	"fmt"
	"net/http"
	"path"
	"strings"
	"testing"
)

// The stand-in has three pages of Secrets, and the version of the list expires after the first.
func TestEverySecretIsRewrittenThoughTheListExpires(t *testing.T) {
	page := func(name, next string) string {
		return fmt.Sprintf(`{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadataList", "metadata": {"continue": %q},
			"items": [{"metadata": {"namespace": "n", "name": %q}}]}`, next, name)
	}
	const notFound = `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "NotFound", "code": 404, "details": {"kind": %q}}`
	for missing, want := range map[string]string{"secrets": "", "namespaces": "the Secret n/c: "} {
		patched := make(chan string, 3)
		c := standIn(t, func(r *http.Request) (int, string) {
			if r.Method == http.MethodPatch {
				patched <- path.Base(r.URL.Path)
				if path.Base(r.URL.Path) == "c" {
					return http.StatusNotFound, fmt.Sprintf(notFound, missing)
				}
				return http.StatusOK, `{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata"}`
			}
			switch r.URL.Query().Get("continue") {
			case "":
				return http.StatusOK, page("a", "expired")
			case "expired":
				return http.StatusGone, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "Expired", "code": 410, "metadata": {"continue": "b"}}`
			case "b":
				return http.StatusOK, page("b", "c")
			}
			return http.StatusOK, page("c", "")
		})
		var done int64
		err := c.RewriteSecrets(t.Context(), func(n, _ int64) { done = n })
		if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("with the %s missing: %v", missing, err)
		}
		if err == nil && (len(patched) != 3 || done != 3) {
			t.Errorf("%d Secrets were rewritten and %d reported, want 3", len(patched), done)
		}
	}
}
