package kube

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
)

// behindDial returns a client that reaches a stand-in only through its Dial, and has used HTTP/2 there.
func behindDial(t *testing.T, exec http.HandlerFunc) *Client {
	mux := http.NewServeMux()
	mux.Handle("POST /api/v1/namespaces/n/pods/p/exec", exec)
	mux.HandleFunc("/api/v1/namespaces/n/pods/p/log", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "log")
	})
	server := httptest.NewUnstartedServer(mux)
	server.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	c, err := New(&tls.Config{RootCAs: roots}, []Dial{func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
	}})
	if err != nil {
		t.Fatal(err)
	}
	if log, err := c.Log(t.Context(), PodRef{"n", "p"}); log != "log" || err != nil {
		t.Fatalf("got the log %q and %v", log, err)
	}
	return c
}

func TestRunGoesThroughTheClientsDial(t *testing.T) {
	c := behindDial(t, func(w http.ResponseWriter, r *http.Request) {
		if _, err := httpstream.Handshake(r, w, []string{"v4.channel.k8s.io"}); err != nil {
			return
		}
		conn := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(s httpstream.Stream, sent <-chan struct{}) error {
			go func() {
				<-sent
				defer s.Close()
				if s.Headers().Get(corev1.StreamType) == corev1.StreamTypeStdout {
					fmt.Fprint(s, r.URL.Query()["command"])
				}
			}()
			return nil
		})
		if conn != nil {
			<-conn.CloseChan()
		}
	})
	if got, err := c.Run(t.Context(), PodRef{"n", "p"}, []string{"a", "", "b\nc"}); got != "[a  b\nc]" || err != nil {
		t.Errorf("got %q and %v", got, err)
	}
}

func TestRunEndsWithItsContextWhileTheServerIsSilent(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	late := errors.New("too late")
	c := behindDial(t, func(_ http.ResponseWriter, r *http.Request) {
		cancel(late)
		<-r.Context().Done()
	})
	if _, err := c.Run(ctx, PodRef{"n", "p"}, []string{"a"}); !errors.Is(err, late) {
		t.Error(err)
	}
}

func TestANamespaceThatHasChangedOrGoneIsNoErrorToDelete(t *testing.T) {
	for reason, code := range map[string]int{"Conflict": http.StatusConflict, "NotFound": http.StatusNotFound} {
		c := standIn(t, func(*http.Request) (int, string) {
			return code, fmt.Sprintf(`{"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": %q}`,
				reason)
		})
		if err := c.DeleteNamespace(t.Context(), "n", "7"); err != nil {
			t.Errorf("%s: %v", reason, err)
		}
	}
}

func TestTheNewestDefaultStorageClassCounts(t *testing.T) {
	class := func(name, year, isDefault string) string {
		return fmt.Sprintf(`{"metadata": {"name": %q, "creationTimestamp": "%s-01-01T00:00:00Z",
			"annotations": {"storageclass.kubernetes.io/is-default-class": %q}}}`, name, year, isDefault)
	}
	c := standIn(t, func(*http.Request) (int, string) {
		return http.StatusOK, fmt.Sprintf(`{"items": [%s, %s, %s, %s]}`,
			class("a", "2020", "true"), class("b", "2022", "true"),
			class("c", "2021", "true"), class("d", "2023", "false"))
	})
	if got, err := c.DefaultStorageClass(t.Context()); err != nil || got.Name != "b" {
		t.Errorf("got %v and %v", got, err)
	}
}
