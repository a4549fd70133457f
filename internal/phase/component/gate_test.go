package component

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

// exitingEngine is a stand-in Engine whose new container exits so many times, and then stays up.
func exitingEngine(t *testing.T, name string, exits int32) (host *hosts.Host, looks *atomic.Int32) {
	var started atomic.Bool
	looks = new(atomic.Int32)
	host = phasetest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Api-Version", "1.45")
		switch dir, last := path.Split(r.URL.Path); {
		case last == "info":
			fmt.Fprintf(w, `{"SystemTime": %q}`, time.Now().Format(time.RFC3339Nano))
		case last == "create":
			fmt.Fprint(w, "{}")
		case last == "start":
			started.Store(true)
		case last != "json":
		case path.Base(dir) == "containers", path.Base(dir) == "images":
			fmt.Fprint(w, "[]")
		case path.Base(dir) != name || !started.Load():
			http.NotFound(w, r)
		default:
			state, look := "running", looks.Add(1)
			if look <= exits {
				state = "restarting"
			}
			fmt.Fprintf(w, `{"Name": "/%s", "Config": {}, "State": {"Status": %q}, "RestartCount": %d}`,
				name, state, min(look, exits))
		}
	}))
	return host, looks
}

func TestOnlyANewAPIServerMayLoseARaceAndExit(t *testing.T) {
	healthy := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer healthy.Close()
	for _, c := range []struct {
		name     string
		replaces bool
		exits    int32
		passes   bool
	}{
		{services.APIServer, false, 0, true},
		{services.APIServer, false, 1, true},
		{services.APIServer, false, 2, true},
		{services.APIServer, false, 3, false},
		{services.APIServer, true, 1, false},
		{services.Etcd, false, 1, false},
	} {
		host, looks := exitingEngine(t, c.name, c.exits)
		component := services.Component{
			Spec: docker.Spec{Name: c.name, Command: []string{c.name}}, Probe: services.Probe{URL: healthy.URL},
		}
		err := Deploy{Host: "h1", Component: component, Replaces: c.replaces}.
			Run(t.Context(), &plan.Env{Hosts: map[string]*hosts.Host{"h1": host}}, func(int64, int64, string) {})
		switch {
		case c.passes && (err != nil || looks.Load() <= c.exits):
			t.Errorf("%+v: want it to pass once it runs; got %v at look %d", c, err, looks.Load())
		case !c.passes && (err == nil || !strings.Contains(err.Error(), "exited as soon as it was started")):
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
