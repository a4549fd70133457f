package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
)

func (s *session) targetOf(address string, l config.Login) *hosts.Target {
	t := &hosts.Target{
		Address: address, Port: l.Port, User: l.User, Key: string(l.SSHKey), KeyPath: l.SSHKeyPath, Cert: l.SSHCert, CertPath: l.SSHCertPath,
		UseAgent: l.SSHAgentAuth || s.options.SSHAgentAuth, HostKey: l.HostKey,
	}
	if l.Bastion != nil {
		t.Via = s.targetOf(l.Bastion.Address, l.Bastion.Login)
	}
	return t
}

func (s *session) dial(ctx context.Context, n config.Node) (*hosts.Host, error) {
	if s.config.Local() {
		return hosts.Local(ctx, n.DockerSocket)
	}
	n.Bastion = cmp.Or(n.Bastion, s.config.Bastion)
	return s.dialer.Connect(ctx, *s.targetOf(n.Address, n.Login), n.DockerSocket)
}

// reachControlPlane connects to as many control-plane hosts as answer, for work that needs only the API.
func (s *session) reachControlPlane(ctx context.Context) error {
	if s.world.State == nil {
		return fmt.Errorf("there is no state at %s: run `slipway up` first", s.files.State)
	}
	s.nodes = s.config.NodesWith(config.ControlPlane)
	if err := s.connect(ctx); len(s.nodes) == 0 {
		return err
	} else if err != nil {
		s.options.Log.Warn(err)
	}
	return s.useKeys(s.world.State.PKI)
}

// connect logs in to every host, and lists its containers and images. Those that fail are left out of the session.
func (s *session) connect(ctx context.Context) error {
	s.watcher.Stage("Connect", len(s.nodes))
	err := s.onHosts(s.nodes, step.Description{Action: "connect", Subject: "to Docker"}, func(n config.Node, _ step.Report) error {
		host, err := s.dial(ctx, n)
		if err != nil {
			return err
		}
		seen := &plan.Host{Info: host.Docker.Info()}
		var g errgroup.Group
		g.Go(func() (err error) { seen.Containers, err = host.Docker.Containers(ctx); return err })
		g.Go(func() (err error) { seen.Images, err = host.Docker.Images(ctx); return err })
		if err := g.Wait(); err != nil {
			return err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.env.Hosts[n.Name], s.world.Hosts[n.Name] = host, seen
		return nil
	})
	s.nodes = slices.DeleteFunc(s.nodes, func(n config.Node) bool { return s.env.Hosts[n.Name] == nil })
	return err
}

// gatherFacts looks at each host whose helper runs.
func (s *session) gatherFacts(ctx context.Context) error {
	s.watcher.Stage("Observe", len(s.nodes))
	return s.onHosts(s.nodes, step.Description{Action: "read", Subject: "facts and files"}, func(n config.Node, _ step.Report) error {
		host, seen := s.env.Hosts[n.Name], s.world.Hosts[n.Name]
		if !seen.Containers[docker.HelperName].Running {
			return nil
		}
		var g errgroup.Group
		// Listed again, since another run may have ended between the first look and our lock.
		g.Go(func() (err error) { seen.Containers, err = host.Docker.Containers(ctx); return err })
		facts, err := host.Facts(ctx, plan.Query(s.config, n))
		seen.Facts = &facts
		return errors.Join(err, g.Wait())
	})
}

// useKeys readies the probes and the API client. The API is reached on the hosts' own loopback, through SSH.
func (s *session) useKeys(bundle pki.Bundle) error {
	credentials, err := bundle.ClientTLS(pki.KubernetesCA, pki.Admin)
	if err != nil {
		return err
	}
	var servers []kube.Dial
	for _, n := range s.config.NodesWith(config.ControlPlane) {
		if host := s.env.Hosts[n.Name]; host != nil {
			servers = append(servers, func(ctx context.Context) (net.Conn, error) { return host.Dial(ctx, services.LocalAPI) })
		}
	}
	s.env.PKI = bundle
	s.env.API, err = kube.New(credentials, servers)
	return err
}

// planUp observes, and plans.
func (s *session) planUp(ctx context.Context) (plan.Plan, error) {
	if err := plan.CheckStrangers(s.world); err != nil {
		return plan.Plan{}, err
	}
	if err := s.gatherFacts(ctx); err != nil {
		return plan.Plan{}, err
	}
	if err := plan.CheckOwner(s.config, s.world); err != nil {
		return plan.Plan{}, err
	}
	desired, err := plan.Desire(s.config, s.world, time.Now())
	if err != nil {
		return plan.Plan{}, err
	}
	if err := s.useKeys(desired.PKI); err != nil {
		return plan.Plan{}, err
	}
	var looks sync.WaitGroup
	looks.Go(func() { s.probe(ctx, desired) })
	looks.Go(func() { s.observeAPI(ctx, desired) })
	looks.Wait()
	if err := context.Cause(ctx); err != nil {
		return plan.Plan{}, err
	}
	p, err := plan.Up(desired, s.world, plan.Options{
		SkipPortCheck: s.options.SkipPortCheck, IgnoreDockerVersion: s.options.IgnoreDockerVersion, UpdateOnly: s.options.UpdateOnly,
	})
	for _, warning := range p.Warnings {
		s.options.Log.Warn(warning)
	}
	return p, err
}

func (s *session) probe(ctx context.Context, desired *plan.Desired) {
	var g errgroup.Group
	g.SetLimit(pool * len(services.Names()))
	for _, n := range s.nodes {
		seen := s.world.Hosts[n.Name]
		seen.Unhealthy = map[string]string{}
		for _, c := range desired.Components[n.Name] {
			// A container that is about to change its probe with its spec cannot be asked that way yet.
			container := seen.Containers[c.Spec.Name]
			if !container.Running || c.Probe.URL == "" && len(c.Spec.Differences(container)) > 0 {
				continue
			}
			g.Go(func() error {
				if err := s.env.Probe(ctx, n.Name, c); err != nil {
					s.mu.Lock()
					defer s.mu.Unlock()
					seen.Unhealthy[c.Spec.Name] = err.Error()
				}
				return nil
			})
		}
	}
	_ = g.Wait() // a failed probe is an observation
}

// observeAPI leaves the API unobserved if it does not answer: the plan then does all that it might need.
func (s *session) observeAPI(ctx context.Context, desired *plan.Desired) {
	if !slices.ContainsFunc(s.nodes, func(n config.Node) bool { return s.world.Hosts[n.Name].Containers[services.APIServer].Running }) {
		return
	}
	// The first request also finds a server that works, if the first does not.
	var snapshot kube.Snapshot
	var err error
	for range s.config.NodesWith(config.ControlPlane) {
		if snapshot, err = s.env.API.Snapshot(ctx); err == nil {
			break
		}
	}
	drifts := make([]kube.Drift, len(desired.Objects))
	if err == nil {
		var g errgroup.Group
		for i, o := range desired.Objects {
			g.Go(func() (err error) { drifts[i], err = s.env.API.Compare(ctx, o); return err })
		}
		err = g.Wait()
	}
	if err != nil {
		s.options.Log.Warnf("the API does not answer, so the plan takes every object to be missing: %v", err)
		return
	}
	s.world.API = &plan.API{Snapshot: snapshot, Objects: map[string]kube.Drift{}}
	for i, o := range desired.Objects {
		s.world.API.Objects[o.String()] = drifts[i]
	}
}
