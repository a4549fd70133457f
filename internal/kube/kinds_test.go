package kube

import (
	"net/http"
	"testing"

	"github.com/slipway-k8s/slipway/templates"
)

func TestAKindIsMissingOnlyIfTheServerSaysSo(t *testing.T) {
	code, discovery, discoveries := http.StatusNotFound, "{}", 0
	c := standIn(t, func(r *http.Request) (int, string) {
		if r.URL.Path == "/apis/example.com/v1" {
			discoveries++
			return code, discovery
		}
		if r.URL.Path != "/apis/example.com/v1/namespaces/default/mice/m" {
			t.Errorf("asked for %s", r.URL.Path)
		}
		return http.StatusOK, `{"apiVersion": "example.com/v1", "kind": "Mouse", "metadata": {"name": "m"}}`
	})
	mouse := templates.Ref{APIVersion: "example.com/v1", Kind: "Mouse", Name: "m"}
	if live, err := c.get(t.Context(), mouse); live != nil || err != nil {
		t.Errorf("with no such group: %v, %v", live, err)
	}
	code = http.StatusServiceUnavailable
	if _, err := c.get(t.Context(), mouse); err == nil {
		t.Error("a group whose server is down counts as missing")
	}
	code, discovery = http.StatusOK, `{"resources": [{"name": "mice/status", "kind": "Mouse"}, {"name": "mice", "kind": "Mouse", "namespaced": true}]}`
	for range 2 {
		if live, err := c.get(t.Context(), mouse); live == nil {
			t.Errorf("once the kind is defined: %v", err)
		}
	}
	if discoveries != 3 {
		t.Errorf("%d discoveries, want 3: a known kind needs none", discoveries)
	}
}
