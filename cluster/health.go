package cluster

import (
	"context"
	"crypto/x509"
	"fmt"
	"net"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/health"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

// checkPodsCanWork lists what users' pods would meet, beyond the components: add-ons, the way to each kubelet, and the pod network.
func (s *session) checkPodsCanWork(ctx context.Context) []string {
	api := s.world.API
	var mu sync.Mutex
	var problems []string
	var g errgroup.Group
	g.SetLimit(s.options.Parallel)
	check := func(try func() string) {
		g.Go(func() error {
			if problem := try(); problem != "" {
				mu.Lock()
				defer mu.Unlock()
				problems = append(problems, problem)
			}
			return nil
		})
	}
	var ready []*corev1.Node
	for _, n := range s.nodes {
		// The others have been reported already, or are reached through the tunnel.
		if node := api.Nodes[n.Name]; kube.NotReady(node) == "" && !n.Edge {
			ready = append(ready, node)
		}
	}
	for _, node := range ready {
		if s.config.Hosted == nil {
			check(func() string { return s.checkKubelet(ctx, node.Name) })
		}
	}
	for _, o := range s.world.State.Objects {
		if !o.Own && kube.Awaited(o.Ref) {
			check(func() string { return s.checkAddOn(ctx, o.Ref) })
		}
	}
	// The user's own pod network need not let hosts reach pods.
	if s.world.State.Network.Plugin != config.None {
		for _, path := range health.Paths(ready, api.Pods) {
			check(func() string { return path.Try(ctx, s.env.Hosts[path.From].Dial, s.config.Network.Backend().Port) })
		}
	}
	_ = g.Wait() // a failed check is an observation
	slices.Sort(problems)
	return problems
}

func (s *session) checkKubelet(ctx context.Context, node string) string {
	if err := s.env.API.ReachKubelet(ctx, node); err != nil {
		return fmt.Sprintf("the API server cannot reach the kubelet of %s, so logs and exec fail there: open port %d/tcp (%v)", node, services.KubeletPort, err)
	}
	return ""
}

func (s *session) checkAddOn(ctx context.Context, workload templates.Ref) string {
	waiting, _, err := s.env.API.Rollout(ctx, workload)
	if err != nil {
		waiting = err.Error()
	}
	if waiting == "" {
		return ""
	}
	return fmt.Sprintf("the add-on %s is not ready: %s", workload, waiting)
}

// atEndpoint returns the certificate of whatever answers at api_endpoint. It is asked for from here and from a host,
// since admins may reach it from only one of these. It is nil, with no error, if the file has no api_endpoint.
func (s *session) atEndpoint(ctx context.Context) (*x509.Certificate, error) {
	host, port := s.config.Endpoint()
	if host == "" {
		return nil, nil
	}
	ways := []health.Dial{func(ctx context.Context, address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}}
	if len(s.nodes) > 0 {
		ways = append(ways, s.env.Hosts[s.nodes[0].Name].Dial)
	}
	return health.Answering(ctx, net.JoinHostPort(host, port), ways)
}

func (s *session) checkEndpoint(ctx context.Context) string {
	keys := s.world.State
	switch served, err := s.atEndpoint(ctx); {
	case err != nil:
		return fmt.Sprintf("api_endpoint %s does not answer, so the kubeconfig does not work: %v", s.config.APIEndpoint, err)
	case served == nil || keys.PKI.HasLeaf(served):
	case keys.EndpointUnproven || !keys.PKI.Authorities[pki.KubernetesCA].Signed(served):
		return fmt.Sprintf("api_endpoint %s leads to another cluster: point it at this one's control plane", s.config.APIEndpoint)
	}
	return ""
}

// proveEndpoint lets a cluster on new hosts use api_endpoint, once that leads to them.
func (s *session) proveEndpoint(ctx context.Context) {
	keys := s.world.State
	if keys == nil || !keys.EndpointUnproven || keys.Rehearsal || s.config.APIEndpoint == "" {
		return
	}
	served, err := s.atEndpoint(ctx)
	if s.world.EndpointProven = err == nil && keys.PKI.HasLeaf(served); !s.world.EndpointProven {
		s.warnOnce("api_endpoint " + s.config.APIEndpoint + " does not lead to these hosts yet, so the kubeconfig names one of them; " +
			"once it does, run `slipway up`")
	}
}
