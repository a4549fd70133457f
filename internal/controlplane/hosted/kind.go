// Package hosted is the control plane that runs as pods in a namespace of another cluster, the host cluster.
package hosted

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/controlplane"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/hosting"
	"github.com/slipway-k8s/slipway/internal/phase/preflight"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
)

// Kind is the [controlplane.Kind] of a cluster.yml that has the key hosted.
type Kind struct{ Config *config.Config }

// Location implements [controlplane.Kind].
func (k Kind) Location(seen actual.Cluster) state.Hosted {
	settings, location := k.Config.Hosted, cmp.Or(seen.State, &state.State{}).Hosted
	if !seen.Established() || seen.HostCluster.ClusterID == "" {
		location.Members = settings.Etcd.Replicas
	}
	location.Namespace, location.ServiceType = settings.Namespace, settings.ServiceType
	location.Storage = settings.Etcd.Storage.String()
	location.Endpoint = cmp.Or(seen.HostCluster.Endpoint, location.Endpoint)
	return location
}

// CheckLocation implements [controlplane.Kind]. It runs before the lock is taken, which would create the namespace.
func (k Kind) CheckLocation(seen actual.Cluster, restoring bool) error {
	s, theirs, namespace := seen.State, seen.HostCluster.ClusterID, k.Config.Hosted.Namespace
	if s != nil && theirs != "" && theirs != s.ClusterID {
		return preflight.OtherCluster("the namespace "+namespace, theirs, s.ClusterID)
	}
	switch {
	case !seen.Established(), restoring && seen.Empty():
	case s.Hosted.Namespace == "":
		return controlplane.ErrCannotMove
	case theirs == "" && !restoring:
		return fmt.Errorf("the namespace %s of that host cluster does not hold this cluster, "+
			"which was in the namespace %s\n"+
			"check hosted.kubeconfig, context and namespace; if the control plane is lost, "+
			"run `slipway etcd snapshot-restore`",
			namespace, s.Hosted.Namespace)
	}
	return nil
}

// EtcdFolder implements [controlplane.Kind].
func (Kind) EtcdFolder() string { return config.EtcdMount }

// Endpoint implements [controlplane.Kind].
func (k Kind) Endpoint(seen actual.Cluster) (services.Endpoint, error) {
	endpoint := cmp.Or(seen.State, &state.State{}).Hosted.Endpoint
	endpoint.Address = cmp.Or(k.Config.Hosted.AdvertiseAddress, endpoint.Address)
	if endpoint.Address == "" {
		return endpoint, errors.New("the control plane's address is not known yet, and its certificate needs it: " +
			"set hosted.advertise_address")
	}
	return endpoint, nil
}

// Survivor implements [controlplane.Kind].
func (Kind) Survivor(string) (string, error) {
	return "", errors.New("a hosted etcd cannot be rebuilt from one member: run `slipway etcd snapshot-restore`")
}

// LogAdvice implements [controlplane.Kind].
func (k Kind) LogAdvice() string {
	return fmt.Sprintf("for the control plane, use `kubectl -n %s logs` in the host cluster", k.Config.Hosted.Namespace)
}

// Planner implements [controlplane.Kind].
func (k Kind) Planner(d *desired.Cluster) (controlplane.Planner, error) {
	plane, err := hosting.Describe(d.Cluster)
	return planner{plane}, err
}

// Access implements [controlplane.Kind].
func (k Kind) Access(env *plan.Env) controlplane.Access { return &access{kind: k, env: env} }
