package observe

import (
	"context"

	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/templates"
)

// A headStart has clients that connect to the API and to etcd while the hosts are still being read. They have the keys
// of the workstation's state, which usually turns out to be the one that counts.
type headStart struct {
	keys       clientKeys
	api        *kube.Client // nil if there is no head start
	inspection etcd.Inspection
}

// clientKeys are what the clients depend on.
type clientKeys struct {
	admin, etcdClient pki.Pair
	apiCAs, etcdCAs   string
	hosts             int
	adoption          state.AdoptionPhase
}

func clientKeysOf(s *Session, keys *state.State) clientKeys {
	leaves, authorities := keys.PKI.Leaves, keys.PKI.Authorities
	return clientKeys{
		admin: leaves[pki.Admin], etcdClient: leaves[pki.EtcdClient],
		apiCAs: authorities[pki.KubernetesCA].Chains(), etcdCAs: authorities[keys.Identity.EtcdCA].Chains(),
		hosts: len(s.Reached()), adoption: keys.Adoption.Phase,
	}
}

func takeHeadStart(ctx context.Context, s *Session) {
	keys := s.Actual.State
	if !s.Actual.Established() || s.Actual.Empty() || s.Config.Hosted != nil {
		return
	}
	api, members, err := newClients(s, keys)
	if err != nil {
		return // the clients that count are made later, and have the error
	}
	s.headStart = headStart{keys: clientKeysOf(s, keys), api: api, inspection: members.BeginInspection(ctx)}
	var objects []templates.Ref
	for _, o := range keys.Objects {
		objects = append(objects, o.Ref)
	}
	if anyAPIServerRuns(s) {
		go api.Discover(ctx, objects)
	}
}

// useKeysAndHeadStart is [Session.UseKeys], and returns the next look at etcd.
func useKeysAndHeadStart(ctx context.Context, s *Session, keys *state.State) (etcd.Inspection, error) {
	defer s.headStart.abandon()
	if err := s.UseKeys(keys); err != nil {
		return etcd.Inspection{}, err
	}
	early := s.headStart
	if early.api == nil || early.keys != clientKeysOf(s, keys) {
		return s.Env.Etcd.BeginInspection(ctx), nil
	}
	s.Env.API, s.headStart = early.api, headStart{}
	return early.inspection, nil
}

func (h *headStart) abandon() {
	if h.api != nil {
		go h.inspection.Close()
	}
	*h = headStart{}
}
