package config

import (
	"fmt"
	"net/netip"
)

// EdgeLabel is on each edge node from the moment that the node registers. A kubelet cannot set a role label itself.
const EdgeLabel = "slipway-k8s.github.io/edge"

// Konnectivity is the tunnel's ports.
type Konnectivity struct {
	Port      int `json:"port" default:"8132" doc:"Port on which the Konnectivity agents connect to the servers."`
	LocalPort int `json:"local_port" default:"8133" doc:"The first of four ports that Konnectivity, and an edge node's DNS server, use on each host's loopback interface."`
}

// EdgeNodes returns the workers that accept no connections from the cluster.
func (c *Config) EdgeNodes() []Node {
	return c.nodesWhere(func(n *Node) bool { return n.Edge && n.Is(Worker) })
}

// Tunnels reports whether the API servers reach the nodes through Konnectivity.
func (c *Config) Tunnels() bool {
	for i := range c.Nodes {
		if c.Nodes[i].Edge {
			return true
		}
	}
	return c.Hosted != nil
}

// EnforcesPolicy reports whether NetworkPolicy is to be enforced on the edge nodes, as it is on the other nodes.
func (c *Config) EnforcesPolicy() bool {
	return *c.Network.Policy || c.Network.Plugin == Canal || c.Network.Plugin == Calico
}

// CheckUnambiguous refuses an address that a user has given for one node, and that several edge nodes have.
func (c *Config) CheckUnambiguous(nameOrAddress string) error {
	var names []string
	for _, n := range c.Nodes {
		if n.IsCalled(nameOrAddress) {
			names = append(names, n.Name)
		}
	}
	if len(names) > 1 {
		return fmt.Errorf("%s stands for %d nodes\ngive a node's name, such as %s", nameOrAddress, len(names), names[1])
	}
	return nil
}

func (c *Config) validateEdge(r *report) {
	const at = "network.edge_cidr"
	for i, n := range c.Nodes {
		if n.Edge && (n.Is(Etcd) || n.Is(ControlPlane)) {
			r.errorf(item("nodes", i)+".edge",
				"only a worker can be an edge node, because etcd and control-plane nodes must accept connections")
		} else if _, set := n.Labels[EdgeLabel]; set {
			r.errorf(item("nodes", i)+".labels."+EdgeLabel,
				"Slipway sets this label itself: remove it, and write edge: true")
		}
	}
	edges := len(c.EdgeNodes())
	if edges == 0 {
		return
	}
	switch pods, err := netip.ParsePrefix(c.Network.EdgeCIDR); {
	case err != nil || !pods.Addr().Is4():
		r.errorf(at, "%q is not an IPv4 range, such as 10.44.0.0/16", c.Network.EdgeCIDR)
	case pods.Bits() > 24 || 1<<(24-pods.Bits()) < edges:
		r.errorf(at, "%s is too small to give each of %d edge nodes a /24: use a larger range", pods, edges)
	case overlaps(append(c.PodCIDRs(), c.ServiceCIDRs()...), pods):
		r.errorf(at, "%s overlaps the pod or Service network: choose a separate range", pods)
	case len(c.ServiceCIDRs()) > 0 && !c.ServiceCIDRs()[0].Addr().Is4():
		r.errorf(at, "edge nodes' pods have only IPv4, so the cluster's first range must be IPv4 too")
	}
}

func (c *Config) validateKonnectivity(r *report) {
	if !c.Tunnels() {
		return
	}
	taken := map[int]string{
		6443: "the API server", 2379: "etcd", 2380: "etcd", c.Ingress.HTTPPort: "the ingress",
		c.Ingress.HTTPSPort: "the ingress",
	}
	for port := 10248; port <= 10259; port++ {
		taken[port] = "Kubernetes"
	}
	if c.Hosted != nil {
		taken[HostedHealthPort] = "a hosted API server's probes"
	}
	var low, high int
	_, _ = fmt.Sscanf(c.Services.KubeAPI.ServiceNodePortRange, "%d-%d", &low, &high) // validateAPI reports a bad range
	claim := func(key string, first, count int) {
		for port := first; port < first+count; port++ {
			switch at := "konnectivity." + key; {
			case port < 1024 || port > 49151:
				r.errorf(at, "%d is out of range: Konnectivity needs a port from 1024 to 49151", port)
			case taken[port] != "":
				r.errorf(at, "%d is taken by %s: choose another port", port, taken[port])
			case port >= low && port <= high:
				r.errorf(at, "%d is in service_node_port_range: choose another port", port)
			default:
				taken[port] = at
				continue
			}
			return
		}
	}
	claim("port", c.Konnectivity.Port, 1)
	claim("local_port", c.Konnectivity.LocalPort, 4)
}

// TunnelsAllNodes reports whether the API servers reach every node through the tunnel, and not only the edge nodes.
func (c *Config) TunnelsAllNodes() bool { return c.Hosted != nil }

// ReachedByTunnel reports whether the API servers reach a node through the tunnel.
func (c *Config) ReachedByTunnel(n Node) bool { return n.Edge || c.TunnelsAllNodes() }
