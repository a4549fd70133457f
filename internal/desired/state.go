package desired

import (
	"cmp"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
)

// nextState copies the state, with what cluster.yml decides about the cluster as a whole.
func nextState(c *config.Config, seen actual.Cluster, now time.Time) (*state.State, error) {
	old := seen.State
	if old == nil {
		fresh, err := state.New(services.Policy(c), now)
		if err != nil {
			return nil, err
		}
		old = fresh
	}
	s := *old
	s.Name, s.Network = c.ClusterName, state.NetworkOf(c)
	if s.WasCanal || leavesCanal(c, old) {
		// The move deletes Canal's objects itself, so they are not left to be pruned.
		s.WasCanal = true
		s.Objects = slices.DeleteFunc(slices.Clone(s.Objects), func(o state.Object) bool {
			return !o.Own && o.IsCanals()
		})
	}
	s.EndpointUnproven = s.EndpointUnproven && !seen.EndpointProven
	if s.APIAddress != c.LoadBalancer.APIAddress {
		s.APIAddress = ""
	}
	returning := seen.ReturningHosts()
	s.LeftOut = slices.DeleteFunc(slices.Clone(s.LeftOut), func(name string) bool {
		return seen.Hosts[name] != nil && !slices.Contains(returning, name)
	})
	if !c.Authentication.UsesToken() {
		s.StaticToken = ""
	} else if s.StaticToken == "" {
		s.StaticToken = rand.Text()
	}
	s.CustomEncryption = string(c.Services.KubeAPI.SecretsEncryption.Custom)
	if !s.Established {
		setFirstIdentity(c, &s)
	} else if services.SecretsWriterChanges(old.EncryptionConfig(), s.EncryptionConfig()) {
		s.Rotations.Encryption.Phase = state.Rewrite
	}
	names := s.Identity.EtcdMembers
	s.Identity.EtcdMembers = map[string]string{}
	for _, n := range c.NodesWith(config.Etcd) {
		s.Identity.EtcdMembers[n.Name] = cmp.Or(names[n.Name], "etcd-"+n.Name)
	}
	return &s, nil
}

// leavesCanal is true if cluster.yml asks for the move from Canal to Flannel. Flannel as the default does not ask.
func leavesCanal(c *config.Config, old *state.State) bool {
	asks := c.Network.Plugin == config.Flannel && !c.Unset("network.plugin")
	adopting := old.Adopted() && old.Adoption.Phase != state.Finished
	return asks && old.Established && old.Network.Plugin == config.Canal && !adopting
}

// setFirstIdentity sets what cannot change once etcd holds data.
func setFirstIdentity(c *config.Config, s *state.State) {
	issuer := "https://kubernetes.default.svc." + c.Services.Kubelet.ClusterDomain
	s.Identity = services.Identity{
		TokenIssuer: issuer, TokenAudiences: []string{issuer}, EtcdCA: pki.EtcdCA, ExternalEtcd: ExternalEtcdPath(c),
	}
	s.ConfinesPods, s.PublishesIngresses = true, true
	enabled := c.Services.KubeAPI.SecretsEncryption.Enabled
	switch disabled := enabled != nil && !*enabled; {
	case disabled || s.CustomEncryption != "":
		s.Encryption = nil
	case s.Encryption == nil:
		s.Encryption = []services.EncryptionKey{state.NewEncryptionKey()}
	}
}

// ExternalEtcdPath is the key prefix in an external etcd. It is empty if Slipway runs etcd.
func ExternalEtcdPath(c *config.Config) string {
	if c.Services.Etcd.External() {
		return c.Services.Etcd.Path
	}
	return ""
}

// stateNodes lists the nodes of cluster.yml, and marks the nodes that were removed from it as leaving.
func stateNodes(c *config.Config, seen actual.Cluster, facts map[string]services.Facts) []state.Node {
	var nodes []state.Node
	for _, n := range c.Nodes {
		old, known := seen.State.Node(n.Name)
		login := *stateLogin(c, n.Address, n.Login)
		// A login that did not work may be a typo, so the last login that worked is kept.
		if known && seen.Hosts[n.Name] == nil {
			login = old.Login
		}
		nodes = append(nodes, state.Node{
			Name: n.Name, InternalAddress: n.InternalAddress,
			Roles: slices.Compact(slices.Sorted(slices.Values(n.Roles))),
			IPs:   facts[n.Name].Addresses, Cores: facts[n.Name].Cores, DockerSocket: n.DockerSocket,
			SELinux: facts[n.Name].SELinux, CAPhase: old.CAPhase, Site: withHostKey(old.Site, n, seen), Login: login,
		})
	}
	if seen.Established() {
		for _, n := range seen.State.Nodes {
			if _, listed := facts[n.Name]; !listed {
				n.Leaving = true
				nodes = append(nodes, n)
			}
		}
	}
	slices.SortFunc(nodes, func(a, b state.Node) int { return strings.Compare(a.Name, b.Name) })
	return nodes
}

func stateLogin(c *config.Config, address string, l config.Login) *state.Login {
	login := &state.Login{Address: address, Port: l.Port, User: l.User, HostKey: l.HostKey}
	if l.SSHKeyPath != c.SSHKeyPath {
		login.KeyPath = l.SSHKeyPath
	}
	if l.Bastion != nil {
		login.Bastion = stateLogin(c, l.Bastion.Address, l.Bastion.Login)
	}
	return login
}

// etcdMinor is the oldest minor that a member runs. All members store their data in that minor's format.
func etcdMinor(seen actual.Cluster, s *state.State, image string) uint {
	if v := services.EtcdVersion(image); v != nil && !s.Established {
		return v.Minor()
	}
	var minors []uint
	for _, v := range seen.EtcdImageVersions() {
		minors = append(minors, v.Minor())
	}
	if minors == nil {
		return s.EtcdMinor
	}
	return slices.Min(minors)
}
