package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/hosting"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

func (s *session) targetOf(address string, l config.Login) (*hosts.Target, error) {
	t := &hosts.Target{
		Address: address, Port: l.Port, User: l.User, Key: string(l.SSHKey), Cert: l.SSHCert,
		UseAgent: l.SSHAgentAuth || s.options.SSHAgentAuth, HostKey: l.HostKey,
	}
	var keyErr, certErr, bastionErr error
	t.KeyPath, keyErr = s.config.Locate(l.SSHKeyPath)
	t.CertPath, certErr = s.config.Locate(l.SSHCertPath)
	if l.Bastion != nil {
		t.Via, bastionErr = s.targetOf(l.Bastion.Address, l.Bastion.Login)
	}
	return t, cmp.Or(keyErr, certErr, bastionErr)
}

func (s *session) dial(ctx context.Context, n config.Node) (*hosts.Host, error) {
	if s.config.Local() {
		return s.dialer.Local(ctx, n.DockerSocket)
	}
	n.Bastion = cmp.Or(n.Bastion, s.config.Bastion)
	target, err := s.targetOf(n.Address, n.Login)
	if err != nil {
		return nil, err
	}
	return s.dialer.Connect(ctx, *target, n.DockerSocket)
}

// reachControlPlane connects to as many control-plane hosts as answer, for work that needs only the API.
func (s *session) reachControlPlane(ctx context.Context) error {
	if err := s.needState(); err != nil {
		return err
	}
	if s.config.Hosted != nil {
		s.nodes = nil
		return cmp.Or(s.lookAtHostCluster(ctx), s.useKeys(s.world.State))
	}
	var err error
	if s.nodes, err = s.connect(ctx, s.config.NodesWith(config.ControlPlane)); len(s.nodes) == 0 {
		return err
	} else if err != nil {
		s.options.Log.Warn(err)
	}
	return s.useKeys(s.world.State)
}

// connect logs in to every host, and lists its containers and images. It returns those that it reached.
func (s *session) connect(ctx context.Context, nodes []config.Node) ([]config.Node, error) {
	if len(nodes) == 0 {
		return nil, nil
	}
	s.watcher.Stage("Connect", len(nodes))
	err := s.onHosts(nodes, step.Description{Action: "connect", Subject: "to Docker"}, func(n config.Node, _ step.Report) error {
		host, err := s.dial(ctx, n)
		if err != nil {
			return err
		}
		seen := &plan.Host{Info: host.Docker.Info()}
		seen.Containers, seen.Images = host.Docker.Found()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.env.Hosts[n.Name], s.world.Hosts[n.Name] = host, seen
		return nil
	})
	return slices.DeleteFunc(slices.Clone(nodes), func(n config.Node) bool { return s.env.Hosts[n.Name] == nil }), err
}

// gatherFacts looks at each host whose helper runs.
func (s *session) gatherFacts(ctx context.Context, nodes []config.Node) error {
	if len(nodes) == 0 {
		return nil
	}
	s.watcher.Stage("Observe", len(nodes))
	return s.onHosts(nodes, step.Description{Action: "read", Subject: "facts and files"}, func(n config.Node, _ step.Report) error {
		host, seen := s.env.Hosts[n.Name], s.world.Hosts[n.Name]
		if !seen.Containers[docker.HelperName].Running {
			return nil
		}
		var g errgroup.Group
		// Listed again, since another run may have ended between the first look and our lock.
		g.Go(func() (err error) { seen.Containers, err = host.Docker.Containers(ctx); return err })
		g.Go(func() (err error) {
			if s.env.Saved != nil { // this run may have pulled some
				seen.Images, err = host.Docker.Images(ctx)
			}
			return err
		})
		facts, err := host.Facts(ctx, plan.Query(s.config, n))
		if err == nil {
			seen.Facts = &facts
		}
		return errors.Join(err, g.Wait())
	})
}

// useKeys readies the probes and the API client. The API is reached on the hosts' own loopback, through SSH.
func (s *session) useKeys(keys *state.State) error {
	credentials, err := keys.PKI.ClientTLS(pki.KubernetesCA, pki.Admin)
	if err != nil {
		return err
	}
	s.env.PKI, s.env.Etcd = keys.PKI, &etcd.Client{Hosts: map[string]etcd.Dial{}}
	if s.env.Etcd.TLS, err = keys.PKI.ClientTLS(keys.Identity.EtcdCA, pki.EtcdClient); err != nil {
		return err
	}
	servers := s.hostedWays(keys)
	for _, n := range s.reached() {
		host, has := s.env.Hosts[n.Name], s.world.Hosts[n.Name].Containers
		if n.Is(config.ControlPlane) || has[services.APIServer].Running {
			servers = append(servers, func(ctx context.Context) (net.Conn, error) { return host.Dial(ctx, services.LocalAPI) })
		}
		if n.Is(config.Etcd) || has[services.Etcd].Running {
			s.env.Etcd.Hosts[n.Name] = func(ctx context.Context) (net.Conn, error) {
				conn, err := host.Dial(ctx, services.LocalEtcd)
				// RKE's does not listen on the loopback.
				if err != nil && keys.Adoption.Reversible() {
					return host.Dial(ctx, net.JoinHostPort(n.InternalAddress, strconv.Itoa(services.EtcdPort)))
				}
				return conn, err
			}
		}
	}
	s.env.API, err = kube.New(credentials, servers)
	return err
}

