package rotation

import (
	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/persist"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
)

// AdvanceEncryption ends the current phase of a change to the encryption of Secrets.
func AdvanceEncryption(b *plan.Builder, in phase.Input) error {
	current := in.State.Rotations.Encryption.Phase
	if current == "" {
		return nil
	}
	// An etcd host that lacks the new key would take snapshots that nothing reads.
	if in.APIServersHeldBack() || len(in.Unreachable.With(config.Etcd)) > 0 {
		b.Warn("the change of encryption waits for a run that reaches every etcd and control-plane host")
		return nil
	}
	if current == state.Switch || current == state.Rewrite {
		b.Add("Rewrite Secrets", RewriteSecrets{})
	}
	reasons := map[state.Phase]string{
		state.Trust:   "next, Secrets are written with the new encryption",
		state.Switch:  "no Secret is stored with the old encryption now",
		state.Rewrite: "every Secret has been rewritten",
		state.Drop:    "the old encryption is gone",
	}
	persist.RecordAndReplan(b, in, reasons[current], (*state.State).AdvanceEncryption)
	return nil
}
