package plan

import (
	"crypto/rand"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/hosting"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

// Desired is the cluster as it should be.
type Desired struct {
	services.Cluster
	State      *state.State
	Nodes      []config.Node // sorted by name
	Components map[string][]services.Component
	Hosted     *hosting.Plane // nil unless the control plane is

	Objects   []templates.Object // of the built-in add-ons
	Own       []templates.Object // the user's
	Applied   templates.Object   // the file itself, to be stored when all else is done
	overrides map[string]bool    // those among Objects that are the user's
	file      *config.Config     // as it is written; Config has what an adopted cluster inherits
	// Replacing are the add-ons of RKE's that give way to ours, and kept are those that stay.
	Replacing, kept []templates.AddOn
	Now             time.Time
	Unused          []string // among the supplied certificates
	// UnusedTokenKey is set if the supplied key for service-account tokens is not the one that the cluster signs with.
	UnusedTokenKey bool
	// unissued is of certificates that must be replaced and cannot be. The cluster can still be looked at.
	unissued error
}

// Desire works out the desired cluster. It makes the keys that are missing, in memory: a step of the plan saves them.
func Desire(c *config.Config, w World, wish Wish, now time.Time) (*Desired, error) {
	version, err := VersionOf(c, w)
	if err != nil {
		return nil, err
	}
	d := &Desired{Nodes: slices.Clone(c.Nodes), Components: map[string][]services.Component{}, Now: now, file: c}
	d.Replacing, d.kept = inheritedAddOns(c, w, wish)
	c = withoutHomeless(Inherit(c, w.State))
	slices.SortFunc(d.Nodes, func(a, b config.Node) int { return strings.Compare(a.Name, b.Name) })
	facts := w.ServiceFacts(c)
	if d.State, err = nextState(c, w.State, now); err != nil {
		return nil, err
	}
	s := d.State
	s.EndpointUnproven = s.EndpointUnproven && !w.EndpointProven
	returning := w.ReturningHosts()
	s.LeftOut = slices.DeleteFunc(slices.Clone(s.LeftOut), func(name string) bool {
		return w.Hosts[name] != nil && !slices.Contains(returning, name)
	})
	s.Adoption.Standing = nextStanding(s.Adoption, wish.Standing)
	if s.Nodes = stateNodes(c, s, facts); !s.Established {
		s.Version = version.String()
	}
	s.EtcdMinor = w.etcdMinor(s, c.Images(version).Etcd)
	giveEdgeRanges(c, s, facts)
	desireHosted(c, w, s)
	// A way in that did not work may be a slip, so the one that last did is kept.
	for i, n := range s.Nodes {
		if old, known := w.State.Node(n.Name); known && w.Hosts[n.Name] == nil {
			s.Nodes[i].Login = old.Login
		}
	}
	if err := d.desireKeys(c, services.Certificates(c, facts, s.Hosted.Endpoint), wish); err != nil {
		return nil, err
	}
	if w.State == nil || s.Encode() != w.State.Encode() {
		s.Serial++
	}
	d.Cluster = services.Cluster{ID: s.ClusterID, Config: c, Version: version, PKI: s.PKI, Identity: s.Identity, Encryption: s.Encryption, Established: s.Established}
	d.StaticToken, d.Endpoint, d.EndpointUnproven = s.StaticToken, s.Hosted.Endpoint, s.EndpointUnproven
	d.UnverifiedKubelets = s.Adoption.Mixed() && s.Adoption.UnverifiedKubelets
	for _, n := range d.Nodes {
		if d.Components[n.Name], err = d.ForHost(n, facts[n.Name]); err != nil {
			return nil, err
		}
	}
	if s.Rehearsal {
		return d, d.keepToRehearsal()
	}
	if c.Hosted != nil {
		if d.Hosted, err = hosting.Describe(d.Cluster); err != nil {
			return nil, err
		}
	}
	return d, d.desireObjects(w)
}

// stateNodes lists the file's nodes, and those that it has dropped as leaving.
func stateNodes(c *config.Config, old *state.State, facts map[string]services.Facts) []state.Node {
	var nodes []state.Node
	for _, n := range c.Nodes {
		known, _ := old.Node(n.Name)
		nodes = append(nodes, state.Node{
			CAPhase: known.CAPhase,

			Name: n.Name, InternalAddress: n.InternalAddress, Roles: slices.Compact(slices.Sorted(slices.Values(n.Roles))),
			IPs: facts[n.Name].Addresses, Cores: facts[n.Name].Cores, DockerSocket: n.DockerSocket, Login: *stateLogin(c, n.Address, n.Login),
		})
	}
	for _, n := range old.Nodes {
		if _, listed := facts[n.Name]; !listed && old.Established {
			n.Leaving = true
			nodes = append(nodes, n)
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

// nextState copies the state, with what the file decides of the cluster as a whole.
func nextState(c *config.Config, old *state.State, now time.Time) (*state.State, error) {
	if old == nil {
		var err error
		if old, err = state.New(services.Policy(c), now); err != nil {
			return nil, err
		}
	}
	s := *old
	kubelet := c.Services.Kubelet
	s.Name, s.Network = c.ClusterName, state.NetworkOf(c)
	if !c.Authentication.UsesToken() {
		s.StaticToken = ""
	} else if s.StaticToken == "" {
		s.StaticToken = rand.Text()
	}
	s.CustomEncryption = string(c.Services.KubeAPI.SecretsEncryption.Custom)
	if !s.Established {
		issuer := "https://kubernetes.default.svc." + kubelet.ClusterDomain
		s.Identity = services.Identity{TokenIssuer: issuer, TokenAudiences: []string{issuer}, EtcdCA: pki.EtcdCA, ExternalEtcd: externalEtcd(c)}
		if enabled := c.Services.KubeAPI.SecretsEncryption.Enabled; enabled != nil && !*enabled || s.CustomEncryption != "" {
			s.Encryption = nil
		} else if s.Encryption == nil {
			s.Encryption = []services.EncryptionKey{state.NewEncryptionKey()}
		}
	}
	if s.Established && services.SecretsWriterChanges(old.EncryptionConfig(), s.EncryptionConfig()) {
		s.Rotations.Encryption.Phase = state.Rewrite
	}
	names := maps.Clone(s.Identity.EtcdMembers)
	s.Identity.EtcdMembers = map[string]string{}
	for _, n := range c.NodesWith(config.Etcd) {
		if s.Identity.EtcdMembers[n.Name] = names[n.Name]; names[n.Name] == "" {
			s.Identity.EtcdMembers[n.Name] = "etcd-" + n.Name
		}
	}
	return &s, nil
}

func externalEtcd(c *config.Config) string {
	if c.Services.Etcd.External() {
		return c.Services.Etcd.Path
	}
	return ""
}

// Component returns one of a node's components.
func (d *Desired) Component(node, name string) (services.Component, bool) {
	i := slices.IndexFunc(d.Components[node], func(c services.Component) bool { return c.Spec.Name == name })
	if i < 0 {
		return services.Component{}, false
	}
	return d.Components[node][i], true
}
