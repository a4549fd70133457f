package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"gopkg.in/yaml.v3"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
)

// checkIdentity refuses hosts that are not this file's cluster, or not the nodes that it says. The state must have been chosen.
func (s *session) checkIdentity(ctx context.Context, local *state.State) error {
	if !s.options.Rename {
		if err := plan.CheckName(s.config, s.clusterNames(ctx)); err != nil {
			return err
		}
	}
	if local == nil {
		if err := s.checkKubeconfig(); err != nil {
			return err
		}
	}
	return plan.CheckMachines(s.config, s.world)
}

// clusterNames is [plan.World.ClusterNames]. A state of format 1 has no name, and its hosts have none either:
// the name is then the one in the cluster.yml that the cluster keeps, or else the one in the kubeconfig.
func (s *session) clusterNames(ctx context.Context) []string {
	keys := s.world.State
	if names := s.world.ClusterNames(); names != nil || keys == nil || !keys.Established || s.world.Fresh() {
		return names
	}
	if s.useKeys(keys) == nil {
		applied := struct {
			Name string `yaml:"cluster_name"`
		}{"local"}
		if text, err := s.env.API.AppliedFile(ctx); err == nil && yaml.Unmarshal([]byte(text), &applied) == nil {
			return []string{applied.Name}
		}
	}
	if admin, err := clientcmd.Load([]byte(s.world.Kubeconfig)); err == nil && len(admin.Clusters) == 1 {
		return slices.Collect(maps.Keys(admin.Clusters))
	}
	return nil
}

// checkKubeconfig tells two clusters of one name apart in a folder that has no state.
func (s *session) checkKubeconfig() error {
	admin, err := clientcmd.RESTConfigFromKubeConfig([]byte(s.world.Kubeconfig))
	if err != nil || s.world.State == nil || len(admin.CAData) == 0 {
		return nil //nolint:nilerr // there is nothing to go by
	}
	if s.world.State.PKI.Authorities[pki.KubernetesCA].IsAmong(string(admin.CAData)) {
		return nil
	}
	return fmt.Errorf("%s is of another cluster than the one on these hosts, or from before its CA was rotated; nothing was changed\n"+
		"check the nodes' addresses; if they are right, run `slipway util get-kubeconfig`", s.files.Kubeconfig)
}

// checkBeforeHelpers keeps a run from starting or replacing a helper among the hosts of another cluster.
// It costs a look at the hosts, so it is left out if every helper is as it should be.
func (s *session) checkBeforeHelpers(ctx context.Context) error {
	helper, err := s.helperSpec()
	if err != nil || s.world.Fresh() {
		return err
	}
	if !slices.ContainsFunc(s.nodes, func(n config.Node) bool {
		current := s.world.Hosts[n.Name].Containers[helper.Name]
		return !current.Running || len(helper.Differences(current)) > 0
	}) {
		return nil
	}
	if err := s.gatherFacts(ctx, s.nodes); err != nil {
		return err
	}
	if s.world.State != nil {
		if err := plan.CheckOwner(s.config, s.world); err != nil {
			return err
		}
	}
	if s.options.Rename {
		return nil
	}
	return plan.CheckName(s.config, s.world.ClusterNames())
}
