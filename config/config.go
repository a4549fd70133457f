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
	ClusterName       string       `json:"cluster_name" default:"local" doc:"Name of the cluster and of its context in the kubeconfig."`
	KubernetesVersion string       `json:"kubernetes_version" doc:"v1.32.6, 1.32.6, 1.32 or v1.32.6-rancher1-1. Unset, a new cluster gets the default version and a running one keeps its own."`
	APIEndpoint       string       `json:"api_endpoint" doc:"NAME or NAME:PORT of a load balancer in front of the API servers. It goes into their certificates and the kubeconfig."`
	Nodes             []Node       `json:"nodes" doc:"The hosts."`
	Hosted            *Hosted      `json:"hosted" doc:"Run etcd and the control plane in another cluster. nodes then lists only workers, or none."`
	Konnectivity      Konnectivity `json:"konnectivity" doc:"The tunnel to edge nodes, and to a hosted control plane's workers. A cluster with neither has none."`

	SSHKeyPath          string          `json:"ssh_key_path" doc:"Private key for every host that names none. Unset: IdentityFile of ~/.ssh/config, else ~/.ssh/id_rsa, id_ecdsa, id_ed25519 and the agent."`
	SSHCertPath         string          `json:"ssh_cert_path" doc:"User certificate for every host that names none."`
	SSHAgentAuth        bool            `json:"ssh_agent_auth" doc:"Offer every key of the SSH agent, after the configured one."`
	SSHStrictHostKeys   bool            `json:"ssh_strict_host_keys" doc:"Refuse a host whose key is not known or pinned, and record none."`
	Bastion             *Bastion        `json:"bastion_host" doc:"The host through which all nodes are reached."`
	IgnoreDockerVersion bool            `json:"ignore_docker_version" doc:"Neither warn of nor refuse a Docker outside the known range."`
	PrefixPath          string          `json:"prefix_path" default:"/" doc:"Folder on the hosts under which /etc/kubernetes, the data folders and the audit log go."`
	FeatureGates        map[string]bool `json:"feature_gates" doc:"Feature gates of every Kubernetes component."`
	Services            Services        `json:"services" doc:"Settings of each component."`
	Authentication      Authentication  `json:"authentication" doc:"How clients prove who they are."`
	Certificates        Certificates    `json:"certificates" doc:"How new keys and certificates are made. Those in use stay until they are rotated."`
	Authorization       Authorization   `json:"authorization" doc:"What clients may do."`
	Network             Network         `json:"network" doc:"The pod network."`
	DNS                 DNS             `json:"dns" doc:"Cluster DNS."`
	Ingress             Ingress         `json:"ingress" doc:"The ingress controller."`
	Monitoring          Monitoring      `json:"monitoring" doc:"The metrics server."`
	Addons              string          `json:"addons" doc:"Your own Kubernetes objects, as the text of a manifest."`
	AddonsInclude       []string        `json:"addons_include" doc:"More of them: files, folders, and URLs, which may end in #sha256=CHECKSUM."`
	HelmCharts          []Chart         `json:"helm_charts" doc:"Helm releases, installed in this order."`
	AddonTimeout        Duration        `json:"addon_timeout" default:"5m" doc:"How long an add-on may go with no further pod ready, and how long a chart's hooks may run."`
	UpgradeStrategy     UpgradeStrategy `json:"upgrade_strategy" doc:"How nodes are taken out of service."`
	CloudProvider       CloudProvider   `json:"cloud_provider" doc:"A cloud controller manager that you install."`
	PrivateRegistries   []Registry      `json:"private_registries" doc:"Registries that need a login, a CA or a mirror, or that hold the built-in images."`
	SystemImages        Images          `json:"system_images" doc:"Images to run in place of the built-in ones."`

	path     string
	local    bool
	lines    map[string]int
	unset    map[string]bool
	warnings Problems
}

// Local reports whether the one node is this machine, reached without SSH.
func (c *Config) Local() bool { return c.local }

// Path is the file that the configuration came from. The state and the kubeconfig lie beside it.
func (c *Config) Path() string { return c.path }

// Warnings lists what is doubtful in the file but does not stop a run.
func (c *Config) Warnings() Problems { return c.warnings }

