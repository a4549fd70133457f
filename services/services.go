// Package services is not part of the Go API. It says what runs on each host: from the configuration, the
// keys and the host's facts to containers, files and health probes. It is
// pure: it reads and changes nothing.
package services

import (
	"fmt"
	"net/netip"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/pki"
)

// The containers' names.
const (
	Etcd              = "etcd"
	APIServer         = "kube-apiserver"
	ControllerManager = "kube-controller-manager"
	Scheduler         = "kube-scheduler"
	APIProxy          = "api-proxy"
	Containerd        = "containerd"
	Kubelet           = "kubelet"
	KubeProxy         = "kube-proxy"
	Snapshots         = "etcd-rolling-snapshots"
	TunnelServer      = "konnectivity-server"
	TunnelAgent       = "konnectivity-agent"
	EdgeNetwork       = "edge-network"
	EdgeDNS           = "edge-dns"
)

// The ports that hosts reach each other on.
const (
	APIPort      = 6443
	EtcdPort     = 2379
	EtcdPeerPort = 2380
	KubeletPort  = 10250
	// SpeakerPort is where MetalLB's speakers watch each other, over TCP and UDP.
	SpeakerPort = 7946
)

// The ports of the components' metrics. With monitoring.expose_components, other hosts reach these too.
const (
	EtcdMetricsPort       = 2381
	KubeProxyMetricsPort  = 10249
	ControllerManagerPort = 10257
	SchedulerPort         = 10259
)

// anywhere is every address of a host. Go takes it for both IP families.
const anywhere = "0.0.0.0"

// LocalAPI is where every host finds the API: its own server, or the proxy.
const LocalAPI = "127.0.0.1:6443"

// LocalEtcd is where an etcd host finds its own member.
const LocalEtcd = "127.0.0.1:2379"

// ClusterLabel holds the id of the cluster that a container belongs to.
const ClusterLabel = "slipway.cluster"

// VersionLabel holds the version of Kubernetes that an API server or a kubelet was made for.
const VersionLabel = "slipway.version"

// TokenKeyLabel restarts a kubelet when the service-account key changes, which makes it fetch new tokens for its pods.
const TokenKeyLabel = "slipway.token-key"

// A Cluster is all that the hosts' services are made from.
type Cluster struct {
	// These remember texts that many hosts share. They may be nil.
	kubeconfigs map[[5]string]string // by all that they name
	trusted     map[string]string    // the certificates of each CA, by its name

	ID       string
	Config   *config.Config
	Version  config.Version
	PKI      pki.Bundle
	Identity Identity
	// Established is set once etcd holds data. From then on, no member may start a new cluster.
	Established bool
	// UnverifiedKubelets is set while some kubelets sign their own certificates.
	UnverifiedKubelets bool
	// DockerDefaults is set if the pods have run under Docker, and must keep what Docker allows them.
	DockerDefaults bool
	Encryption     []EncryptionKey // the first key writes; with no keys, Secrets are not encrypted
	StaticToken    string          // empty if there is none
	Endpoint       Endpoint        // of a hosted control plane
	// EndpointUnproven is set while api_endpoint may still lead to the cluster that this one is a copy of.
	EndpointUnproven bool
	// APIAddress is load_balancer.api_address, once that has been seen to work.
	APIAddress string
}

// Identity is fixed when a cluster is created. Changing it would invalidate the cluster's tokens and etcd's data.
type Identity struct {
	TokenIssuer    string   `json:"tokenIssuer"`
	TokenAudiences []string `json:"tokenAudiences"`
	EtcdCA         string   `json:"etcdCA"`
	// ExternalEtcd is the key prefix in an etcd that someone else runs. It is empty if Slipway runs etcd.
	ExternalEtcd string            `json:"externalEtcd,omitempty"`
	EtcdMembers  map[string]string `json:"etcdMembers"` // member names, by node
}

// Plain is the provider of an [EncryptionKey] that stands for no encryption.
const Plain = "identity"

// An EncryptionKey encrypts Secrets in etcd.
type EncryptionKey struct {
	Provider string `json:"provider"`
	Name     string `json:"name"`
	Secret   []byte `json:"secret"`
}

// Facts are what a host's services depend on that cluster.yml does not say.
type Facts struct {
	Addresses    []netip.Addr // of the interface towards the other hosts, the main one first
	CgroupDriver string
	CgroupV1     bool
	Kernel       string
	ResolvConf   string // for pods that use the host's DNS
	// ConfigClosed is true if etcd's user may not enter the host's /etc/kubernetes.
	ConfigClosed bool
	// SELinux is true if SELinux can confine the pods, also in permissive mode.
	SELinux  bool
	Cores    int
	Proxy    docker.Proxy
	EdgePods netip.Prefix // the range of an edge node's pods
	// StaticNames has the names of the static pods' Services, in the format of /etc/hosts.
	StaticNames string
	// ForeignFiles are the paths under files in cluster.yml at which the host has a file of its own.
	ForeignFiles map[string]bool
}

