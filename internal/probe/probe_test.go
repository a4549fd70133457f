package probe

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestAFailedProbeNamesOnlyTheFailingChecks(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/healthy" {
			http.Error(w, "[+]ping ok\n[-]etcd failed\nreadyz check failed", http.StatusInternalServerError)
		}
	}))
	defer server.Close()
	transport := server.Client().Transport
	if err := checkURL(t.Context(), transport, server.URL+"/healthy"); err != nil {
		t.Error(err)
	}
	err := checkURL(t.Context(), transport, server.URL)
	if err == nil || !strings.HasSuffix(err.Error(), "answers 500: [-]etcd failed; readyz check failed") {
		t.Error(err)
	}
}

func dialLoopback(ctx context.Context, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

func TestAnsweringReturnsAnUntrustedCertificateFromAnyDialer(t *testing.T) {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	address, refused := server.Listener.Addr().String(), errors.New("refused")
	broken := func(context.Context, string) (net.Conn, error) { return nil, refused }

	got, err := Answering(t.Context(), address, []Dial{broken, dialLoopback})
	if err != nil || !got.Equal(server.Certificate()) {
		t.Errorf("with one dialer that works: %v", err)
	}
	if _, err := Answering(t.Context(), address, []Dial{broken, broken}); !errors.Is(err, refused) {
		t.Errorf("with no dialer that works: %v", err)
	}
}

func TestAServerWithoutTLSPresentsNoCertificate(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	_, err := Answering(t.Context(), server.Listener.Addr().String(), []Dial{dialLoopback})
	if err == nil || !strings.Contains(err.Error(), "presents no certificate") {
		t.Error(err)
	}
}
