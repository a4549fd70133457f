// Package rotation plans the rotations of CAs, the service-account key and the encryption key.
// Each phase of a rotation is a desired state. The functions here end a plan that makes the current phase hold:
// they pass its gate, and record the next phase.
package rotation

import (
	"errors"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/addon"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
)

// NeedsConsumers reports whether a plan depends on [actual.Consumers].
func NeedsConsumers(asked phase.Rotate, s *state.State) bool {
	caPauses := asked.CA && s.Rotations.CA.Phase == state.Pods
	return caPauses || asked.Tokens && s.Rotations.Tokens.Phase == state.Pods
}

// Check refuses a rotation that would also change the cluster's nodes or version, or that a host would miss.
func Check(in phase.Input) error {
	old := in.Actual.State
	if old.Rehearsal {
		return errors.New("this cluster is a rehearsal, whose keys are new already\n" +
			"rotate the keys of the real cluster")
	}
	sameNodes := slices.EqualFunc(old.Nodes, in.State.Nodes, func(a, b state.Node) bool {
		return a.Name == b.Name && !b.Leaving && slices.Equal(a.Roles, b.Roles)
	})
	if !sameNodes || old.Version != in.Desired.Version.String() {
		return errors.New("the nodes or the version in cluster.yml differ from the cluster's\n" +
			"run `slipway up` first, or put cluster.yml back")
	}
	if asked := in.Options.Rotate; (asked.CA || asked.Tokens) && len(in.Unreachable) > 0 {
		return errors.New("this rotation needs every host\n" +
			"bring back the hosts that cannot be reached, or remove them from cluster.yml and run `slipway up`")
	}
	return nil
}

// awaitMounts waits on each host until its running pods have the new CA, or a token of the new key.
func awaitMounts(b *plan.Builder, in phase.Input, await AwaitMounts) {
	var steps []plan.Step
	for _, n := range in.Online {
		await.Host, await.Folder = n.Name, in.Folders().Kubelet
		steps = append(steps, await)
	}
	b.Add("Wait for pods to get the new key", steps...)
}

// awaitAddOns waits for the built-in add-ons' new pods. It reports whether the user's pods are known.
func awaitAddOns(b *plan.Builder, in phase.Input) (podsKnown bool) {
	addon.AwaitRestart(b, in)
	if in.Actual.API == nil {
		b.NeedsReplan = true
	}
	return in.Actual.API != nil
}

// podsBefore names the user's pods that use a key, and started before a time on the workstation's clock.
func podsBefore(in phase.Input, since time.Time, usesKey func(kube.Consumer) bool) []string {
	var names []string
	for _, pod := range in.Actual.API.Consumers.Pods {
		var ahead time.Duration
		if h := in.Host(pod.Node); h != nil {
			ahead = h.Info.ClockAhead
		}
		if usesKey(pod) && !pod.AddOn && pod.Started.Before(since.Add(ahead)) {
			names = append(names, "pod "+pod.Name)
		}
	}
	return names
}
