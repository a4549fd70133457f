// Package config owns cluster.yml: its keys, how it is read, its defaults,
// what makes it valid, and the table of versions and images.
//
// The struct tags are the one description of the file: "json" is the YAML
// key, "default" its value when unset, and "doc" its line in the reference.
package config

import (
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
)

// Config is a cluster.yml with its defaults filled in. Get one from [Load], [Parse] or a [Reader].
type Config struct {
	ClusterName       string           `json:"cluster_name" default:"local" doc:"Name of the cluster and of its context in the kubeconfig."`
	KubernetesVersion string           `json:"kubernetes_version" doc:"Written as v1.32.6, 1.32.6, 1.32 or v1.32.6-rancher1-1. If unset, a new cluster gets the default version, and a running cluster keeps its version."`
	APIEndpoint       string           `json:"api_endpoint" doc:"NAME or NAME:PORT of a load balancer in front of the API servers. It goes into their certificates and the kubeconfig."`
	Nodes             []Node           `json:"nodes" doc:"The hosts of the cluster."`
	Pools             map[string]*Pool `json:"pools" doc:"Settings that several nodes share, by the name of the pool."`
	Files             []File           `json:"files" doc:"Files to keep on the hosts."`
	Hosted            *Hosted          `json:"hosted" doc:"Run etcd and the control plane in another cluster. nodes then lists only workers, and may be empty."`
	Konnectivity      Konnectivity     `json:"konnectivity" doc:"The tunnel to edge nodes, and to a hosted control plane's workers. Other clusters have no tunnel."`

	SSHKeyPath          string          `json:"ssh_key_path" doc:"SSH private key for every host that has no key of its own. Default: IdentityFile in ~/.ssh/config, else ~/.ssh/id_rsa, id_ecdsa, id_ed25519 and the agent."`
	SSHCertPath         string          `json:"ssh_cert_path" doc:"SSH user certificate for every host that has no certificate of its own."`
	SSHAgentAuth        bool            `json:"ssh_agent_auth" doc:"Try every key in the SSH agent, after the configured key."`
	SSHStrictHostKeys   bool            `json:"ssh_strict_host_keys" doc:"Refuse a host whose SSH host key is not in known_hosts or host_key, instead of recording the key."`
	Bastion             *Bastion        `json:"bastion_host" doc:"The jump host through which Slipway reaches all nodes."`
	IgnoreDockerVersion bool            `json:"ignore_docker_version" doc:"Do not check that Docker's version is supported."`
	PrefixPath          string          `json:"prefix_path" default:"/" doc:"Folder on the hosts under which /etc/kubernetes, the data folders and the audit log go."`
	FeatureGates        map[string]bool `json:"feature_gates" doc:"Feature gates of every Kubernetes component."`
	Services            Services        `json:"services" doc:"Settings of each component."`
	Authentication      Authentication  `json:"authentication" doc:"How clients prove who they are."`
	Certificates        Certificates    `json:"certificates" doc:"Settings for new keys and certificates. Existing certificates stay until they are rotated."`
	Authorization       Authorization   `json:"authorization" doc:"What clients may do."`
	Network             Network         `json:"network" doc:"The pod network."`
	DNS                 DNS             `json:"dns" doc:"Cluster DNS."`
	Ingress             Ingress         `json:"ingress" doc:"The ingress controller."`
	LoadBalancer        LoadBalancer    `json:"load_balancer" doc:"Addresses that move between hosts: for Services, the API and the ingress controller."`
	Storage             Volumes         `json:"storage" doc:"Volumes for claims."`
	Monitoring          Monitoring      `json:"monitoring" doc:"The metrics server, and the components' own metrics."`
	Addons              string          `json:"addons" doc:"Your own Kubernetes objects, as the text of a manifest."`
	AddonsInclude       []string        `json:"addons_include" doc:"More manifests: files, folders and URLs. A file or a URL may end in #sha256=CHECKSUM."`
	HelmCharts          []Chart         `json:"helm_charts" doc:"Helm releases, installed in this order."`
	AddonTimeout        Duration        `json:"addon_timeout" default:"5m" doc:"How long to wait for the next pod of an add-on to become ready, and for a chart's hooks to finish."`
	UpgradeStrategy     UpgradeStrategy `json:"upgrade_strategy" doc:"How nodes are drained and upgraded."`
	CloudProvider       CloudProvider   `json:"cloud_provider" doc:"Prepare the cluster for a cloud controller manager that you install."`
	PrivateRegistries   []Registry      `json:"private_registries" doc:"Registries that need a login, a CA or a mirror, or that hold the built-in images."`
	SystemImages        Images          `json:"system_images" doc:"Images to run instead of the built-in images."`

	path     string
	files    []string               // the cluster file, and then its overlays
	unread   map[string]unreadValue // by path
	local    bool
	lines    map[string]int
	unset    map[string]bool
	warnings Problems
}