// Unset reports whether the file leaves a key to its default, which on an adopted cluster is what is running.
// It knows network.plugin, network.policy, certificates.key_type, and the provider of dns, ingress and monitoring.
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
	InternalAddress string            `json:"internal_address" doc:"Name or IP address at which other hosts reach it. Default: address."`
	Name            string            `json:"hostname_override" doc:"The Kubernetes node's name. Default: address."`
	Roles           []Role            `json:"role" doc:"Any of controlplane, etcd and worker. Required."`
	Edge            bool              `json:"edge" doc:"The worker accepts no connection from the cluster, and only dials out."`
	Labels          map[string]string `json:"labels" doc:"Labels of the node."`
	Taints          []Taint           `json:"taints" doc:"Taints of the node."`
	DockerSocket    string            `json:"docker_socket" default:"/var/run/docker.sock" doc:"Docker's socket on the host."`
	Login
}

// Is reports whether the node has a role.
func (n Node) Is(role Role) bool { return slices.Contains(n.Roles, role) }

// A Login is how to get into a host over SSH.
type Login struct {
	Port         string   `json:"port" doc:"SSH port. Default: that of ~/.ssh/config, else 22."`
	User         string   `json:"user" doc:"SSH user. Required, unless ~/.ssh/config gives one."`
	SSHKey       Secret   `json:"ssh_key" doc:"A private key itself. It beats ssh_key_path."`
	SSHKeyPath   string   `json:"ssh_key_path" doc:"Private key file. Default: the top-level ssh_key_path."`
	SSHCert      string   `json:"ssh_cert" doc:"A user certificate itself. It beats ssh_cert_path."`
	SSHCertPath  string   `json:"ssh_cert_path" doc:"User certificate file. Default: the top-level ssh_cert_path, else KEY-cert.pub."`
	SSHAgentAuth bool     `json:"ssh_agent_auth" doc:"Offer every key of the SSH agent to this host."`
	HostKey      string   `json:"host_key" doc:"The host's public key, or its SHA256: fingerprint. No other is accepted, and known_hosts is not used."`
	Bastion      *Bastion `json:"bastion_host" doc:"The host through which this one is reached. It has the keys of the top-level bastion_host."`
}

// A Bastion is a host through which others are reached.
type Bastion struct {
	Address string `json:"address" doc:"Name or IP address. Required."`
	Login
}

// A Taint keeps pods off a node.
type Taint struct {
	Key    string `json:"key" doc:"Required."`
	Value  string `json:"value" doc:"Optional."`
	Effect string `json:"effect" doc:"NoSchedule, PreferNoSchedule or NoExecute."`
}

// Authentication is how clients prove who they are.
type Authentication struct {
	Strategy string   `json:"strategy" default:"x509" doc:"x509, and any of |webhook and |token."`
	SANs     []string `json:"sans" doc:"More names and addresses for the API servers' certificates."`
	Webhook  Webhook  `json:"webhook" doc:"A service that checks bearer tokens."`
	Token    Token    `json:"token" doc:"Whom the generated static token stands for."`
}

// Token is the user of the static token.
type Token struct {
	User   string   `json:"user" default:"static-token" doc:"The user's name."`
	Groups []string `json:"groups" doc:"The user's groups. With none, it has only the rights that you bind to it."`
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
	ConfigFile   Secret `json:"config_file" doc:"The text of a kubeconfig that leads to it, not a path."`
	CacheTimeout string `json:"cache_timeout" default:"5s" doc:"How long an answer is kept."`
}

// Authorization is what clients may do.
type Authorization struct {
	Mode string `json:"mode" default:"rbac" doc:"rbac, or none to let every authenticated client do everything."`
}

// None is the value that turns off authorization or an add-on.
const None = "none"

// CloudProvider prepares the cluster for a cloud controller manager.
type CloudProvider struct {
	Name   string `json:"name" doc:"external."`
	Config Secret `json:"customCloudProvider" doc:"Text to put in /etc/kubernetes/cloud-config on every host."`
}

// External reports whether a cloud controller manager initializes the nodes.
func (p CloudProvider) External() bool { return p.Name == "external" || p.Name == "external-aws" }

// NodesWith returns the nodes that have a role, sorted by name, so that the order of the file changes nothing.
func (c *Config) NodesWith(role Role) []Node {
	nodes := slices.DeleteFunc(slices.Clone(c.Nodes), func(n Node) bool { return !n.Is(role) })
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
