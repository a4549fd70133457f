package state

import (
	"bytes"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway/services"
)

// A Phase is how far a rotation has come. A phase is recorded only after every host has reached the previous
// phase, so hosts are never more than one phase apart.
type Phase string

// The phases. CAs go through them in this order; the service-account key
// has Switch before Pods, and the encryption key has no Pods.
const (
	Trust  Phase = "trust"  // the new key is accepted, and not used
	Pods   Phase = "pods"   // pods have the new key; pods that read it only at start must restart
	Switch Phase = "switch" // the new key is used, and the old one still accepted
	Drop   Phase = "drop"   // the old key is being removed
	// Rewrite stands alone: Secrets are to be stored again, and no key is dropped.
	Rewrite Phase = "rewrite"
)

// A Rotation is zero if no rotation is in progress.
type Rotation struct {
	Phase Phase `json:"phase"`
	// Since is a time, on the workstation's clock, by which every pod had been given the new key.
	Since time.Time `json:"since,omitzero"`
}

// Rotations are the rotations in progress.
type Rotations struct {
	CA         Rotation `json:"ca,omitzero"`
	Tokens     Rotation `json:"serviceAccount,omitzero"`
	Encryption Rotation `json:"encryption,omitzero"`
}

// Encrypts reports whether Secrets are written with a key of ours.
func (s *State) Encrypts() bool {
	return len(s.Encryption) > 0 && s.Encryption[0].Provider != services.Plain
}

// EncryptionConfig is what the API servers are given.
func (s *State) EncryptionConfig() string {
	return services.EncryptionConfig(s.Encryption, s.CustomEncryption)
}

// keys returns a copy of the encryption keys. The list is never empty.
func (s *State) keys() []services.EncryptionKey {
	if len(s.Encryption) == 0 {
		return []services.EncryptionKey{{Provider: services.Plain}}
	}
	return slices.Clone(s.Encryption)
}

// BeginEncryption starts the move to a new key, or to no encryption. The new key is added at the end of the list.
func (s *State) BeginEncryption(next services.EncryptionKey) {
	s.Encryption, s.Rotations.Encryption.Phase = append(s.keys(), next), Trust
}

// AbandonEncryptionUnless cancels a move that has written nothing yet, unless the move leads to the wanted setting.
func (s *State) AbandonEncryptionUnless(encrypted bool) {
	if s.Rotations.Encryption.Phase != Trust {
		return
	}
	last := len(s.Encryption) - 1
	nextEncrypts := s.Encryption[last].Provider != services.Plain
	if nextEncrypts == encrypted {
		return
	}
	s.Encryption, s.Rotations.Encryption = s.Encryption[:last], Rotation{}
	if last == 1 && !s.Encrypts() {
		s.Encryption = nil
	}
}

// AdvanceEncryption goes to the next phase.
func (s *State) AdvanceEncryption() {
	keys, phase := s.keys(), &s.Rotations.Encryption.Phase
	switch last := len(keys) - 1; {
	case *phase == Trust:
		s.Encryption, *phase = append(keys[last:], keys[:last]...), Switch
	case *phase == Drop || *phase == Rewrite:
		*phase = ""
	case s.Encrypts():
		s.Encryption, *phase = keys[:1], Drop
	default:
		s.Encryption, *phase = nil, Drop
	}
}

// GainKeys adds keys that are used only to decrypt.
func (s *State) GainKeys(gained []services.EncryptionKey) {
	for _, key := range gained {
		known := func(own services.EncryptionKey) bool {
			return own.Name == key.Name && bytes.Equal(own.Secret, key.Secret)
		}
		if key.Provider != services.Plain && !slices.ContainsFunc(s.Encryption, known) {
			s.Encryption = slices.Insert(s.keys(), 1, key)
		}
	}
}

// Successor is the state of a cluster that takes this one's keys and data to other hosts. It has an
// id of its own and knows none of the old hosts, so that it can do the original no harm if that still runs.
func (s *State) Successor() *State {
	next := *s
	next.ClusterID, next.Ancestors, next.Nodes = newID(), append(slices.Clone(s.Ancestors), s.ClusterID), nil
	next.LeftOut = nil
	return &next
}

// Inherits reports whether another state is of this cluster, or of one that it was restored from.
func (s *State) Inherits(other *State) bool {
	return other.ClusterID == s.ClusterID || slices.Contains(s.Ancestors, other.ClusterID)
}