// Local reports whether the one node is this machine, reached without SSH.
func (c *Config) Local() bool { return c.local }

// Path is the file that the configuration came from. The state and the kubeconfig lie beside it.
// With overlays, it is the last file that adds a node or names the cluster.
func (c *Config) Path() string { return c.path }

// Origin names the file that the configuration came from, and its overlays.
func (c *Config) Origin() string { return nameOf(c.files) }

// Warnings lists the problems in cluster.yml that do not stop a run.
func (c *Config) Warnings() Problems { return c.warnings }

// Unset reports whether cluster.yml leaves a key unset. On an adopted cluster, an unset key keeps what is running.
// Unset knows network.plugin, network.policy, certificates.key_type, and the provider of dns, ingress and monitoring.
func (c *Config) Unset(key string) bool { return c.unset[key] }

// A Role is a job that a node does.
type Role string

// The roles.
const (
	Etcd         Role = "etcd"
	ControlPlane Role = "controlplane"
	Worker       Role = "worker"
)

// A Node is one host.
type Node struct {
	Address         string            `json:"address" doc:"Name or IP address at which the workstation reaches the host. Required."`
	InternalAddress string            `json:"internal_address" doc:"Name or IP address at which the other hosts reach this host. Default: address."`
	Name            string            `json:"hostname_override" doc:"The Kubernetes node's name. Default: address."`
	Pool            string            `json:"pool" doc:"The pool whose settings the node has, where it has none of its own."`
	Roles           []Role            `json:"role" doc:"Any of controlplane, etcd and worker. Required, here or in the pool."`
	Edge            bool              `json:"edge" doc:"Make this worker an edge node: it accepts no connections from the cluster, and only connects outwards."`
	Labels          map[string]string `json:"labels" doc:"Labels of the node."`
	Taints          []Taint           `json:"taints" doc:"Taints of the node."`
	DockerSocket    string            `json:"docker_socket" default:"/var/run/docker.sock" doc:"Docker's socket on the host."`
	StaticPods      []StaticPod       `json:"static_pods" doc:"Manifests, or their paths, of Pods that start even with no control plane, and of their ConfigMaps, Secrets and Services."`
	NodeServices
	Login

	written          *Node // a pool's node, before it got the pool's settings
	staticPodSources []StaticPodSource
}

// Is reports whether the node has a role.
func (n Node) Is(role Role) bool { return slices.Contains(n.Roles, role) }

// IsCalled reports whether a user who gives this name or address means the node. Edge nodes may share an address,
// which [Config.CheckUnambiguous] finds.
func (n Node) IsCalled(nameOrAddress string) bool {
	return n.Name == nameOrAddress || n.Address == nameOrAddress
}

// A Login holds the SSH settings of a host.
type Login struct {
	Port         string   `json:"port" doc:"SSH port. Default: Port in ~/.ssh/config, else 22."`
	User         string   `json:"user" doc:"SSH user. Required, unless ~/.ssh/config gives one."`
	SSHKey       Secret   `json:"ssh_key" doc:"The text of a private key. Overrides ssh_key_path."`
	SSHKeyEnv    string   `json:"ssh_key_env"`
	SSHKeyFile   string   `json:"ssh_key_file"`
	SSHKeyPath   string   `json:"ssh_key_path" doc:"Private key file. Default: the top-level ssh_key_path."`
	SSHCert      string   `json:"ssh_cert" doc:"The text of a user certificate. Overrides ssh_cert_path."`
	SSHCertPath  string   `json:"ssh_cert_path" doc:"User certificate file. Default: the top-level ssh_cert_path, else KEY-cert.pub."`
	SSHAgentAuth bool     `json:"ssh_agent_auth" doc:"Try every key in the SSH agent for this host."`
	HostKey      string   `json:"host_key" doc:"The host's public key, or its SHA256: fingerprint. No other key is accepted, and known_hosts is not used."`
	Bastion      *Bastion `json:"bastion_host" doc:"The jump host through which Slipway reaches this host. It takes the same keys as the top-level bastion_host."`
}

// A Bastion is a jump host through which other hosts are reached.
type Bastion struct {
	Address string `json:"address" doc:"Name or IP address. Required."`
	Login
}

// A Taint keeps pods off a node.
type Taint struct {
	Key    string `json:"key" doc:"The taint's key. Required."`
	Value  string `json:"value" doc:"The taint's value. Optional."`
	Effect string `json:"effect" doc:"NoSchedule, PreferNoSchedule or NoExecute."`
}

