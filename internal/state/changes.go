package state

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway/pki"
)

// Equal reports whether two states would be stored as the same text.
func (s *State) Equal(other *State) bool {
	return reflect.DeepEqual(s, other) || s.Encode() == other.Encode()
}

// RestartAddOns changes the pod template of every built-in add-on.
func (s *State) RestartAddOns(now time.Time) { s.AddOnStamp = now.UTC().Format(time.RFC3339Nano) }

// BeginEtcdCA begins a rotation of etcd's CA alone.
func (s *State) BeginEtcdCA(policy pki.Policy, now time.Time) (err error) {
	s.Rotations.CA.Phase = Trust
	s.PKI, err = s.PKI.TrustNext(pki.Set{}, policy, now, pki.EtcdCA)
	return err
}

// DropOldEtcdCA makes etcd accept only the CA that issues its certificates now.
func (s *State) DropOldEtcdCA() {
	alone := s.PKI.DropOld().Authorities[pki.EtcdCA]
	s.PKI.Authorities = maps.Clone(s.PKI.Authorities)
	s.PKI.Authorities[pki.EtcdCA] = alone
}

// IsCA reports whether a certificate in PEM is that of one of the cluster's CAs.
func (s *State) IsCA(name, certificate string) bool {
	return pki.Pair{Certificate: certificate}.Alone() == s.PKI.Authorities[name].Issuer.Alone()
}

// LeavingNodes lists the nodes that were removed from cluster.yml, and are still in the cluster.
func (s *State) LeavingNodes() []Node {
	return slices.DeleteFunc(slices.Clone(s.Nodes), func(n Node) bool { return !n.Leaving })
}
