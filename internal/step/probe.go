package step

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
	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/services"
)

const (
	probeTimeout = 10 * time.Second
	gateTimeout  = 3 * time.Minute
)

// Probe asks a component on a host, once, whether it is healthy.
func (env *Env) Probe(ctx context.Context, host string, c services.Component) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	h, p := env.Hosts[host], c.Probe
	if p.URL == "" {
		out, err := h.Docker.Exec(ctx, c.Spec.Name, p.Command, "")
		if err == nil && !strings.Contains(out, p.Expect) {
			return fmt.Errorf("its check says: %s", strings.Join(strings.Fields(out), " "))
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

// Served returns the certificate that a host presents at an address, whoever signed it and whenever it ends.
func (env *Env) Served(ctx context.Context, host, address string) (*x509.Certificate, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	conn, err := env.Hosts[host].Dial(ctx, address)
	if err != nil {
		return nil, fmt.Errorf("%s does not answer: %w", address, err)
	}
	return Presented(ctx, conn, address)
}

// Presented is [Env.Served] for a connection that is open. It closes it.
func Presented(ctx context.Context, conn net.Conn, address string) (*x509.Certificate, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	defer conn.Close()
	// With no CA to go by, the handshake fails, and its error has what was presented.
	err := tls.Client(conn, &tls.Config{MinVersion: tls.VersionTLS12, ServerName: "127.0.0.1", RootCAs: x509.NewCertPool()}).HandshakeContext(ctx)
	if refused, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return refused.UnverifiedCertificates[0], nil
	}
	return nil, fmt.Errorf("%s presents no certificate: %w", address, err)
}

// A gate waits for a component's health.
type gate struct {
	host      string
	component services.Component
	// A fresh container fails as soon as it exits; an older one may have, and is given time to be restarted by Docker.
	fresh bool
	spare int  // exits that a fresh one is forgiven
	exact bool // it must serve the very certificates of the state
	first func(context.Context) error
}

func (g gate) probe(ctx context.Context, env *Env) error {
	if g.first != nil {
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		if err := g.first(ctx); err != nil {
			return err
		}
	}
	if err := env.Probe(ctx, g.host, g.component); err != nil || !g.exact {
		return err
	}
	for _, leaf := range g.component.Leaves {
		if leaf.Address == "" {
			continue
		}
		served, err := env.Served(ctx, g.host, leaf.Address)
		if err != nil {
			return err
		}
		if wanted := env.PKI.Leaves[leaf.ID].Parsed(); !served.Equal(wanted) {
			return fmt.Errorf("%s serves the certificate %X, and not %X", leaf.Address, served.SerialNumber, wanted.SerialNumber)
		}
	}
	return nil
}

func (g gate) pass(ctx context.Context, env *Env, report Report) error {
	c := g.component
	engine, name := env.Hosts[g.host].Docker, c.Spec.Name
	tolerated := -1
	err := poll.Until(ctx, gateTimeout, func(ctx context.Context) error {
		// The probe comes first, so that an answer from something else on the port is not taken for this container's.
		unhealthy := g.probe(ctx, env)
		status, err := engine.Inspect(ctx, name)
		if err != nil {
			return poll.NotYet(err)
		}
		if tolerated < 0 {
			tolerated = status.Restarts + 3
		}
		switch {
		case g.fresh && !status.Running && 0 < status.Restarts && status.Restarts <= g.spare:
			return poll.NotYet(fmt.Errorf("%s has exited, and Docker has not started it again", name))
		case g.fresh && (!status.Running || status.Restarts > g.spare):
			return fmt.Errorf("%s exited as soon as it was started", name)
		case status.Restarts > tolerated:
			return fmt.Errorf("%s keeps exiting", name)
		case status.KeepsExiting() && services.WaitsToLead(name):
			return poll.NotYet(fmt.Errorf("%s keeps exiting", name))
		case unhealthy != nil:
			report(0, 0, "waiting for its health")
		}
		return poll.NotYet(unhealthy)
	})
	if err == nil || ctx.Err() != nil {
		return err
	}
	if name == services.Etcd && !g.fresh {
		if damage := env.EtcdDamage(ctx, g.host); damage != "" {
			return fmt.Errorf("%w: %w (%s)\nif most members are healthy, `slipway up` replaces it; otherwise run `slipway etcd snapshot-restore`",
				err, etcd.ErrDamaged, damage)
		}
	}
	cure := "see `docker logs " + name + "` on the host"
	if c.Key != "" {
		cure = "check " + c.Key + " in the cluster file"
	}
	return fmt.Errorf("%w; its log ends:\n%s\n%s, then run again", err, engine.LastWords(ctx, name), cure)
}

func gateOf(c services.Component) string {
	if c.Probe.URL != "" {
		return c.Probe.URL
	}
	return c.Spec.Name + " answers"
}

// EtcdDamage says how the end of its log shows that a host's member cannot use its data. It is empty if it does not.
func (env *Env) EtcdDamage(ctx context.Context, host string) string {
	var log strings.Builder
	if err := env.Hosts[host].Docker.Logs(ctx, services.Etcd, 100, false, &log); err != nil {
		return "" // a log that cannot be read shows none
	}
	return etcd.DamageIn(log.String())
}
