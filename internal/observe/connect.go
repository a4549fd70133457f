package observe

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/adopt/recognize"
	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/images"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/site"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
)

func sshTarget(s *Session, address string, l config.Login) (*hosts.Target, error) {
	t := &hosts.Target{
		Address: address, Port: l.Port, User: l.User, Key: string(l.SSHKey), Cert: l.SSHCert,
		UseAgent: l.SSHAgentAuth || s.Options.SSHAgentAuth, HostKey: l.HostKey,
	}
	var keyErr, certErr, bastionErr error
	t.KeyPath, keyErr = s.Config.Locate(l.SSHKeyPath)
	t.CertPath, certErr = s.Config.Locate(l.SSHCertPath)
	if l.Bastion != nil {
		t.Via, bastionErr = sshTarget(s, l.Bastion.Address, l.Bastion.Login)
	}
	return t, cmp.Or(keyErr, certErr, bastionErr)
}

func nodeTarget(s *Session, n config.Node) (*hosts.Target, error) {
	n.Bastion = cmp.Or(n.Bastion, s.Config.Bastion)
	return sshTarget(s, n.Address, n.Login)
}

func dial(ctx context.Context, s *Session, n config.Node) (*hosts.Host, error) {
	if s.Config.Local() {
		return s.dialer.Local(ctx, n.DockerSocket)
	}
	target, err := nodeTarget(s, n)
	if err != nil {
		return nil, err
	}
	return s.dialer.Connect(ctx, *target, n.DockerSocket)
}

// Connect logs in to some hosts, and lists their containers and images. It returns the nodes that it reached.
func (s *Session) Connect(ctx context.Context, nodes []config.Node) ([]config.Node, error) {
	if len(nodes) == 0 {
		return nil, nil
	}
	if err := s.Config.CheckReferences(config.ForSSH); err != nil {
		return nil, err
	}
	s.Options.Watcher.Stage("Connect", len(nodes))
	direct := phase.Nodes(nodes).Edge(false)
	err := onHosts(s, direct, s.Options.ParallelReads, connecting(), func(n config.Node, _ plan.Report) error {
		host, err := dial(ctx, s, n)
		if err == nil {
			addHost(s, n, site.Connection{Host: host})
		}
		return err
	})
	err = errors.Join(err, connectEdge(ctx, s, phase.Nodes(nodes).Edge(true)))
	return slices.DeleteFunc(slices.Clone(nodes), func(n config.Node) bool { return s.Env.Hosts[n.Name] == nil }), err
}

func connecting() plan.Description { return plan.Description{Action: "connect", Subject: "to Docker"} }

// connectEdge tries every edge node at once, so that those which are offline cost one timeout in all.
func connectEdge(ctx context.Context, s *Session, nodes []config.Node) error {
	if len(nodes) == 0 {
		return nil
	}
	all, err := sitesOf(s)
	if err != nil {
		return err
	}
	all.learn(ctx, nodes)
	return onHosts(s, nodes, len(nodes), connecting(), func(n config.Node, _ plan.Report) error {
		connection, err := all.connect(ctx, n)
		if err == nil {
			addHost(s, n, connection)
		}
		return err
	})
}

func addHost(s *Session, n config.Node, c site.Connection) {
	seen := &actual.Host{Info: c.Docker.Info(), Key: c.Key, ThroughTunnel: c.ThroughTunnel, DockerSocket: n.DockerSocket}
	seen.Containers, seen.Images = c.Docker.Found()
	seen.Adoptable = recognize.Containers(seen.Containers)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.Env.Hosts[n.Name], s.Actual.Hosts[n.Name] = c.Host, seen
}

