package component

import (
	"slices"

	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/services"
)

// StartTier is the phase that starts, all at once, the components of some tiers that are not serving.
func StartTier(title string, tiers ...services.Tier) phase.Func {
	return func(b *plan.Builder, in phase.Input) error {
		b.Add("Start "+title, Starts(in, services.InTiers(tiers...)...)...)
		return nil
	}
}

// Starts returns the steps of the components that are not serving. Nothing more can be lost by running them at once.
func Starts(in phase.Input, names ...string) []plan.Step {
	var steps []plan.Step
	for _, change := range in.Changes.Of(names...) {
		hasOwnStage := change.Rolls() || change.Late || change.Renews || change.Guarded
		if change.Step == nil || hasOwnStage {
			continue
		}
		// No pod can need the CNI plugins before a host's first containerd runs.
		firstRuntime := change.Name() == services.Containerd && !in.Host(change.Host).Has(services.Containerd)
		if firstRuntime && NeedsPlugins(in, change.Host) {
			steps = append(steps, InstallPlugins{Host: change.Host, Plugins: in.Desired.Plugins()})
		}
		steps = append(steps, change.Step)
	}
	return steps
}

// NeedsPlugins reports whether a host lacks the current CNI plugins.
func NeedsPlugins(in phase.Input, host string) bool {
	h := in.Host(host)
	if len(h.StaleFiles(in.Desired.Plugins().Receipt)) > 0 {
		return true
	}
	return h.Facts != nil && slices.ContainsFunc(services.PluginPaths(), func(file string) bool {
		return !h.Exists(file)
	})
}

// UpdatePlugins installs the CNI plugins on the hosts where containerd runs already.
func UpdatePlugins(b *plan.Builder, in phase.Input) error {
	var steps []plan.Step
	for _, n := range in.Chosen() {
		if NeedsPlugins(in, n.Name) && in.Host(n.Name).Has(services.Containerd) {
			steps = append(steps, InstallPlugins{Host: n.Name, Plugins: in.Desired.Plugins()})
		}
	}
	b.Add("Install CNI plugins", steps...)
	return nil
}

// StartLateProxies starts the API proxy on each host whose API server has just been removed.
func StartLateProxies(b *plan.Builder, in phase.Input) error {
	b.Add("Start API proxies", in.Changes.Where(func(c phase.Change) bool { return c.Late }).Steps()...)
	return nil
}
