package observe

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/static"
)

// readStaticPods asks the kubelets that have or get static pods, and reads the policies that could select those pods.
func readStaticPods(ctx context.Context, s *Session, d *desired.Cluster) (err error) {
	api := s.Actual.API
	if api == nil {
		return nil
	}
	api.StaticPods = map[string][]corev1.Pod{}
	nodes := phase.Nodes(s.Nodes).Where(func(n config.Node) bool {
		return api.Node(n.Name) != nil && static.Concerns(d, n.Name, s.Actual.Hosts[n.Name])
	})
	Each(nodes, s.Options.Parallel, func(_ int, n config.Node) {
		pods, err := static.Running(ctx, s.Env.API, n.Name)
		if err != nil {
			s.Options.Log.Debug(err) // its pods then count as not running
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		api.StaticPods[n.Name] = pods
	})
	if static.NeedsPolicies(d) {
		api.Policies, err = s.Env.API.NetworkPolicies(ctx)
	}
	return err
}
