package config

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The pod networks.
const (
	Flannel = "flannel"
	Canal   = "canal"
	Calico  = "calico"
)

// Network is the pod network.
type Network struct {
	Plugin   string            `json:"plugin" default:"flannel" doc:"flannel, canal, calico, or none to install your own; with none, slipway up does not wait for Ready nodes. A running cluster can change only from canal to flannel."`
	Policy   *bool             `json:"policy" default:"true" doc:"With flannel, enforce NetworkPolicy with kube-router. canal and calico always enforce it."`
	MTU      int               `json:"mtu" doc:"MTU of the pods' interfaces. Default: the largest that the hosts' interfaces allow."`
	Options  map[string]string `json:"options" doc:"flannel_iface, flannel_backend_type (vxlan or host-gw), flannel_backend_port, flannel_backend_vni; canal_iface, canal_flannel_backend_type, _port and _vni; calico_iface; and kube_flannel, canal, calico_node or calico_kube_controllers with _priority_class_name."`
	Flannel  Interface         `json:"flannel_network_provider" doc:"Another way to write flannel_iface."`
	Canal    Interface         `json:"canal_network_provider" doc:"Another way to write canal_iface."`
	EdgeCIDR string            `json:"edge_cidr" default:"10.44.0.0/16" doc:"An IPv4 range from which each edge node gets a /24 for its pods."`
	Manifest string            `json:"manifest" doc:"A file or URL with a copy of Calico's canal.yaml or calico.yaml, instead of downloading it. It must have the same checksum."`
	Placement
}

// An Interface is the hosts' network interface for pod traffic.
type Interface struct {
	Name string `json:"iface" doc:"Name of the hosts' interface for pod traffic. Default: the interface that has internal_address."`
}

// A Backend is how Flannel carries packets between hosts.
type Backend struct {
	Type      string
	Port, VNI int
}

func (n Network) backendOption(name string) string {
	if n.Plugin == Canal {
		return "canal_flannel_backend_" + name
	}
	return "flannel_backend_" + name
}

// Backend is zero for a network that has no Flannel in it.
func (n Network) Backend() Backend {
	if n.Plugin != Flannel && n.Plugin != Canal {
		return Backend{}
	}
	b := Backend{Type: cmp.Or(n.Options[n.backendOption("type")], "vxlan")}
	if b.Type == "vxlan" {
		b.Port, _ = strconv.Atoi(cmp.Or(n.Options[n.backendOption("port")], "8472"))
		b.VNI, _ = strconv.Atoi(cmp.Or(n.Options[n.backendOption("vni")], "1"))
	}
	return b
}

// Iface is the interface that the file names for the plugin, if any.
func (n Network) Iface() string {
	return cmp.Or(map[string]string{Flannel: n.Flannel.Name, Canal: n.Canal.Name}[n.Plugin],
		n.Options[n.Plugin+"_iface"])
}

func (c *Config) validateNetwork(r *report) {
	n := c.Network
	switch n.Plugin {
	case "weave":
		r.errorf("network.plugin", noWeave)
	case "aci":
		r.errorf("network.plugin", noACI)
	default:
		oneOf(r, "network.plugin", n.Plugin, Flannel, Canal, Calico, None)
	}
	known := map[string][]string{
		Flannel: {"kube_flannel_priority_class_name"},
		Canal:   {"canal_priority_class_name", "calico_kube_controllers_priority_class_name"},
		Calico:  {"calico_node_priority_class_name", "calico_kube_controllers_priority_class_name"},
	}[n.Plugin]
	b := n.Backend()
	if b.Type != "" {
		known = append(known, n.backendOption("type"), n.backendOption("port"), n.backendOption("vni"))
		oneOf(r, "network.options."+n.backendOption("type"), b.Type, "vxlan", "host-gw")
	}
	r.checkOptions("network.options", n.Options, append(known, n.Plugin+"_iface"))
	if b.Type == "vxlan" && (b.Port < 1 || b.Port > 65535) {
		r.errorf("network.options."+n.backendOption("port"), "is not a port from 1 to 65535")
	}
	if b.Type == "vxlan" && (b.VNI < 1 || b.VNI >= 1<<24) {
		r.errorf("network.options."+n.backendOption("vni"), "is not a number from 1 to 16777215")
	}
	if !regexp.MustCompile(`^[\w.:@-]{0,45}$`).MatchString(n.Iface()) {
		r.errorf("network", "%q is not a valid interface name", n.Iface())
	}
	if n.MTU != 0 && (n.MTU < 576 || n.MTU > 65000) {
		r.errorf("network.mtu", "%d is out of range: use 576 to 65000", n.MTU)
	}
	if n.Plugin == Canal || n.Plugin == Calico {
		if !*n.Policy {
			r.warnf("network.policy", "has no effect: %s always enforces NetworkPolicy", n.Plugin)
		}
		if n.Plugin == Canal && slices.ContainsFunc(c.PodCIDRs(), func(p netip.Prefix) bool { return p.Addr().Is6() }) {
			r.errorf("network.plugin", "canal does not support IPv6: use flannel or calico")
		}
	}
	n.validatePlacement(r, "network")
}

// checkOptions reports the options that are set but have no effect.
func (r *report) checkOptions(at string, options map[string]string, known []string) {
	for name, value := range options {
		if value != "" && !slices.Contains(known, name) {
			r.warnf(child(at, name), "has no effect; the known options here are: %s", strings.Join(known, ", "))
		}
	}
}
