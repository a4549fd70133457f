package kube

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/slipway-k8s/slipway/templates"
)

// A stand-in API server refuses a Service twice, as a real one does while the claim of an earlier request stands.
func TestAClaimThatNoServiceHasIsWaitedOut(t *testing.T) {
	const wanted = `{"apiVersion": "v1", "kind": "Service", "metadata": {"name": "dns"}, "spec": {"clusterIP": "10.43.0.10", "ports": [{"nodePort": 30053}, {}]}}`
	for other, want := range map[string]string{
		`{"metadata": {"namespace": "a", "name": "b"}, "spec": {"clusterIPs": ["10.43.0.11"], "ports": [{}]}}`:     "",
		`{"metadata": {"namespace": "default", "name": "dns"}, "spec": {"clusterIPs": ["10.43.0.10"]}}`:            "",
		`{"metadata": {"namespace": "a", "name": "dns"}, "spec": {"clusterIPs": ["fd00::a", "10.43.0.10"]}}`:       "Service a/dns has 10.43.0.10",
		`{"metadata": {"namespace": "a", "name": "b"}, "spec": {"ports": [{"nodePort": 30053}], "clusterIP": ""}}`: "Service a/b has 30053",
	} {
		var applies atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			switch {
			case r.URL.Path == "/api/v1":
				fmt.Fprint(w, `{"resources": [{"name": "services", "kind": "Service", "namespaced": true}]}`)
			case r.Method == http.MethodGet:
				fmt.Fprintf(w, `{"items": [%s]}`, other)
			case applies.Add(1) > 2:
				fmt.Fprint(w, wanted)
			default:
				w.WriteHeader(http.StatusUnprocessableEntity)
				fmt.Fprint(w, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "Invalid", "code": 422, "message": "provided IP is already allocated"}`)
			}
		}))
		defer server.Close()
		c := &Client{transport: &http.Transport{}}
		objects, err := templates.Parse([]byte(wanted))
		if err != nil || c.use(&rest.Config{Host: server.URL}, server.Client()) != nil {
			t.Fatal("no object or no client: ", err)
		}
		if err = c.Apply(t.Context(), objects[0]); (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("beside %s: %v", other, err)
		}
	}
}
