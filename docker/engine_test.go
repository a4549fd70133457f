package docker

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// A stand-in Engine, which refuses any API version outside its range as the real one does.
func TestTheAPIVersionIsNegotiated(t *testing.T) {
	for _, engine := range []struct{ lowest, highest, want string }{{"1.12", "1.41", "1.41"}, {"1.44", "1.53", "1.51"}, {"1.47", "1.50", "1.50"}} {
		var used atomic.Value
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Api-Version", engine.highest)
			if r.URL.Path == "/_ping" {
				return
			}
			switch version, path, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/v"), "/"); {
			case version < engine.lowest || version > engine.highest:
				http.Error(w, "unsupported version", http.StatusBadRequest)
			case path == "info":
				fmt.Fprintf(w, `{"SystemTime": %q}`, time.Now().Add(-time.Hour).Format(time.RFC3339Nano))
			default:
				used.Store(version)
				fmt.Fprint(w, `[{"Names": ["/etcd"], "RepoTags": ["etcd:v3"]}]`)
			}
		}))
		defer server.Close()
		e, err := Connect(t.Context(), func(context.Context) (net.Conn, error) { return net.Dial("tcp", server.Listener.Addr().String()) })
		if err == nil {
			_, err = e.Containers(t.Context())
		}
		if err != nil || used.Load() != engine.want {
			t.Fatalf("%+v: used %s, with %v", engine, used.Load(), err)
		}
		if containers, images := e.Found(); containers["etcd"].Name != "etcd" || !images.Has("etcd:v3") {
			t.Errorf("found %v and %v", containers, images)
		}
		if ahead := e.Info().ClockAhead.Round(time.Minute); ahead != -time.Hour {
			t.Errorf("its clock is %s ahead", ahead)
		}
	}
}