// A Component is one container, with all that it needs.
type Component struct {
	Spec docker.Spec
	// Files that are not among Spec.Reads may change under the running container.
	Files []docker.File
	// SharedWithLater has the paths of the user's files for which another component restarts after this one.
	SharedWithLater []string
	Reload          string // the signal that makes the component read these files again, if it needs one
	Leaves          []Leaf
	CopiedBinary    *CopiedBinary
	Probe           Probe
	Ports           []int    // TCP ports that it listens on
	Owns            []string // folders on the host that must belong to Spec.User
	Key             string   // its settings in cluster.yml
	// FlagCheck, if set, is a container that only parses the flags.
	FlagCheck *docker.Spec
}

// A Leaf is a certificate that a component has. Unless its files are among Spec.Reads, the component loads a new
// certificate by itself.
type Leaf struct {
	ID    string // in [pki.Bundle.Leaves]
	Paths []string
	// Address is where on the host it is served, if it is.
	Address string
}

// A Probe tells whether a component is healthy: by a GET of URL from its host, or else by a command in its container.
type Probe struct {
	URL             string
	Authority, Leaf string // of the TLS client
	Command         []string
	Expect          string // in the command's output
}

// A host is one node of a cluster.
type host struct {
	Cluster
	node   config.Node
	facts  Facts
	images config.Images
	// inPod, if the host stands for a hosted control plane, has the flags that differ there, by component.
	inPod map[string]flags
}

// ForHost returns a node's components, in the order of [Names].
func (c Cluster) ForHost(node config.Node, facts Facts) ([]Component, error) {
	c.Config = c.Config.For(node)
	h := host{Cluster: c, node: node, facts: facts, images: c.Config.Images(c.Version)}
	files := UserFiles(c.Config, node, facts)
	var builders []*builder
	for _, r := range componentTable() {
		if r.runs(c.Config, node) {
			b := r.build(h)
			b.addUserFiles(files)
			builders = append(builders, b)
		}
	}
	return finish(builders...)
}

func finish(builders ...*builder) ([]Component, error) {
	var components []Component
	for _, b := range builders {
		if b.err != nil {
			return nil, fmt.Errorf("describe %s on %s: %w", b.Spec.Name, b.host.node.Name, b.err)
		}
		components = append(components, b.Component)
	}
	return components, nil
}

// Policy returns cluster.yml's settings for new keys and certificates.
func Policy(c *config.Config) pki.Policy {
	return pki.Policy{
		KeyType: pki.KeyType(c.Certificates.KeyType), Lifetime: c.Certificates.Lifetime.Value(),
		CALifetime: c.Certificates.CALifetime.Value(),
	}
}

// Certificates returns the table of leaves for a cluster whose hosts have these facts. Only a hosted cluster has an
// endpoint.
func Certificates(c *config.Config, facts map[string]Facts, hosted Endpoint) []pki.Row {
	var hosts []pki.Host
	var agents, edgeAddresses []string
	for _, n := range c.Nodes {
		if runsAgent(c, n) {
			agents = append(agents, n.Name)
		}
		addresses := []string{n.Address, n.InternalAddress}
		if n.Edge {
			addresses = nil // they change when the node moves
			edgeAddresses = append(edgeAddresses, EdgeAddress(facts[n.Name].EdgePods).String())
		}
		for _, ip := range nodeIPs(c, facts[n.Name]) {
			addresses = append(addresses, ip.String())
		}
		hosts = append(hosts, pki.Host{
			Name: n.Name, Addresses: addresses, Etcd: n.Is(config.Etcd), ControlPlane: n.Is(config.ControlPlane),
		})
	}
	endpoint, _ := c.Endpoint()
	names := append([]string{
		endpoint, "kubernetes", "kubernetes.default", "kubernetes.default.svc",
		"kubernetes.default.svc." + c.Services.Kubelet.ClusterDomain,
	}, c.Authentication.SANs...)
	for _, prefix := range c.ServiceCIDRs() {
		names = append(names, prefix.Addr().Next().String())
	}
	rows := pki.Table(hosts, append(names, c.LoadBalancer.APIAddress))
	if c.LoadBalancer.APIAddress != "" {
		rows = append(rows, pki.APIAddressRow())
	}
	if c.Monitoring.Provider != config.None {
		rows = append(rows, pki.MetricsRow())
		if edgeAddresses != nil {
			rows = append(rows, pki.EdgeMetricsRow(edgeAddresses))
		}
	}
	if c.Tunnels() {
		rows = append(rows, pki.TunnelRows(agents)...)
	}
	return append(rows, hostedCertificates(c, names, hosted)...)
}

// nodeIPs picks the host's first address in each IP family of the Service network.
func nodeIPs(c *config.Config, facts Facts) []netip.Addr {
	var ips []netip.Addr
	for _, prefix := range c.ServiceCIDRs() {
		for _, ip := range facts.Addresses {
			if ip.Is4() == prefix.Addr().Is4() {
				ips = append(ips, ip)
				break
			}
		}
	}
	return ips
}
