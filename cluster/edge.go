package cluster

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/services"
)

// connectAll is connect for the session's nodes. An edge node that does not answer is pending, and no error.
func (s *session) connectAll(ctx context.Context) error {
	all := s.nodes
	var err error
	if s.nodes, err = s.connect(ctx, all); err == nil {
		return nil
	}
	var others []error
	for _, one := range err.(interface{ Unwrap() []error }).Unwrap() { //nolint:errorlint // it is the list of hosts' failures
		failure, _ := errors.AsType[*step.Failure](one)
		// A router that forwards a port may accept the connection for a host that is off, and then drop it.
		offline := errors.Is(one, hosts.ErrUnreachable) || errors.Is(one, io.EOF) || errors.Is(one, syscall.ECONNRESET)
		if offline && slices.ContainsFunc(all, func(n config.Node) bool { return n.Name == failure.Host && n.Edge }) {
			s.postpone(failure.Host, "cannot be reached")
		} else {
			others = append(others, one)
		}
	}
	return errors.Join(others...)
}

func (s *session) postpone(node, why string) {
	s.pending = append(s.pending, node)
	s.options.Log.Warnf("%s is pending: the edge node %s, and a later run catches it up", node, why)
}

// setAsideCutOff makes pending the edge nodes that the workstation reaches, and that have no link to the control plane.
func (s *session) setAsideCutOff(ctx context.Context, desired *plan.Desired) {
	// Until a hosted one has its address, there is nothing to try.
	if s.config.Hosted != nil && s.world.Hosted.Endpoint.Address == "" {
		return
	}
	cut := make([]bool, len(s.nodes))
	var g errgroup.Group
	g.SetLimit(s.options.Parallel)
	for i, n := range s.nodes {
		h := s.world.Hosts[n.Name]
		if n.Edge && h.Containers[services.TunnelAgent].Ours() && (!h.Healthy(services.APIProxy) || !h.Healthy(services.TunnelAgent)) {
			g.Go(func() error {
				// A refusal shows a link, to a server that this run may yet start; unless the API is known to be there.
				api, tunnel := desired.ControlPlaneFrom(n)
				cut[i] = !s.links(ctx, n.Name, api, s.world.API == nil) || !s.links(ctx, n.Name, tunnel, true)
				return nil
			})
		}
	}
	_ = g.Wait() // a failed connection is an observation
	for i, n := range slices.Backward(s.nodes) {
		if cut[i] {
			s.postpone(n.Name, "has no link to the control plane")
			s.nodes = slices.Delete(s.nodes, i, i+1)
			delete(s.world.Hosts, n.Name)
		}
	}
}

func (s *session) links(ctx context.Context, host string, addresses []string, orRefused bool) bool {
	return slices.ContainsFunc(addresses, func(address string) bool {
		ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
		defer cancel()
		conn, err := s.env.Hosts[host].Dial(ctx, address)
		if err != nil {
			return orRefused && strings.Contains(strings.ToLower(err.Error()), "refused")
		}
		_ = conn.Close()
		return true
	})
}

// connected asks the API for the kubelets that it reaches through the tunnel. It has an entry for each of them.
func (s *session) connected(ctx context.Context) map[string]*bool {
	found := map[string]*bool{}
	var g errgroup.Group
	g.SetLimit(s.options.Parallel)
	for _, n := range s.config.Nodes {
		if n.Edge || s.config.Hosted != nil {
			reached := new(bool)
			found[n.Name] = reached
			g.Go(func() error { *reached = s.world.API != nil && s.env.API.ReachKubelet(ctx, n.Name) == nil; return nil })
		}
	}
	_ = g.Wait() // a failed request is an observation
	return found
}
