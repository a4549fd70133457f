package backup

import (
	"cmp"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/addon"
	"github.com/slipway-k8s/slipway/internal/phase/persist"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
)

// StateForRestore returns a copy of the state that a restored cluster continues from.
func StateForRestore(seen actual.Cluster, from Source, now time.Time) *state.State {
	then := from.State
	base := *cmp.Or(seen.State, then)
	switch {
	case seen.Empty():
		if base.ClusterID == then.ClusterID && base.Serial < then.Serial {
			base = *then
		}
		base = *base.Successor()
		base.Established, base.Version, base.EndpointUnproven = true, then.Version, true
		base.APIAddress = ""
		// The API servers' own certificates are how a copy is told from its original.
		if base.PKI.Authorities[pki.KubernetesCA].Issuer.Key != "" {
			base.PKI = base.PKI.Forget(func(name string) bool { return name == pki.APIServer })
		}
	case seen.State == nil:
		// Any other copy of the state that turns up later must count as the older one.
		base.Serial = max(base.Serial, now.Unix())
	}
	return &base
}

// ShutOutOldHosts notes the etcd and control-plane hosts that a restore does without, and gives etcd a new CA if
// there are any. Such a host may come back with the old data, and its API server must then not reach the new data.
func ShutOutOldHosts(s *state.State, hosts map[string]*actual.Host, policy pki.Policy, now time.Time) error {
	s.LeftOut = slices.DeleteFunc(slices.Clone(s.LeftOut), func(name string) bool { return hosts[name] != nil })
	var missing bool
	for _, n := range s.Nodes {
		if !slices.Contains(n.Roles, config.Etcd) && !slices.Contains(n.Roles, config.ControlPlane) {
			continue
		}
		h := hosts[n.Name]
		if h == nil {
			s.LeftOut = append(s.LeftOut, n.Name)
		}
		missing = missing || h == nil || h.ClusterID() == ""
	}
	if !missing || s.PKI.Next != nil || s.PKI.Authorities[pki.EtcdCA].Issuer.Supplied {
		return nil
	}
	next, err := s.PKI.TrustNext(pki.Set{}, policy, now, pki.EtcdCA)
	if err != nil {
		return err
	}
	s.PKI = next.Promote()
	s.DropOldEtcdCA()
	return nil
}

// NodesForRestore forgets where the nodes were that are gone or on a new host, so that their names and addresses
// are free.
func NodesForRestore(c *config.Config, seen actual.Cluster) []state.Node {
	var nodes []state.Node
	for _, n := range seen.State.Nodes {
		h := seen.Hosts[n.Name]
		switch {
		case !slices.ContainsFunc(c.Nodes, func(listed config.Node) bool { return listed.Name == n.Name }):
			nodes = append(nodes, state.Node{Name: n.Name, Leaving: true})
		case h == nil || h.ClusterID() != "":
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// BeginRehearsal gives a copy new keys, so that no credential of either cluster opens the other.
// Only the keys that read Secrets stay.
func BeginRehearsal(s *state.State, policy pki.Policy, now time.Time) (err error) {
	s.Rehearsal, s.StaticToken = true, ""
	s.Rotations.CA, s.Rotations.Tokens = state.Rotation{}, state.Rotation{}
	s.PKI, err = pki.New(policy, now)
	return err
}

// FinishRestore ends the first run after a restore, once the add-ons have restarted.
func FinishRestore(b *plan.Builder, in phase.Input) error {
	if in.State.Restored {
		addon.AwaitRestart(b, in)
		persist.Record(b, in, "the restore is complete", func(s *state.State) { s.Restored = false })
	}
	return nil
}
