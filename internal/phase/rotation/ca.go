package rotation

import (
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/persist"
	"github.com/slipway-k8s/slipway/internal/phase/tunnel"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
)

// Publish gives the API the accepted CAs.
// It comes before the kubelets start, since they give pods whatever CA the API has then.
func Publish(b *plan.Builder, in phase.Input) error {
	current := in.State.Rotations.CA.Phase
	trustChanges := current == state.Trust || current == state.Drop
	continues := in.Options.Rotate.CA && in.ReachesEverything()
	if in.State.Restored || trustChanges && continues {
		b.Add("Publish the CAs", PublishCAs{OwnRoot: in.Config.Services.KubeController.ExtraArgs["root-ca-file"] != ""})
	}
	return nil
}

// AdvanceCA ends the current phase of a rotation of the CAs.
func AdvanceCA(b *plan.Builder, in phase.Input) error {
	current := in.State.Rotations.CA.Phase
	if current == "" || in.Desired.Constraints.MovesEtcdCA {
		return nil
	}
	if !in.Options.Rotate.CA {
		b.Warn("a rotation of the CAs is under way: `slipway cert rotate --rotate-ca` continues it")
		return nil
	}
	// The phase would not hold for a component that is held back.
	if !in.ReachesEverything() {
		return nil
	}
	switch current {
	case state.Trust:
		awaitMounts(b, in, AwaitMounts{CA: in.State.PKI.Next.CAs[pki.KubernetesCA].Alone()})
		persist.RecordAndReplan(b, in, "next, pods restart with both CAs", setCAPhase(state.Pods))
	case state.Pods:
		switchCAs(b, in)
	case state.Switch:
		removeOldCAs(b, in)
	case state.Drop:
		persist.Record(b, in, "the old CAs are gone", func(s *state.State) {
			s.Rotations.CA = state.Rotation{}
			for i := range s.Nodes {
				s.Nodes[i].CAPhase = ""
			}
		})
	}
	return nil
}

func setCAPhase(next state.Phase) func(*state.State) {
	return func(s *state.State) { s.Rotations.CA.Phase = next }
}

func switchCAs(b *plan.Builder, in phase.Input) {
	if !awaitAddOns(b, in) {
		return
	}
	asked := in.Options.Rotate
	offline := tunnel.Behind(in, state.Trust, state.Pods)
	pods := podsBefore(in, in.State.Rotations.CA.Since, func(c kube.Consumer) bool { return c.CA })
	if len(pods)+len(offline) > 0 && !asked.Force && !asked.FinishCA {
		b.Pauses = append(b.Pauses, plan.Pause{Dependents: pods, Offline: offline})
		return
	}
	if pods != nil {
		b.Warn("unless they read the CA again, these pods cannot reach the API until they are restarted: " +
			plan.ShortList(pods))
	}
	persist.RecordAndReplan(b, in, "next, the new CAs issue every certificate", setCAPhase(state.Switch))
}

func removeOldCAs(b *plan.Builder, in phase.Input) {
	offline := tunnel.Behind(in, state.Switch)
	if offline != nil && !in.Options.Rotate.Force {
		b.Pauses = append(b.Pauses, plan.Pause{Offline: offline, Switched: true})
		return
	}
	if offline != nil {
		b.Warn("these edge nodes lose their tunnel, and cannot reach the cluster until `slipway up` reaches their " +
			"addresses over SSH: " + plan.ShortList(offline))
	}
	persist.RecordAndReplan(b, in, "next, the old CAs are removed", func(s *state.State) {
		s.PKI, s.Rotations.CA.Phase = s.PKI.DropOld(), state.Drop
	})
}