// Authentication is how clients prove who they are.
type Authentication struct {
	Strategy string   `json:"strategy" default:"x509" doc:"x509, optionally followed by |webhook, |token or both."`
	SANs     []string `json:"sans" doc:"More names and addresses for the API servers' certificates."`
	Webhook  Webhook  `json:"webhook" doc:"A service that checks bearer tokens."`
	OIDC     *OIDC    `json:"oidc" doc:"Let people log in with an OpenID Connect provider."`
	Token    Token    `json:"token" doc:"The user that the generated static token authenticates as."`
}

// Token is the user of the static token.
type Token struct {
	User   string   `json:"user" default:"static-token" doc:"The user's name."`
	Groups []string `json:"groups" doc:"The user's groups. Without groups, the user has only the rights that you bind to the user."`
}

// UsesToken reports whether the strategy includes the static token.
func (a Authentication) UsesToken() bool {
	return strings.Contains(strings.ToLower(a.Strategy), "token")
}

// UsesWebhook reports whether the strategy includes the webhook.
func (a Authentication) UsesWebhook() bool {
	return strings.Contains(strings.ToLower(a.Strategy), "webhook")
}

// Webhook is a service that checks bearer tokens.
type Webhook struct {
	ConfigFile     Secret `json:"config_file" doc:"The text of a kubeconfig for the webhook, not a path."`
	ConfigFileEnv  string `json:"config_file_env"`
	ConfigFileFile string `json:"config_file_file"`
	CacheTimeout   string `json:"cache_timeout" default:"5s" doc:"How long the webhook's answers are cached."`
}

// Authorization is what clients may do.
type Authorization struct {
	Mode string `json:"mode" default:"rbac" doc:"rbac, or none to let every authenticated client do everything."`
}

// None is the value that turns off authorization or an add-on.
const None = "none"

// CloudProvider prepares the cluster for a cloud controller manager.
type CloudProvider struct {
	Name       string `json:"name" doc:"The only supported value is external."`
	Config     Secret `json:"customCloudProvider" doc:"Text to put in /etc/kubernetes/cloud-config on every host."`
	ConfigEnv  string `json:"customCloudProvider_env"`
	ConfigFile string `json:"customCloudProvider_file"`
}

// External reports whether a cloud controller manager initializes the nodes.
func (p CloudProvider) External() bool { return p.Name == "external" || p.Name == "external-aws" }

// NodesWith returns the nodes that have a role, sorted by name, so that their order in cluster.yml changes nothing.
func (c *Config) NodesWith(role Role) []Node {
	return c.nodesWhere(func(n *Node) bool { return slices.Contains(n.Roles, role) })
}

// nodesWhere is called for every node, so it copies no node that it does not return.
func (c *Config) nodesWhere(matches func(*Node) bool) []Node {
	nodes := []Node{}
	for i := range c.Nodes {
		if matches(&c.Nodes[i]) {
			nodes = append(nodes, c.Nodes[i])
		}
	}
	slices.SortFunc(nodes, func(a, b Node) int { return strings.Compare(a.Name, b.Name) })
	return nodes
}

// PodCIDRs returns the pod network: one range, or one of each IP family.
func (c *Config) PodCIDRs() []netip.Prefix {
	prefixes, _ := parseCIDRs(c.Services.KubeController.ClusterCIDR)
	return prefixes
}

// ServiceCIDRs returns the Service network: one range, or one of each IP family.
func (c *Config) ServiceCIDRs() []netip.Prefix {
	prefixes, _ := parseCIDRs(c.Services.KubeAPI.ServiceClusterIPRange)
	return prefixes
}

// NodeMaskSize is the prefix length of each node's share of a pod range.
func (c *Config) NodeMaskSize(pods netip.Prefix) int {
	size, flag := 24, "node-cidr-mask-size-ipv4"
	if pods.Addr().Is6() {
		size, flag = 64, "node-cidr-mask-size-ipv6"
		// Kubernetes splits a range by 16 bits at most, and a /64 would otherwise hold one node.
		if pods.Bits() < 48 || pods.Bits() > 56 {
			size = min(pods.Bits()+16, 120)
		}
	}
	for _, name := range []string{"node-cidr-mask-size", flag} {
		if written, err := strconv.Atoi(c.Services.KubeController.ExtraArgs[name]); err == nil {
			size = written
		}
	}
	return size
}

// HostPath puts a path under prefix_path.
func (c *Config) HostPath(standard string) string { return path.Join(c.PrefixPath, standard) }

func parseCIDRs(list string) ([]netip.Prefix, error) {
	var prefixes []netip.Prefix
	for text := range strings.SplitSeq(list, ",") {
		prefix, err := netip.ParsePrefix(strings.TrimSpace(text))
		if err != nil {
			return nil, err
		}
		prefixes = append(prefixes, prefix.Masked())
	}
	return prefixes, nil
}
