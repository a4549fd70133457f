package observe

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/konnectivity"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/site"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
)

// offlineError is the error of an edge node that is not there now.
type offlineError struct{ error }

func (e offlineError) Unwrap() error { return e.error }

// sites reaches a session's edge nodes. The control plane must have been read, and its hosts connected to.
type sites struct {
	session *Session
	known   *state.State // may be nil
	// byAddress has the edge nodes of the state, and the new nodes of cluster.yml.
	byAddress map[string][]state.Node
	keys      atomic.Pointer[pki.Bundle] // the newest that the run has
	servers   []*konnectivity.Server
}

// sitesOf makes the clients of the Konnectivity servers, which contact no server before they are used.
func sitesOf(s *Session) (*sites, error) {
	if s.sites != nil {
		return s.sites, nil
	}
	all := &sites{session: s}
	s.sites = all
	keys := func() pki.Bundle { return *cmp.Or(all.keys.Load(), &pki.Bundle{}) }
	for _, dial := range s.ControlPlane.Tunnel(s.Config.NodesWith(config.ControlPlane), keys) {
		server, err := konnectivity.NewServer(dial)
		if err != nil {
			return nil, err
		}
		all.servers = append(all.servers, server)
	}
	return all, nil
}

func (all *sites) close() {
	if all == nil {
		return
	}
	for _, server := range all.servers {
		server.Close()
	}
}

func (all *sites) tunnel() site.Tunnel {
	var tunnel site.Tunnel
	for _, server := range all.servers {
		tunnel = append(tunnel, server)
	}
	return tunnel
}

// learn finds the state that has these nodes' host keys. The run has not chosen its state yet, and a pipeline has none
// of its own. So if a key is missing, it reads the control plane's copy. A host cluster's copy has been read already.
func (all *sites) learn(ctx context.Context, nodes []config.Node) {
	s := all.session
	all.known = s.Actual.State
	lacksKey := func(n config.Node) bool {
		known, _ := all.known.Node(n.Name)
		return known.Site.HostKey == ""
	}
	if s.Actual.HostCluster.State != nil || slices.ContainsFunc(nodes, lacksKey) {
		all.known = newerInControlPlane(ctx, s)
	}
	if all.known != nil && !all.known.Established {
		all.known = nil // no machine is bound to a name yet
	}
	all.byAddress = map[string][]state.Node{}
	for _, n := range s.Config.Nodes {
		if _, known := all.known.Node(n.Name); !known {
			all.byAddress[n.Address] = append(all.byAddress[n.Address], state.Node{Name: n.Name})
		}
	}
	if all.known == nil {
		return
	}
	all.keys.CompareAndSwap(nil, &all.known.PKI)
	for _, n := range all.known.Nodes {
		if n.IsEdge() {
			all.byAddress[n.Address] = append(all.byAddress[n.Address], n)
		}
	}
}

// placesWithState lists where the control plane may have a copy of the state.
func placesWithState(s *Session) []string {
	if s.Actual.HostCluster.State != nil {
		return []string{hostCluster}
	}
	return phase.Nodes(s.Config.NodesWith(config.ControlPlane)).Where(func(n config.Node) bool {
		h := s.Actual.Hosts[n.Name]
		return h != nil && h.ClusterID() != "" && h.Containers[docker.HelperName].Running
	}).Names()
}

// newerInControlPlane returns the session's state, unless the first readable copy is a newer one of that cluster.
func newerInControlPlane(ctx context.Context, s *Session) *state.State {
	local := s.Actual.State
	for _, place := range placesWithState(s) {
		theirs, err := decodeCopy(ctx, s, place)
		if err != nil {
			s.Options.Log.Debugf("%s: %v", place, err) // choosing the state reports it
			continue
		}
		if local == nil || theirs.ClusterID == local.ClusterID && theirs.Serial > local.Serial {
			return theirs
		}
		break
	}
	return local
}

func decodeCopy(ctx context.Context, s *Session, host string) (*state.State, error) {
	text, err := readCopy(ctx, s, host)
	if err != nil {
		return nil, err
	}
	return state.Decode(text)
}

func (all *sites) request(n config.Node) (site.Request, error) {
	s := all.session
	target, err := nodeTarget(s, n)
	if err != nil {
		return site.Request{}, err
	}
	r := site.Request{Node: n, Target: *target}
	r.Known, _ = all.known.Node(n.Name)
	r.AvoidsTunnel = s.EndsTunnel || !desired.KeepsTunnel(s.Config, r.Known.Site)
	for _, other := range all.byAddress[n.Address] {
		if other.Name != n.Name {
			r.SameAddress = append(r.SameAddress, other)
		}
	}
	return r, nil
}

func (all *sites) connect(ctx context.Context, n config.Node) (site.Connection, error) {
	r, err := all.request(n)
	if err != nil {
		return site.Connection{}, err
	}
	connection, err := site.Connect(ctx, all.session.dialer, all.tunnel(), r)
	if err != nil && r.IsOffline(err) {
		err = offlineError{err}
	}
	return connection, err
}

// tryTunnel logs in through the tunnel to an edge node that the run has reached directly, as a later run would have to.
func tryTunnel(ctx context.Context, s *Session, n config.Node, known state.Node) error {
	r, err := s.sites.request(n)
	if err != nil {
		return err
	}
	r.Known = known
	_, err = site.ConnectThrough(ctx, s.dialer, s.sites.tunnel(), r)
	return err
}

// ConnectToNode connects to one node. For an edge node, it first reaches the control plane, if it can.
func ConnectToNode(ctx context.Context, s *Session, n config.Node) error {
	var noTunnel error
	if n.Edge {
		_, noTunnel = s.Connect(ctx, s.Config.NodesWith(config.ControlPlane))
		noTunnel = errors.Join(noTunnel, s.ReadControlPlane(ctx))
	}
	if _, err := s.Connect(ctx, []config.Node{n}); err != nil {
		return errors.Join(err, noTunnel)
	}
	return nil
}