// observe probes the components, and reads etcd and the API. Comparing objects is the costly part, so it can be left out.
func (s *session) observe(ctx context.Context, objects bool) (*plan.Desired, error) {
	s.proveEndpoint(ctx)
	desired, err := plan.Desire(s.config, s.world, s.wish, time.Now())
	if err != nil {
		return nil, err
	}
	if err := s.useKeys(desired.State); err != nil {
		return nil, err
	}
	var compared []templates.Object
	if objects {
		compared = slices.Concat(desired.Objects, desired.Own, []templates.Object{desired.Applied})
		for _, dropped := range desired.Dropped(s.world) {
			compared = append(compared, templates.Object{Ref: dropped.Ref})
		}
	}
	ctx, refuse := context.WithCancelCause(ctx)
	defer refuse(nil)
	hosted := s.world.Hosted
	var looks sync.WaitGroup
	looks.Go(func() { s.probe(ctx, desired, !objects) })
	schedules := map[string]hosting.Schedule{}
	looks.Go(func() { s.readSchedules(ctx, hosted.Keepers(), schedules) })
	if objects && desired.Hosted != nil {
		looks.Go(func() {
			if err := s.compareHosted(ctx, desired); err != nil {
				refuse(err)
			}
		})
	}
	looks.Go(func() { s.observeAPI(ctx, compared) })
	looks.Go(func() {
		s.lookAtEtcd(ctx)
		// API servers hang for half a minute on a member that has just been cut off, and a refusal need not wait for them.
		if objects && s.unreachable != nil && !s.rotating {
			if err := plan.CheckMembers(desired, plan.World{Hosted: hosted, Hosts: s.world.Hosts, State: s.world.State, Etcd: s.world.Etcd, EtcdClusters: s.world.EtcdClusters}); err != nil {
				refuse(err)
			}
		}
	})
	looks.Wait()
	s.world.Hosted.Schedules = schedules
	if s.setAsideCutOff(ctx, desired); objects && ctx.Err() == nil {
		err = errors.Join(s.observeReleases(ctx, desired), s.observePodImages(ctx, desired), s.observeInherited(ctx, desired))
	}
	return desired, cmp.Or(context.Cause(ctx), err)
}

// lookAtEtcd reads the members, compares their data, and asks the log of each one that is down why it is.
func (s *session) lookAtEtcd(ctx context.Context) {
	sight := s.env.Etcd.Look(ctx)
	s.world.Etcd, s.world.EtcdClusters = s.env.Etcd.Compare(ctx, sight.Members), sight.Clusters
	for _, n := range s.nodes {
		h := s.world.Hosts[n.Name]
		if h.EtcdDamage = ""; sight.Failures[n.Name] != nil && sight.Members.Quorum() && h.Containers[services.Etcd].Ours() {
			h.EtcdDamage = s.env.EtcdDamage(ctx, n.Name)
		}
	}
}

func (s *session) readSchedules(ctx context.Context, pods []string, into map[string]hosting.Schedule) {
	if s.config.Services.Etcd.Schedule() == 0 {
		return
	}
	for _, pod := range pods {
		schedule, err := s.env.Host.Schedule(ctx, pod)
		if err != nil {
			schedule.Unread, schedule.Failure = true, "its scheduled snapshots cannot be looked at: "+err.Error()
		}
		into[pod] = schedule
	}
}

// checkComponent also asks Docker whether a component keeps exiting, if it would pass its probe in between, or with everyRestart.
func (s *session) checkComponent(ctx context.Context, host string, c services.Component, everyRestart bool) error {
	var g errgroup.Group
	g.Go(func() error { return s.env.Probe(ctx, host, c) })
	if everyRestart || services.WaitsToLead(c.Spec.Name) {
		g.Go(func() error {
			status, err := s.env.Hosts[host].Docker.Inspect(ctx, c.Spec.Name)
			if err == nil && status.KeepsExiting() {
				return fmt.Errorf("it keeps exiting, and has been restarted %d times", status.Restarts)
			}
			return err
		})
	}
	return g.Wait()
}

func (s *session) probe(ctx context.Context, desired *plan.Desired, everyRestart bool) {
	var g errgroup.Group
	g.SetLimit(s.options.Parallel * len(services.Names()))
	for _, n := range s.nodes {
		seen := s.world.Hosts[n.Name]
		seen.Unhealthy = map[string]string{}
		for _, c := range desired.Components[n.Name] {
			// A container that is about to change its probe with its spec cannot be asked that way yet.
			container := seen.Containers[c.Spec.Name]
			if !container.Running || !container.Ours() || c.Probe.URL == "" && len(c.Spec.Differences(container)) > 0 {
				continue
			}
			g.Go(func() error {
				if err := s.checkComponent(ctx, n.Name, c, everyRestart); err != nil {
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
