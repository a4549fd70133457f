// Package config owns cluster.yml: its keys, how it is read, its defaults,
// what makes it valid, and the table of versions and images.
//
// The struct tags are the one description of the file: "json" is the YAML
// key, "default" its value when unset, and "doc" its line in the reference.
package config

import (
	"net/netip"
	"slices"
	"strings"
)

// Config is a cluster.yml with its defaults filled in. Get one from [Load] or [Parse].
type Config struct {
	ClusterName       string         `json:"cluster_name" default:"local" doc:"Name of the cluster and of its context in the kubeconfig."`
	KubernetesVersion string         `json:"kubernetes_version" doc:"v1.32.6, 1.32.6, 1.32 or v1.32.6-rancher1-1. Unset, a new cluster gets the default version and a running one keeps its own."`
	APIEndpoint       string         `json:"api_endpoint" doc:"NAME or NAME:PORT of a load balancer in front of the API servers. It goes into their certificates and the kubeconfig."`
	Nodes             []Node         `json:"nodes" doc:"The hosts."`
	SSHKeyPath        string         `json:"ssh_key_path" doc:"Private key for every host that names none."`
	Services          Services       `json:"services" doc:"Settings of each component."`
	Authentication    Authentication `json:"authentication" doc:"How clients prove who they are."`
	PrivateRegistries []Registry     `json:"private_registries" doc:"Registries that need a login, or that hold the built-in images."`
	SystemImages      Images         `json:"system_images" doc:"Images to run in place of the built-in ones."`

	path     string
	lines    map[string]int
	warnings Problems
}

// Path is the file that the configuration came from. The state and the kubeconfig lie beside it.
func (c *Config) Path() string { return c.path }

// Warnings lists what is doubtful in the file but does not stop a run.
func (c *Config) Warnings() Problems { return c.warnings }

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
	Labels          map[string]string `json:"labels" doc:"Labels of the node."`
	Taints          []Taint           `json:"taints" doc:"Taints of the node."`
	DockerSocket    string            `json:"docker_socket" default:"/var/run/docker.sock" doc:"Docker's socket on the host."`
	Login
}

// Is reports whether the node has a role.
func (n Node) Is(role Role) bool { return slices.Contains(n.Roles, role) }

// A Login is how to get into a host over SSH.
type Login struct {
	Port       string `json:"port" doc:"SSH port. Default: 22."`
	User       string `json:"user" doc:"SSH user."`
	SSHKey     Secret `json:"ssh_key" doc:"A private key itself. It beats ssh_key_path."`
	SSHKeyPath string `json:"ssh_key_path" doc:"Private key file. Default: the top-level ssh_key_path."`
}

// A Taint keeps pods off a node.
type Taint struct {
	Key    string `json:"key" doc:"Required."`
	Value  string `json:"value" doc:"Optional."`
	Effect string `json:"effect" doc:"NoSchedule, PreferNoSchedule or NoExecute."`
}

// Authentication is how clients prove who they are.
type Authentication struct {
	SANs []string `json:"sans" doc:"More names and addresses for the API servers' certificates."`
}

// A Registry is an image registry.
type Registry struct {
	URL       string `json:"url" default:"docker.io" doc:"HOST[:PORT][/PATH]."`
	User      string `json:"user" doc:"Login name."`
	Password  Secret `json:"password" doc:"Password or token."`
	IsDefault bool   `json:"is_default" doc:"Take the built-in images from here: url replaces their registry's name."`
}

// Host is the registry's name and port, without a path.
func (r Registry) Host() string {
	host, _, _ := strings.Cut(r.URL, "/")
	return host
}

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
