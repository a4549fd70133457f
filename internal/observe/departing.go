package observe

import (
	"cmp"
	"context"
	"fmt"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/state"
)

// reachDeparting connects to the hosts that the state has and cluster.yml has not.
// A host that does not answer at all, or that is no longer this cluster's, is removed as dead.
func reachDeparting(ctx context.Context, s *Session, r Request) error {
	// A restore onto new hosts leaves the old hosts alone: they may still be running the original cluster.
	ontoNewHosts := r.Restoring && s.Actual.Empty()
	if !s.Actual.Established() || ontoNewHosts {
		return nil
	}
	nodes, err := s.Connect(ctx, RemovedNodes(s.Config, s.Actual.State))
	if !allUnreachable(err) {
		return fmt.Errorf("%w\nthis host was removed from cluster.yml, and must be cleaned; to remove it as dead, "+
			"power it off", err)
	}
	if err != nil {
		s.Options.Log.Warnf("%v\nthe node is removed as dead, and its host is not cleaned: "+
			"wipe the host before it comes back", err)
	}
	nodes = keepOurs(s, nodes)
	if r.Lock && len(nodes) > 0 {
		if err := CheckHosts(s.Actual); err != nil {
			return err
		}
		// These helpers are about to go, and their locks with them.
		if err := startHelpers(ctx, s, nodes, nil); err != nil {
			return err
		}
	}
	if err := s.ReadHosts(ctx, nodes); err != nil {
		return err
	}
	// The host's marker may show another cluster or node, where its containers did not.
	s.departing = keepOurs(s, nodes)
	return nil
}

// keepOurs forgets each machine that is no longer the node whose address it has.
func keepOurs(s *Session, nodes []config.Node) []config.Node {
	var ours []config.Node
	for _, n := range nodes {
		if s.Actual.IsStillNode(s.Actual.Hosts[n.Name], n.Name) {
			ours = append(ours, n)
			continue
		}
		delete(s.Actual.Hosts, n.Name)
		delete(s.Env.Hosts, n.Name)
	}
	return ours
}

// RemovedNodes lists the nodes that the state has and cluster.yml has not, with their logins.
func RemovedNodes(c *config.Config, s *state.State) []config.Node {
	listed, atSites := map[string]bool{}, map[string]bool{}
	for _, n := range c.Nodes {
		listed[n.Name] = true
		if n.Edge {
			atSites[n.InternalAddress] = true
		} else {
			listed[n.InternalAddress] = true
		}
	}
	var nodes []config.Node
	for _, n := range s.Nodes {
		// Edge nodes at different sites may have the same address.
		hostIsListed := listed[n.InternalAddress] || atSites[n.InternalAddress] && !n.IsEdge()
		if n.Address != "" && !listed[n.Name] && !hostIsListed {
			nodes = append(nodes, config.Node{
				Name: n.Name, Address: n.Address, InternalAddress: n.InternalAddress, Roles: n.Roles,
				Edge: n.IsEdge(), DockerSocket: n.DockerSocket, Login: loginOf(c, n.Login),
			})
		}
	}
	return nodes
}

func loginOf(c *config.Config, l state.Login) config.Login {
	login := config.Login{
		Port: l.Port, User: l.User, SSHKeyPath: cmp.Or(l.KeyPath, c.SSHKeyPath), SSHCertPath: c.SSHCertPath,
		SSHAgentAuth: c.SSHAgentAuth, HostKey: l.HostKey,
	}
	// An inline key is not in the state. The best guess is that the nodes share one key.
	if login.SSHKeyPath == "" && len(c.Nodes) > 0 {
		login.SSHKey = c.Nodes[0].SSHKey
	}
	if l.Bastion != nil {
		login.Bastion = &config.Bastion{Address: l.Bastion.Address, Login: loginOf(c, *l.Bastion)}
	}
	return login
}
