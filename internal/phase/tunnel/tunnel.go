// Package tunnel plans Konnectivity, through which the API servers reach edge nodes and a hosted cluster's workers.
package tunnel

import (
	"slices"

	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/component"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/services"
)

func onServerHost(in phase.Input) func(phase.Change) bool {
	return func(c phase.Change) bool { return in.Desired.Runs(c.Host, services.TunnelServer) }
}

// StartServers comes before the API servers, which need the tunnel for every webhook.
// The server and the agent of one host change together.
func StartServers(b *plan.Builder, in phase.Input) error {
	giveUpOfflineNodes(b, in)
	var starts, rolls []plan.Step
	for _, change := range in.Changes.Of(services.InTiers(services.TunnelTier)...).Where(onServerHost(in)) {
		switch {
		case change.Step == nil:
		// With a new port, a running container is not seen to serve.
		case change.Deploys && in.Host(change.Host).Containers[change.Name()].Running:
			rolls = append(rolls, change.Step)
		default:
			starts = append(starts, change.Step)
		}
	}
	b.Add("Start the tunnel", starts...)
	b.AddRolling("Roll the tunnel", 1, rolls...)
	return nil
}

// StartAgents comes after the workers' API proxies, through which the agents dial.
func StartAgents(b *plan.Builder, in phase.Input) error {
	replaceGuarded(b, in, services.APIProxy)
	replaceGuarded(b, in, services.TunnelAgent)
	agents := slices.DeleteFunc(in.Changes.Of(services.TunnelAgent), onServerHost(in))
	agents = agents.Where(func(c phase.Change) bool { return !c.Guarded })
	var atOnce int
	// Any of the workers may then carry a webhook's call, so they never all restart at once.
	if in.Config.TunnelsAllNodes() {
		atOnce = (len(in.Online) + 1) / 2
	}
	b.AddRolling("Connect the workers", atOnce, agents.Steps()...)
	recordServers(b, in)
	return nil
}

// replaceGuarded tries a change at one site first, so that a mistake cuts off only that site.
func replaceGuarded(b *plan.Builder, in phase.Input, name string) {
	var steps []plan.Step
	for _, change := range in.Changes.Of(name) {
		if change.Guarded {
			steps = append(steps, GuardedDeploy{change.Step.(component.Deploy), in.Host(change.Host).DockerSocket})
		}
	}
	if len(steps) > 0 {
		b.Add("Replace "+name+" at one site", steps[0])
		b.AddIndependent("Replace "+name+" at the other sites", steps[1:]...)
	}
}

// Await waits until the API servers reach each kubelet that is behind the tunnel.
func Await(b *plan.Builder, in phase.Input) error {
	if !b.ChangesCluster() || in.APIServersHeldBack() {
		return nil
	}
	var steps []plan.Step
	for _, n := range in.Online.Where(in.Config.ReachedByTunnel) {
		steps = append(steps, AwaitKubelet{Host: n.Name})
	}
	b.Add("Wait for the tunnel", steps...)
	tryWayIn(b, in)
	return nil
}

// Close removes the tunnel's containers where they are no longer needed.
func Close(b *plan.Builder, in phase.Input) error {
	// An API server that was held back still depends on the tunnel.
	if !in.APIServersHeldBack() {
		removals := component.Removals(in, in.State.Nodes, services.StoppedWith(services.StopTunnel)...)
		b.Add("Close the tunnel", removals...)
	}
	return nil
}
