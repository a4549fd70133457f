package observe

import (
	"context"
	"crypto/x509"
	"net"

	"github.com/slipway-k8s/slipway/internal/probe"
)

// AtEndpoint returns the certificate that is served at api_endpoint, or nil if cluster.yml has no api_endpoint.
// It connects from the workstation and from a host, because the endpoint may be reachable from only one of them.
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
			"so the kubeconfig points to one of the hosts; after you have updated the endpoint, run `slipway up`")
	}
}
