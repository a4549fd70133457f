package observe

import (
	"context"
	"errors"
	"net"
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/konnectivity"
	"github.com/slipway-k8s/slipway/internal/site"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
)

// offlineError is the error of an edge node that is not there now.
type offlineError struct{ error }

func (e offlineError) Unwrap() error { return e.error }

// sites reaches a session's edge nodes. The control-plane hosts must have been connected to.
type sites struct {
	session *Session
	known   *state.State // may be nil
	servers []*konnectivity.Server
}

// sitesOf makes the clients of the Konnectivity servers, which contact no server before they are used.
func sitesOf(s *Session) (*sites, error) {
	if s.sites != nil {
		return s.sites, nil
	}
	s.sites = &sites{session: s}
	for _, n := range s.Config.NodesWith(config.ControlPlane) {
		host := s.Env.Hosts[n.Name]
		if host == nil {
			continue
		}
		server, err := konnectivity.NewServer(func(ctx context.Context) (net.Conn, error) {
			return host.Docker.DialSocket(ctx, services.TunnelSocket)
		})
		if err != nil {
			return nil, err
		}
		s.sites.servers = append(s.sites.servers, server)
	}
	return s.sites, nil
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
// of its own. So if a key is missing, it reads the copy of a control-plane host.
func (all *sites) learn(ctx context.Context, nodes []config.Node) {
	s := all.session
	all.known = s.Actual.State
	lacksKey := func(n config.Node) bool {
		known, _ := all.known.Node(n.Name)
		return known.Site.HostKey == ""
	}
	if slices.ContainsFunc(nodes, lacksKey) {
		all.known = newerOnHosts(ctx, s)
	}
	if all.known != nil && !all.known.Established {
		all.known = nil // no machine is bound to a name yet
	}
}

// newerOnHosts returns the session's state, unless the first readable copy on a host is a newer one of that cluster.
func newerOnHosts(ctx context.Context, s *Session) *state.State {
	local := s.Actual.State
	for _, n := range s.Config.NodesWith(config.ControlPlane) {
		if h := s.Actual.Hosts[n.Name]; h == nil || h.ClusterID() == "" || !h.Containers[docker.HelperName].Running {
			continue
		}
		theirs, err := decodeCopy(ctx, s, n.Name)
		if err != nil {
			s.Options.Log.Debugf("%s: %v", n.Name, err) // choosing the state reports it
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
	for _, other := range s.Config.Nodes {
		if _, known := all.known.Node(other.Name); !known && other.Name != n.Name && other.Address == n.Address {
			r.SameAddress = append(r.SameAddress, state.Node{Name: other.Name})
		}
	}
	if all.known == nil {
		return r, nil
	}
	for _, other := range all.known.Nodes {
		if other.IsEdge() && other.Name != n.Name && other.Address == n.Address {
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

// ConnectToNode connects to one node. For an edge node, it first connects to the control-plane hosts, if it can.
func ConnectToNode(ctx context.Context, s *Session, n config.Node) error {
	var noTunnel error
	if n.Edge {
		_, noTunnel = s.Connect(ctx, s.Config.NodesWith(config.ControlPlane))
	}
	if _, err := s.Connect(ctx, []config.Node{n}); err != nil {
		return errors.Join(err, noTunnel)
	}
	return nil
}
