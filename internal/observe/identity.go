package observe

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"gopkg.in/yaml.v3"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/adopt/guard"
	"github.com/slipway-k8s/slipway/internal/phase/preflight"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
)

// CheckHosts refuses hosts on which something else has Slipway's container names. It needs no helper container.
func CheckHosts(seen actual.Cluster) error {
	return errors.Join(guard.CheckHosts(seen), preflight.CheckNameConflicts(seen))
}

// CheckOwner refuses hosts that hold another cluster than the state's.
func CheckOwner(c *config.Config, seen actual.Cluster) error {
	return errors.Join(preflight.CheckOwner(c, seen), guard.CheckCA(c, seen))
}

// CheckIdentity refuses hosts that are not the cluster, or not the nodes, that cluster.yml says.
// The state must have been chosen. The workstation's own state may be nil.
func CheckIdentity(ctx context.Context, s *Session, local *state.State) error {
	if !s.Options.Rename {
		if err := preflight.CheckName(s.Config, ClusterNames(ctx, s)); err != nil {
			return err
		}
	}
	if local == nil {
		if err := checkKubeconfig(s.Actual, s.Env.Files.Kubeconfig); err != nil {
			return err
		}
	}
	return preflight.CheckMachines(s.Config, s.Actual)
}

// ClusterNames lists the names that the cluster on the hosts has. A state of format 1 and its hosts have no name:
// the name is then the one in the cluster.yml that the cluster stores, or else the one in the kubeconfig.
func ClusterNames(ctx context.Context, s *Session) []string {
	if names := s.Actual.Names(); names != nil || !s.Actual.Established() || s.Actual.Empty() {
		return names
	}
	if s.UseKeys(s.Actual.State) == nil {
		applied := struct {
			Name string `yaml:"cluster_name"`
		}{"local"}
		text, err := s.Env.API.AppliedFile(ctx)
		if err == nil && yaml.Unmarshal([]byte(text), &applied) == nil {
			return []string{applied.Name}
		}
	}
	if admin, err := clientcmd.Load([]byte(s.Actual.Kubeconfig)); err == nil && len(admin.Clusters) == 1 {
		return slices.Collect(maps.Keys(admin.Clusters))
	}
	return nil
}

// checkKubeconfig tells two clusters of one name apart, in a folder that has no state.
func checkKubeconfig(seen actual.Cluster, path string) error {
	admin, err := clientcmd.RESTConfigFromKubeConfig([]byte(seen.Kubeconfig))
	if err != nil || seen.State == nil || len(admin.CAData) == 0 {
		return nil //nolint:nilerr // there is no CA to compare
	}
	if seen.State.PKI.Authorities[pki.KubernetesCA].IsAmong(string(admin.CAData)) {
		return nil
	}
	return fmt.Errorf("%s is of another cluster than the one on these hosts, or from before its CA was rotated; "+
		"nothing was changed\ncheck the nodes' addresses; if they are right, run `slipway util get-kubeconfig`", path)
}

// CheckBeforeHelpers keeps a run from starting or replacing a helper on the hosts of another cluster.
// It costs a read of the hosts, so it does nothing if every helper is up to date.
func CheckBeforeHelpers(ctx context.Context, s *Session) error {
	lacking, err := withoutHelper(s)
	if err != nil || s.Actual.Empty() || len(lacking) == 0 {
		return err
	}
	if err := s.ReadHosts(ctx, s.Nodes); err != nil {
		return err
	}
	return checkWhoseHosts(s)
}

func checkWhoseHosts(s *Session) error {
	if s.Actual.State != nil {
		if err := CheckOwner(s.Config, s.Actual); err != nil {
			return err
		}
	}
	if s.Options.Rename {
		return nil
	}
	return preflight.CheckName(s.Config, s.Actual.Names())
}
