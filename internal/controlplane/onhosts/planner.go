// Package onhosts is the control plane that runs in containers on the cluster's own hosts.
package onhosts

import (
	"errors"
	"fmt"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/controlplane"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/component"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
)

// Kind is the [controlplane.Kind] of a cluster.yml with etcd and control-plane nodes.
type Kind struct{ Config *config.Config }

// Location implements [controlplane.Kind].
func (Kind) Location(actual.Cluster) state.Hosted { return state.Hosted{} }

// CheckLocation implements [controlplane.Kind].
func (Kind) CheckLocation(seen actual.Cluster, restoring bool) error {
	ontoNewHosts := restoring && seen.Empty()
	if seen.Established() && seen.State.Hosted.Namespace != "" && !ontoNewHosts {
		return controlplane.ErrCannotMove
	}
	return nil
}

// EtcdFolder implements [controlplane.Kind].
func (k Kind) EtcdFolder() string { return services.FoldersOf(k.Config).Etcd }

// Endpoint implements [controlplane.Kind].
func (Kind) Endpoint(actual.Cluster) (services.Endpoint, error) { return services.Endpoint{}, nil }

// Survivor implements [controlplane.Kind].
func (k Kind) Survivor(nameOrAddress string) (string, error) {
	for _, n := range k.Config.NodesWith(config.Etcd) {
		if n.IsCalled(nameOrAddress) {
			return n.Name, nil
		}
	}
	const fix = "set --from to the hostname_override or address of the etcd node whose data is to be kept"
	if nameOrAddress == "" {
		return "", errors.New(fix)
	}
	return "", fmt.Errorf("cluster.yml has no etcd node %q: %s", nameOrAddress, fix)
}

// LogAdvice implements [controlplane.Kind].
func (Kind) LogAdvice() string { return "give its hostname_override or address" }

// Planner implements [controlplane.Kind].
func (Kind) Planner(*desired.Cluster) (controlplane.Planner, error) { return planner{}, nil }

// Access implements [controlplane.Kind].
func (Kind) Access(env *plan.Env) controlplane.Access { return &access{env: env} }

type planner struct{}

func (planner) CheckReachable(in phase.Input) error {
	if len(in.Online.With(config.ControlPlane)) == 0 {
		return errors.New("no control-plane host can be reached")
	}
	return nil
}

func (planner) EtcdPlaces(in phase.Input) (now, afterwards []string) {
	hosts := in.Online.With(config.Etcd).Names()
	return hosts, hosts
}

func (planner) EtcdChange(in phase.Input) phase.EtcdChange {
	var change phase.EtcdChange
	for _, c := range in.Changes.Rolling(services.Etcd) {
		change.NeedsSnapshot = change.NeedsSnapshot || c.ChangesImage()
		change.Differences = append(change.Differences, c.Differences...)
	}
	return change
}

func (planner) APIServersUse(in phase.Input, encryption string) bool {
	file, seen := services.EncryptionFile(in.Config, encryption), false
	for _, n := range in.Config.NodesWith(config.ControlPlane) {
		h := in.Host(n.Name)
		if h == nil {
			return false
		}
		if !h.Has(services.APIServer) {
			continue
		}
		if !h.LastHealthy(services.APIServer).StartedWith(file) || !h.Containers[services.APIServer].StartedWith(file) {
			return false
		}
		seen = true
	}
	return seen
}

func (planner) CopyState(*plan.Builder, phase.Input, *state.State) []plan.Step { return nil }

func (planner) Images() []string { return nil }

func (planner) OutlivesNodes() bool { return false }

func (planner) Check(*plan.Builder, phase.Input) error { return nil }

func (planner) AwaitAddress(*plan.Builder, phase.Input) error { return nil }

func (planner) RepairEtcd(*plan.Builder, phase.Input) error { return nil }

// StartEtcd first deletes the files of a restore that failed before it changed any data.
func (planner) StartEtcd(b *plan.Builder, in phase.Input) error {
	var leftovers []plan.Step
	for _, n := range in.Online.With(config.Etcd) {
		if in.Host(n.Name).Exists(in.Folders().RestoreDir()) {
			leftovers = append(leftovers, ClearRestoreDir{Host: n.Name, Folders: in.Folders()})
		}
	}
	b.Add("Delete an interrupted restore's files", leftovers...)
	// A member is healthy only once it has a quorum.
	b.AddTogether("Start etcd", component.Starts(in, services.Etcd)...)
	return nil
}

func (planner) ChangeEtcd(b *plan.Builder, in phase.Input) error {
	err := component.RollTier(services.EtcdTier)(b, in)
	b.AddRolling("Join etcd", 1, in.Members.Joining...)
	return err
}

func (planner) RollServers(b *plan.Builder, in phase.Input) error {
	start := component.StartTier("API servers", services.APITier)
	return phase.Sequence(start, component.RollTier(services.APITier))(b, in)
}
