package addon

import (
	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/templates"
)

// podsCanBeReady is false while a host is down, since its pods never become ready, and also with no pod network.
func podsCanBeReady(in phase.Input) bool {
	return len(in.Unreachable) == 0 && len(in.Online) > 0 && in.Config.Network.Plugin != config.None
}

// AwaitWorkloads waits for each workload that this run applies, or that is not ready.
// So every run fails for as long as a workload is broken.
func AwaitWorkloads(b *plan.Builder, in phase.Input) error {
	if !podsCanBeReady(in) {
		return nil
	}
	var steps []plan.Step
	waitFor := func(o templates.Object, affected bool) {
		seen := in.Actual.API.Object(o.Ref)
		// A run that has not read the user's manifests, such as a rotation, waits only for what it applies.
		mustCheck := in.Actual.Sources.Own && (affected || seen.Waiting != "")
		switch {
		case !kube.Awaited(o.Ref):
		case seen.Drift != kube.Same, mustCheck:
			timeout := in.Config.AddonTimeout.Value()
			steps = append(steps, AwaitRollout{Object: o.Ref, Timeout: timeout, Reason: seen.Waiting})
		case seen.Waiting != "":
			b.Warn(o.String() + " is not ready: " + seen.Waiting)
		}
	}
	changed := b.ChangesCluster()
	for _, o := range in.Desired.AddOns {
		waitFor(o, changed)
	}
	for _, o := range in.Desired.UserObjects {
		mayRunOffline := kube.Rolls(o.Ref) && len(in.Deferred) > 0
		if !in.APIUnseen() && !mayRunOffline {
			waitFor(o, false)
		}
	}
	b.Add("Wait for the add-ons", steps...)
	return nil
}

// AwaitRestart waits until every pod of the built-in add-ons has the current template.
func AwaitRestart(b *plan.Builder, in phase.Input) {
	// With the user's own pod network, DNS may never have run.
	neverRan := in.Config.Network.Plugin == config.None && !in.Actual.API.DNSAvailable()
	if neverRan || len(in.Unreachable) > 0 {
		return
	}
	var steps []plan.Step
	for _, o := range Select(Select(in.Desired.AddOns, kube.Rolls), kube.Awaited) {
		steps = append(steps, AwaitRollout{Object: o.Ref, Timeout: in.Config.AddonTimeout.Value()})
	}
	b.Add("Wait for the add-ons to restart", steps...)
}
