// Package desired works out what should run, from cluster.yml, the state and what was observed. It holds no client.
package desired

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/staticpod"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
	"github.com/slipway-k8s/slipway/templates/addons"
)

// A Cluster is the cluster as it should be.
type Cluster struct {
	services.Cluster
	Constraints Constraints
	State       *state.State
	Nodes       []config.Node // sorted by name
	Components  map[string][]services.Component
	Files       map[string][]services.UserFile // of files in cluster.yml, by node
	StaticPods  map[string]staticpod.Set       // by node

	AddOns      []templates.Object // of the built-in add-ons
	UserObjects []templates.Object // of the user's manifests
	// Overrides has the keys of the objects in AddOns that the user's manifests replace.
	Overrides map[string]bool
	// AppliedFile is cluster.yml itself, to be stored in the cluster when all else is done.
	AppliedFile templates.Object
	Now         time.Time

	// UnusedCertificates are supplied certificates that no component needs.
	UnusedCertificates []string
	// UnusedTokenKey is set if the supplied service-account key is not the key that the cluster signs with.
	UnusedTokenKey bool
	// IssueError is about certificates that must be replaced and cannot be. The cluster can still be observed.
	IssueError error
}

// A Request is what a command asks for, beyond cluster.yml. A rotation that is under way does not begin again.
type Request struct {
	// Leaves, if set, picks by name the certificates to issue again.
	Leaves func(name string) bool
	// These begin a rotation.
	CA, Tokens, EncryptionKey bool
	// Supplied is the user's certificates. With CA they are of the next CAs, and otherwise of the current CAs.
	Supplied pki.Folder
	// ReadKeys are further encryption keys that the API servers must be able to read with.
	ReadKeys []services.EncryptionKey
	// Phase, if set, is the phase that an adoption should move to.
	Phase state.AdoptionPhase
	// AddOns are the adopted add-ons to replace.
	AddOns []templates.AddOn
	// AsIs keeps the state's certificates, whether or not they fit.
	AsIs bool
}

// Constraints are what a cluster's history imposes on it. Only Config is needed for a cluster that Slipway made.
type Constraints struct {
	// Config is cluster.yml, with the defaults that this cluster must keep.
	Config *config.Config
	// Hosted is where the control plane is, if it is not on the hosts.
	Hosted   state.Hosted
	Adoption state.AdoptionPhase
	// KeptAddOns were installed by someone else, and stay. ReplacedAddOns give way to built-in add-ons in this run.
	KeptAddOns, ReplacedAddOns []templates.AddOn
	// SharedHosts still have another tool's ports and files, which are about to become Slipway's.
	SharedHosts map[string]bool
	// BeginEtcdCA begins etcd's move to a CA of its own. MovesEtcdCA is set until the move is done.
	BeginEtcdCA, MovesEtcdCA bool
	// UnverifiedKubelets is set while some kubelets sign their own certificates.
	UnverifiedKubelets bool
	// KeepNodeLabels leaves the nodes' labels and taints as they are.
	KeepNodeLabels bool
	// KeepKubeconfig leaves a kubeconfig that works as it is.
	KeepKubeconfig bool
	// RanUnderDocker is set if the pods have run under Docker. They keep what Docker allowed them, and where Docker had
	// SELinux confine them, they stay confined.
	RanUnderDocker bool
	// TunnelOnDefaultRoute keeps pod traffic on the interface of each host's default route.
	TunnelOnDefaultRoute bool
	// Warnings name the settings of cluster.yml that Config leaves out.
	Warnings []string
}

// Keeps reports whether an add-on stays as someone else installed it.
func (c Constraints) Keeps(addOn templates.AddOn) bool { return slices.Contains(c.KeptAddOns, addOn) }

