package health

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/address"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
)

// PodProblems lists the problems outside the components that affect users' pods. It checks the add-ons, the
// connection from the API servers to each kubelet, the pod network, and api_endpoint.
func PodProblems(ctx context.Context, s *observe.Session) []string {
	api := s.Actual.API
	var checks []func() string
	var ready []*corev1.Node
	for _, n := range s.Nodes {
		// A node that is not Ready has been reported already.
		if kube.NotReady(api.Node(n.Name)) != "" || n.Edge {
			continue
		}
		ready = append(ready, api.Node(n.Name))
		if !s.Config.ReachedByTunnel(n) {
			checks = append(checks, func() string { return checkKubelet(ctx, s.Env.API, n.Name) })
		}
	}
	for _, o := range s.Actual.State.Objects {
		if !o.Own && kube.Awaited(o.Ref) {
			checks = append(checks, func() string { return checkAddOn(ctx, s.Env.API, o.Ref) })
		}
	}
	// The user's own pod network need not let hosts reach pods.
	if s.Actual.State.Network.Plugin != config.None {
		for _, path := range Paths(ready, api.Pods) {
			checks = append(checks, func() string {
				return path.Try(ctx, s.Env.Hosts[path.From].Dial, s.Config.Network.Backend().Port)
			})
		}
	}
	checks = append(checks, func() string { return checkEndpoint(ctx, s) })
	if ip := s.Actual.State.APIAddress; ip != "" && len(ready) > 0 {
		checks = append(checks, func() string { return checkAPIAddress(ctx, s, ready[0].Name, ip) })
	}
	problems := make([]string, len(checks))
	observe.Each(checks, s.Options.Parallel, func(i int, check func() string) { problems[i] = check() })
	slices.Sort(problems)
	return slices.DeleteFunc(problems, func(problem string) bool { return problem == "" })
}

func checkKubelet(ctx context.Context, api *kube.Client, node string) string {
	if err := api.ReachKubelet(ctx, node); err != nil {
		return fmt.Sprintf("the API server cannot reach the kubelet of %s, so logs and exec fail there: "+
			"open port %d/tcp (%v)",
			node, services.KubeletPort, err)
	}
	return ""
}

func checkEndpoint(ctx context.Context, s *observe.Session) string {
	keys, endpoint := s.Actual.State, s.Config.APIEndpoint
	switch served, err := observe.AtEndpoint(ctx, s); {
	case err != nil:
		return fmt.Sprintf("api_endpoint %s does not answer, so the kubeconfig does not work: %v", endpoint, err)
	case served == nil || keys.PKI.HasLeaf(served):
	case keys.EndpointUnproven || !keys.PKI.Authorities[pki.KubernetesCA].Signed(served):
		return fmt.Sprintf("api_endpoint %s leads to another cluster: point it at this cluster's control plane",
			endpoint)
	}
	return ""
}

func checkAPIAddress(ctx context.Context, s *observe.Session, from, ip string) string {
	if err := address.ReachAPI(ctx, s.Env, from, ip); err != nil {
		return fmt.Sprintf("load_balancer.api_address %s does not lead to the API, so the kubeconfig does not work: %v",
			ip, err)
	}
	return ""
}

// Connected asks the API for each kubelet that it reaches through the tunnel.
// The result has only the nodes that use the tunnel.
func Connected(ctx context.Context, s *observe.Session) map[string]bool {
	nodes := phase.Nodes(s.Config.Nodes).Where(s.Config.ReachedByTunnel)
	reached := make([]bool, len(nodes))
	// All at once, so that the nodes that are offline cost one timeout in all.
	observe.Each(nodes, max(1, len(nodes)), func(i int, n config.Node) {
		knownOffline := slices.Contains(s.Deferred, n.Name) && kube.NotReady(s.Actual.API.Node(n.Name)) != ""
		reached[i] = s.Actual.API != nil && !knownOffline && s.Env.API.ReachKubelet(ctx, n.Name) == nil
	})
	connected := map[string]bool{}
	for i, n := range nodes {
		connected[n.Name] = reached[i]
	}
	return connected
}
