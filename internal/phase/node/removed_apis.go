package node

import (
	"fmt"
	"slices"

	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/services"
)

// UpgradesAPIServers reports whether some API server runs an older minor than cluster.yml asks for.
func UpgradesAPIServers(d *desired.Cluster, seen actual.Cluster) bool {
	running := seen.RunningVersions(services.APIServer)
	return len(running) > 0 && running[0].Minor < d.Version.Minor
}

// RemovedAPIs describes the APIs that clients have called, and that the new version no longer has.
func RemovedAPIs(in phase.Input) []string {
	if in.Actual.API == nil {
		return nil
	}
	var removed []string
	for _, api := range in.Actual.API.DeprecatedAPIs {
		if api.RemovedIn <= in.Desired.Version.Minor {
			removed = append(removed, fmt.Sprintf("%s, which Kubernetes 1.%d removes", api.Name, api.RemovedIn))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(removed)))
}

// WarnOfRemovedAPIs tells a run's user what a preview shows as its impact.
func WarnOfRemovedAPIs(b *plan.Builder, in phase.Input) error {
	if in.Options.Preview {
		return nil
	}
	for _, api := range RemovedAPIs(in) {
		b.Warn("a client has called " + api + "; the audit log names the client")
	}
	return nil
}
