package observe

import (
	"context"
	"crypto/x509"
	"net"

	"github.com/slipway-k8s/slipway/internal/probe"
)

// AtEndpoint returns the certificate of whatever answers at api_endpoint. It asks from the workstation and from a
// host, since admins may reach the endpoint from only one of these. It is nil if cluster.yml has no api_endpoint.
func AtEndpoint(ctx context.Context, s *Session) (*x509.Certificate, error) {
	host, port := s.Config.Endpoint()
	if host == "" {
		return nil, nil
	}
	ways := []probe.Dial{func(ctx context.Context, address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}}
	if len(s.Nodes) > 0 {
		ways = append(ways, s.Env.Hosts[s.Nodes[0].Name].Dial)
	}
	return probe.Answering(ctx, net.JoinHostPort(host, port), ways)
}

// ProveEndpoint lets a cluster that was restored onto new hosts use api_endpoint, once that leads to those hosts.
func ProveEndpoint(ctx context.Context, s *Session) {
	keys := s.Actual.State
	unproven := keys != nil && keys.EndpointUnproven && !keys.Rehearsal
	if !unproven || s.Config.APIEndpoint == "" {
		return
	}
	served, err := AtEndpoint(ctx, s)
	s.Actual.EndpointProven = err == nil && keys.PKI.HasLeaf(served)
	if !s.Actual.EndpointProven {
		s.WarnOnce("api_endpoint " + s.Config.APIEndpoint + " does not lead to these hosts yet, " +
			"so the kubeconfig names one of them; once it does, run `slipway up`")
	}
}
