package node

import (
	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/services"
)

// AwaitCluster is the phase that waits for the nodes and cluster DNS, unless they are ready and nothing has changed.
func AwaitCluster(title string) phase.Func {
	return func(b *plan.Builder, in phase.Input) error {
		// No node can be Ready before the user's own pod network is there.
		if in.Config.Network.Plugin == config.None {
			return nil
		}
		api := in.Actual.API
		ready := AwaitReady{Nodes: in.Online.Names(), NoDNS: !in.Desired.HasDNS(api)}
		if api != nil {
			if waiting := api.Waiting(ready.Nodes, !ready.NoDNS); len(waiting) > 0 {
				ready.Reason = waiting[0]
			}
		}
		if ready.Reason != "" || b.ChangesCluster() {
			b.Add(title, ready)
		}
		return nil
	}
}

// AwaitNewKubelets keeps a run from believing a Ready that an earlier machine, or a snapshot, has left in the API.
func AwaitNewKubelets(b *plan.Builder, in phase.Input) error {
	var steps []plan.Step
	for _, change := range in.Changes.Of(services.Kubelet).Deploying() {
		mayHaveStatus := in.APIUnseen() || in.Actual.API.Node(change.Host) != nil
		if !change.Rolls() && mayHaveStatus {
			steps = append(steps, AwaitKubelet{Host: change.Host})
		}
	}
	b.Add("Wait for the new kubelets", steps...)
	return nil
}
