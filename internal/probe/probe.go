// Package probe asks a component, or whatever listens at an address, whether it is healthy and who it is.
package probe

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/services"
)

// AnyAPIServer waits until the API server on one of these hosts is ready.
func AnyAPIServer(ctx context.Context, env *plan.Env, hosts []string) error {
	return poll.Until(ctx, 3*Timeout, func(ctx context.Context) (err error) {
		for _, host := range hosts {
			err = Component(ctx, env, host, services.Component{Probe: services.APIProbe()})
			if err == nil {
				return nil
			}
		}
		return poll.NotYet(fmt.Errorf("it is not safe to stop this API server while no other API server is ready: %w",
			err))
	})
}

const (
	// Timeout is how long one probe may take.
	Timeout = 10 * time.Second
	// GateTimeout is how long a component may take to become healthy.
	GateTimeout = 3 * time.Minute
)

// Component asks a component on a host, once, whether it is healthy.
func Component(ctx context.Context, env *plan.Env, host string, c services.Component) error {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	h, p := env.Hosts[host], c.Probe
	if p.URL == "" {
		out, err := h.Docker.Exec(ctx, c.Spec.Name, p.Command, "")
		if err == nil && !strings.Contains(out, p.Expect) {
			return fmt.Errorf("the health check of %s failed: %s", c.Spec.Name, strings.Join(strings.Fields(out), " "))
		}
		return err
	}
	transport, err := transportTo(env, host, p)
	if err != nil {
		return err
	}
	return checkURL(ctx, transport, p.URL)
}

// transportTo also keeps a probe from using any proxy in the environment.
func transportTo(env *plan.Env, host string, p services.Probe) (transport *http.Transport, err error) {
	dial := func(ctx context.Context, _, address string) (net.Conn, error) {
		return env.Hosts[host].Dial(ctx, address)
	}
	transport = &http.Transport{DialContext: dial, DisableKeepAlives: true}
	if p.Authority != "" {
		transport.TLSClientConfig, err = env.PKI.ClientTLS(p.Authority, p.Leaf)
	}
	return transport, err
}

// Leads asks a controller manager or a scheduler whether it holds the lease of its own name.
func Leads(ctx context.Context, env *plan.Env, host string, c services.Component) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	transport, err := transportTo(env, host, c.Probe)
	if err != nil {
		return false, err
	}
	url := strings.TrimSuffix(c.Probe.URL, "/healthz") + "/metrics"
	response, err := get(ctx, transport, url)
	if err != nil {
		return false, err
	}
	defer response.Body.Close()
	metrics, err := io.ReadAll(io.LimitReader(response.Body, 16<<20))
	leading := fmt.Sprintf("\nleader_election_master_status{name=%q} 1\n", c.Spec.Name)
	return strings.Contains(string(metrics), leading), err
}

// checkURL requests a health endpoint. Of a failure it reports only the checks that did not pass.
func checkURL(ctx context.Context, transport http.RoundTripper, url string) error {
	response, err := get(ctx, transport, url)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return nil
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, 1<<16)) // without the body, the status still says enough
	var failing []string
	for line := range strings.Lines(string(body)) {
		if !strings.HasPrefix(line, "[+]") {
			failing = append(failing, strings.TrimSpace(line))
		}
	}
	return fmt.Errorf("%s answers %d: %.300s", url, response.StatusCode, strings.Join(failing, "; "))
}

func get(ctx context.Context, transport http.RoundTripper, url string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, fmt.Errorf("probe %s: %w", url, err)
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("%s does not answer: %w", url, err)
	}
	return response, nil
}

// ServedCertificate returns the certificate that a host presents at an address, even if it is untrusted or expired.
func ServedCertificate(ctx context.Context, env *plan.Env, host, address string) (*x509.Certificate, error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	conn, err := env.Hosts[host].Dial(ctx, address)
	if err != nil {
		return nil, fmt.Errorf("%s does not answer: %w", address, err)
	}
	return PresentedCertificate(ctx, conn, address)
}

// PresentedCertificate is [ServedCertificate] for an open connection. It closes the connection.
func PresentedCertificate(ctx context.Context, conn net.Conn, address string) (*x509.Certificate, error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	defer conn.Close()
	// With no trusted CA the handshake fails, and the error holds the certificate that was presented.
	trustNobody := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: "127.0.0.1", RootCAs: x509.NewCertPool()}
	err := tls.Client(conn, trustNobody).HandshakeContext(ctx)
	if refused, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return refused.UnverifiedCertificates[0], nil
	}
	return nil, fmt.Errorf("%s presents no certificate: %w", address, err)
}

// EtcdDamage returns what the end of a member's log says about damaged data. It is empty if the log shows no damage.
func EtcdDamage(ctx context.Context, env *plan.Env, host string) string {
	var log strings.Builder
	if err := env.Hosts[host].Docker.Logs(ctx, services.Etcd, 100, false, &log); err != nil {
		return "" // a log that cannot be read shows no damage
	}
	return etcd.DamageIn(log.String())
}
