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
			if err = Component(ctx, env, host, services.Component{Probe: services.APIProbe()}); err == nil {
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
	// A transport of its own also keeps any proxy in the environment out of it.
	transport := &http.Transport{
		DialContext:       func(ctx context.Context, _, address string) (net.Conn, error) { return h.Dial(ctx, address) },
		DisableKeepAlives: true,
	}
	if p.Authority != "" {
		var err error
		if transport.TLSClientConfig, err = env.PKI.ClientTLS(p.Authority, p.Leaf); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.URL, nil)
	if err != nil {
		return fmt.Errorf("probe %s: %w", p.URL, err)
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("%s does not answer: %w", p.URL, err)
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return nil
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, 1<<16))
	var failing []string
	for line := range strings.Lines(string(body)) {
		if !strings.HasPrefix(line, "[+]") {
			failing = append(failing, strings.TrimSpace(line))
		}
	}
	return fmt.Errorf("%s answers %d: %.300s", p.URL, response.StatusCode, strings.Join(failing, "; "))
}

// ServedCertificate returns the certificate that a host presents at an address, whoever signed it and whenever it ends.
func ServedCertificate(ctx context.Context, env *plan.Env, host, address string) (*x509.Certificate, error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	conn, err := env.Hosts[host].Dial(ctx, address)
	if err != nil {
		return nil, fmt.Errorf("%s does not answer: %w", address, err)
	}
	return PresentedCertificate(ctx, conn, address)
}

// PresentedCertificate is [Env.Served] for a connection that is open. It closes it.
func PresentedCertificate(ctx context.Context, conn net.Conn, address string) (*x509.Certificate, error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	defer conn.Close()
	// With no CA to go by, the handshake fails, and its error has what was presented.
	err := tls.Client(conn, &tls.Config{MinVersion: tls.VersionTLS12, ServerName: "127.0.0.1", RootCAs: x509.NewCertPool()}).HandshakeContext(ctx)
	if refused, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return refused.UnverifiedCertificates[0], nil
	}
	return nil, fmt.Errorf("%s presents no certificate: %w", address, err)
}

// EtcdDamage says how the end of its log shows that a host's member cannot use its data. It is empty if it does not.
func EtcdDamage(ctx context.Context, env *plan.Env, host string) string {
	var log strings.Builder
	if err := env.Hosts[host].Docker.Logs(ctx, services.Etcd, 100, false, &log); err != nil {
		return "" // a log that cannot be read shows none
	}
	return etcd.DamageIn(log.String())
}
