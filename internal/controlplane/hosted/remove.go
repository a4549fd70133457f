package hosted

import (
	"context"
	"fmt"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/hosting"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

func (a *access) PlanRemoval(ctx context.Context, seen actual.Cluster, deleteVolumes bool) ([]plan.Stage, error) {
	keepsVolumes := a.kind.Config.KeepsEtcdVolumes() && !deleteVolumes
	if seen.HostCluster.ClusterID == "" {
		if err := a.kind.CheckLocation(seen, false); err != nil && keepsVolumes {
			return nil, fmt.Errorf("%w\nto clean only the workers, add --delete-volumes", err)
		}
		return nil, nil
	}
	// The cluster's own record says what is to be kept, whatever cluster.yml says now.
	stored, err := state.Decode(seen.HostCluster.State)
	if err == nil && !deleteVolumes && keepsVolumes == (stored.Hosted.Storage == config.EmptyDir) {
		return nil, fmt.Errorf("hosted.etcd.storage differs from the cluster's storage, which is %q\n"+
			"undo the change in cluster.yml", stored.Hosted.Storage)
	}
	objects, err := a.client.OtherObjects(ctx, !keepsVolumes)
	if err != nil {
		return nil, err
	}
	if keepsVolumes {
		return removal(seen.HostCluster, objects, false), nil
	}
	claims, err := a.client.Claims(ctx)
	return removal(seen.HostCluster, append(claims, objects...), true), err
}

// removal deletes the workloads, and then the other objects in order.
// The state must be the last object, because it lets a later run see that something is left.
func removal(seen hosting.Status, objects []templates.Ref, deletesData bool) []plan.Stage {
	var b plan.Builder
	stopDeployments(&b)
	if deletesData {
		var wipes []plan.Step
		for _, pod := range seen.PodsWithShell() {
			wipes = append(wipes, WipeVolume{Pod: pod})
		}
		b.Add("Empty the volumes", wipes...)
	}
	b.Add("Stop etcd", StopWorkload{Workload: services.Etcd, Destroys: deletesData})
	if len(objects) > 0 {
		b.Add("Delete the rest", Delete{Objects: objects, Destroys: deletesData})
	}
	return b.Stages
}

// Leftovers says what a removal may have missed in a host cluster.
func Leftovers(seen actual.Cluster) []string {
	was := seen.State.Hosted
	switch {
	case was.Namespace == "" || !seen.Established():
	case seen.HostCluster.ClusterID == "":
		return []string{"the control plane in the namespace " + was.Namespace + " was not found, and was not removed"}
	case was.Storage != config.EmptyDir && len(seen.HostCluster.PodsWithShell()) < was.Members:
		return []string{"not every member's pod was running, so its volume (" + was.Storage + ") was not emptied"}
	}
	return nil
}
