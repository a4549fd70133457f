package check

import (
	"context"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

func TestTheOptionalFeaturesAreTriedAndTheirFaultsNamed(t *testing.T) {
	for _, c := range []struct {
		faults     faults
		want, says string
	}{
		{faults{}, "", "a new Service at " + standInBalancedIP},
		{faults{noAddress: true}, "load-balancer >", "stays pending"},
		{faults{poolIsFull: true}, "-load-balancer", "Services have all of load_balancer.addresses"},
		{faults{unannounced: true}, "load-balancer h1>", "no node answers for it"},
		{faults{badIngress: "h2"}, "ingress >h2 80/tcp, gateway >h2 80/tcp", "an HTTPRoute does not work"},
		{faults{noAPI: "h2"}, "services h2>h1 6443/tcp, metrics h2>h3 10249/tcp", "cannot reach the metrics"},
	} {
		s := newStandIn(t, "ecw w w", c.faults)
		s.Config.LoadBalancer.Addresses = []string{standInBalancedIP}
		s.Config.Ingress.GatewayAPI, s.Config.Monitoring.ExposeComponents = true, true
		wantResults(t, s, c.want, c.says)
	}
}

// loopback lets a host reach the test's own server.
type loopback struct{ Hosts }

func (loopback) Dial(ctx context.Context, _, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

func TestTheProviderMustCallItselfExactlyAsClusterYMLDoes(t *testing.T) {
	provider := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"issuer": "https://%s/"}`, r.Host)
	}))
	defer provider.Close()
	ca := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: provider.Certificate().Raw}))
	r := &run{Cluster: Cluster{Hosts: loopback{}}, limits: defaultLimits()}
	for want, oidc := range map[string]config.OIDC{
		"":                  {IssuerURL: provider.URL + "/", CACert: ca},
		"calls itself":      {IssuerURL: provider.URL, CACert: ca},
		"unknown authority": {IssuerURL: provider.URL + "/"},
	} {
		phasetest.WantError(t, discover(t.Context(), r, "h1", &oidc), want)
	}
}
