package docker

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

// A stand-in Engine, which refuses any API version outside its range as the real one does.
func TestTheAPIVersionIsNegotiated(t *testing.T) {
	for _, engine := range []struct{ lowest, highest, want string }{{"1.12", "1.41", "1.41"}, {"1.44", "1.53", "1.51"}} {
		var used string
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Api-Version", engine.highest)
			if r.URL.Path == "/_ping" {
				return
			}
			if used, _, _ = strings.Cut(strings.TrimPrefix(r.URL.Path, "/v"), "/"); used < engine.lowest || used > engine.highest {
				http.Error(w, "unsupported version", http.StatusBadRequest)
				return
			}
			fmt.Fprintf(w, `{"SystemTime": %q}`, time.Now().Add(-time.Hour).Format(time.RFC3339Nano))
		}))
		defer server.Close()
		e, err := Connect(t.Context(), func(context.Context) (net.Conn, error) { return net.Dial("tcp", server.Listener.Addr().String()) })
		if err != nil || used != engine.want {
			t.Fatalf("%+v: used %s, with %v", engine, used, err)
		}
		if ahead := e.Info().ClockAhead.Round(time.Minute); ahead != -time.Hour {
			t.Errorf("its clock is %s ahead", ahead)
		}
	}
}
