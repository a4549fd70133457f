package rotation

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/persist"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
)

// AdvanceTokens ends the current phase of a rotation of the service-account key.
func AdvanceTokens(b *plan.Builder, in phase.Input) error {
	current := in.State.Rotations.Tokens.Phase
	if current == "" {
		return nil
	}
	if !in.Options.Rotate.Tokens {
		b.Warn("the old service-account key is still accepted: " +
			"`slipway cert rotate --service-account --finish` removes it")
		return nil
	}
	// The phase would not hold for a component that is held back.
	if !in.ReachesEverything() {
		return nil
	}
	switch current {
	case state.Trust:
		persist.RecordAndReplan(b, in, "next, the new key signs tokens", func(s *state.State) {
			s.PKI.Tokens, s.Rotations.Tokens.Phase = s.PKI.Tokens.Promote(), state.Switch
		})
	case state.Switch:
		awaitMounts(b, in, AwaitMounts{KeyID: in.State.PKI.Tokens.KeyID()})
		persist.RecordAndReplan(b, in, "next, pods restart with new tokens", func(s *state.State) {
			s.Rotations.Tokens.Phase = state.Pods
		})
	case state.Pods:
		return removeOldTokenKey(b, in)
	case state.Drop:
		persist.Record(b, in, "the old service-account key is gone", func(s *state.State) {
			s.Rotations.Tokens = state.Rotation{}
		})
	}
	return nil
}

func removeOldTokenKey(b *plan.Builder, in phase.Input) error {
	if !awaitAddOns(b, in) {
		return nil
	}
	dependents := podsBefore(in, in.State.Rotations.Tokens.Since, func(c kube.Consumer) bool { return c.Token })
	secrets := in.Actual.API.Consumers.TokenSecrets
	for _, name := range slices.Sorted(maps.Keys(secrets)) {
		if pki.KeyIDOf(secrets[name]) != in.State.PKI.Tokens.KeyID() {
			dependents = append(dependents, "Secret "+name)
		}
	}
	switch asked := in.Options.Rotate; {
	case !asked.FinishTokens:
		b.Pauses = append(b.Pauses, plan.Pause{Tokens: true, Dependents: dependents})
		return nil
	case dependents != nil && !asked.Force:
		return fmt.Errorf("these pods and Secrets may still hold a token of the old key:\n  %s\n"+
			"restart the pods and create the Secrets again, or add --force", strings.Join(dependents, "\n  "))
	case dependents != nil:
		b.Warn("any old token that these pods and Secrets still hold stops working: " + plan.ShortList(dependents))
	}
	persist.RecordAndReplan(b, in, "next, the old service-account key is removed", func(s *state.State) {
		s.PKI.Tokens, s.Rotations.Tokens.Phase = s.PKI.Tokens.DropOld(), state.Drop
	})
	return nil
}