// Build works out the desired cluster. It makes any missing keys in memory, and a step of the plan saves them.
func Build(
	file *config.Config, seen actual.Cluster, request Request, limits Constraints, now time.Time,
) (*Cluster, error) {
	version, err := Version(file, seen)
	if err != nil {
		return nil, err
	}
	c := withoutUnplaceableAddOns(limits.Config)
	d := &Cluster{Constraints: limits, Nodes: SortedNodes(file), Now: now}
	facts := seen.Facts(c)
	d.State, err = nextState(c, seen, now)
	if err != nil {
		return nil, err
	}
	s := d.State
	s.Adoption.Phase, s.Hosted = limits.Adoption, limits.Hosted
	s.Adoption.TunnelOnDefaultRoute = limits.TunnelOnDefaultRoute
	// ingress-nginx has published its addresses, so its successor must.
	s.PublishesIngresses = s.PublishesIngresses || slices.Contains(limits.ReplacedAddOns, templates.Ingress)
	s.Nodes = stateNodes(c, seen, facts)
	noteMTUs(c, seen, s)
	if !s.Established {
		s.Version = version.String()
	}
	s.EtcdMinor = etcdMinor(seen, s, c.Images(version).Etcd)
	assignEdgeRanges(c, s, facts)
	if err := d.buildKeys(c, services.Certificates(c, facts, s.Hosted.Endpoint), request); err != nil {
		return nil, err
	}
	if seen.State == nil || !s.Equal(seen.State) {
		s.Serial++
	}
	d.Cluster = services.Cluster{
		ID: s.ClusterID, Config: c, Version: version, PKI: s.PKI, Identity: s.Identity, Encryption: s.Encryption,
		Established: s.Established, StaticToken: s.StaticToken, Endpoint: s.Hosted.Endpoint,
		EndpointUnproven: s.EndpointUnproven, UnverifiedKubelets: limits.UnverifiedKubelets,
		DockerDefaults: limits.RanUnderDocker, APIAddress: s.APIAddress,
	}
	if err := d.buildComponents(seen, facts); err != nil {
		return nil, err
	}
	d.AppliedFile, err = addons.Applied(file)
	if err != nil || s.Rehearsal {
		return d, err
	}
	return d, d.buildObjects(seen)
}

// SortedNodes returns the nodes of cluster.yml by name.
func SortedNodes(c *config.Config) []config.Node {
	return slices.SortedFunc(slices.Values(c.Nodes), func(a, b config.Node) int {
		return strings.Compare(a.Name, b.Name)
	})
}

// Version is the Kubernetes version of cluster.yml, or else the version that the cluster runs, or else the default.
func Version(c *config.Config, seen actual.Cluster) (config.Version, error) {
	switch {
	case c.KubernetesVersion != "":
		return config.ParseVersion(c.KubernetesVersion)
	case seen.State != nil:
		return seen.Version()
	}
	return config.DefaultVersion(), nil
}

func (d *Cluster) buildComponents(seen actual.Cluster, facts map[string]services.Facts) (err error) {
	d.Components, d.Files = map[string][]services.Component{}, map[string][]services.UserFile{}
	d.StaticPods, err = staticpod.Build(d.Config, d.ID)
	if err != nil {
		return err
	}
	cluster := d.ForManyHosts()
	for _, n := range d.Nodes {
		own := facts[n.Name]
		own.StaticNames = d.StaticPods[n.Name].Names
		own.SELinux = own.SELinux && !d.LeavesUnconfined(seen.Hosts[n.Name])
		components, err := cluster.ForHost(n, own)
		if err != nil {
			return err
		}
		// With no kubelet and no controller, nothing in a rehearsal's data can act outside the cluster.
		if d.State.Rehearsal {
			components = slices.DeleteFunc(components, func(c services.Component) bool {
				return c.Spec.Name != services.Etcd && c.Spec.Name != services.APIServer
			})
		}
		d.Components[n.Name], d.Files[n.Name] = components, services.UserFiles(d.Config, n, own)
	}
	return nil
}

// LeavesUnconfined reports whether SELinux must not confine a host's pods unless cluster.yml says so.
// A pod that has always run unconfined would lose its hostPath volumes when its container next restarts.
func (d *Cluster) LeavesUnconfined(h *actual.Host) bool {
	wereConfined := d.Constraints.RanUnderDocker && h != nil && h.Info.SELinux
	return !d.State.ConfinesPods && !wereConfined
}

// Component returns one of a node's components.
func (d *Cluster) Component(node, name string) (services.Component, bool) {
	for _, c := range d.Components[node] {
		if c.Spec.Name == name {
			return c, true
		}
	}
	return services.Component{}, false
}

// Runs reports whether a node should run a component.
func (d *Cluster) Runs(node, name string) bool {
	_, runs := d.Component(node, name)
	return runs
}

// Upgrading reports whether the run changes the cluster's Kubernetes version.
func (d *Cluster) Upgrading() bool { return d.State.Version != d.Version.String() }

// EtcdVersion is the version in the etcd image's tag. It is nil if the tag has none.
func (d *Cluster) EtcdVersion() *version.Version {
	return services.EtcdVersion(d.Config.Images(d.Version).Etcd)
}