// connectAll connects to the session's nodes. An edge node that does not answer is deferred, and is no error.
func connectAll(ctx context.Context, s *Session) error {
	reached, err := s.Connect(ctx, s.Nodes)
	s.Nodes = reached
	var others []error
	var offline []string
	for _, one := range plan.Flatten(err) {
		failure, _ := errors.AsType[*plan.Failure](one)
		switch {
		case failure == nil || !errors.As(one, new(offlineError)):
			others = append(others, one)
		case errors.Is(one, hosts.ErrOtherKey):
			deferNodes(s, []string{failure.Host}, "another machine is at its address "+
				"(if the host was reinstalled, set its host_key in cluster.yml)")
		default:
			s.Options.Log.Debug(one)
			offline = append(offline, failure.Host)
		}
	}
	deferNodes(s, offline, "no SSH connection, neither directly nor through the tunnel")
	return errors.Join(others...)
}

// allUnreachable is false if a host answered but refused the login.
// The user must fix that, so the run must not skip the host.
func allUnreachable(err error) bool {
	return !slices.ContainsFunc(plan.Flatten(err), func(one error) bool {
		return !errors.Is(one, hosts.ErrUnreachable) && !errors.As(one, new(offlineError))
	})
}

// WhyUnreachable is the first line of a host's failure, after a colon. It is empty if the host has none.
func WhyUnreachable(failures error, host string) string {
	for _, err := range plan.Flatten(failures) {
		if failure, ok := errors.AsType[*plan.Failure](err); ok && failure.Host == host {
			cause, _, _ := strings.Cut(failure.Err.Error(), "\n")
			return ": " + cause
		}
	}
	return ""
}

// ConnectToAPI connects to as many control-plane hosts as answer, for work that needs only the API.
func ConnectToAPI(ctx context.Context, s *Session) error {
	if err := s.NeedState(); err != nil {
		return err
	}
	if err := s.ReadControlPlane(ctx); err != nil {
		return err
	}
	if err := ConnectToAny(ctx, s, s.Config.NodesWith(config.ControlPlane)); err != nil {
		return err
	}
	return s.UseKeys(s.Actual.State)
}

// ConnectToAny connects to the given nodes, and keeps those that answer as the session's nodes.
// It fails only if no host answers.
func ConnectToAny(ctx context.Context, s *Session, nodes []config.Node) (err error) {
	s.Nodes, err = s.Connect(ctx, nodes)
	if err != nil && len(s.Nodes) > 0 {
		s.Options.Log.Warn(err)
		return nil
	}
	return err
}

// UseKeys makes the clients of the API and of etcd, with the keys of a state.
func (s *Session) UseKeys(keys *state.State) error {
	api, members, err := newClients(s, keys)
	if err != nil {
		return err
	}
	if s.sites != nil {
		s.sites.keys.Store(new(keys.PKI))
	}
	s.Env.PKI, s.Env.API, s.Env.Etcd = keys.PKI, api, members
	return nil
}

func newClients(s *Session, keys *state.State) (*kube.Client, *etcd.Client, error) {
	admin, err := keys.PKI.ClientTLS(pki.KubernetesCA, pki.Admin)
	if err != nil {
		return nil, nil, err
	}
	etcdClient, err := keys.PKI.ClientTLS(keys.Identity.EtcdCA, pki.EtcdClient)
	if err != nil {
		return nil, nil, err
	}
	routes := s.ControlPlane.Routes(keys, s.Reached(), s.Actual)
	api, err := kube.New(admin, routes.API)
	return api, &etcd.Client{TLS: etcdClient, Hosts: routes.Etcd}, err
}

// ResolveLogins gets the registries' users from the environment, and their logins from credential helpers.
func ResolveLogins(ctx context.Context, s *Session) error {
	if err := s.Config.CheckReferences(config.ForRegistries); err != nil {
		return err
	}
	registries, err := images.Logins(ctx, s.Config.PrivateRegistries)
	if err != nil {
		return err
	}
	resolved := *s.Config
	resolved.PrivateRegistries = registries
	s.Config, s.HasLogins = &resolved, true
	return nil
}
