// Package kernel lists what a node needs of its host's kernel. Preflight checks the lists, and prepare applies them.
package kernel

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/slipway-k8s/slipway/config"
)

// A Module is a kernel module. It may also be built into the kernel.
type Module struct {
	Name string
	User string // the part of the cluster that needs the module
	// AtBoot is true of a module that the kernel does not load by itself when it is first used.
	AtBoot bool
}

// Modules lists the modules that a node needs.
func Modules(c *config.Config, n config.Node) []Module {
	modules := []Module{
		{Name: "overlay", User: "containerd", AtBoot: true},
		{Name: "br_netfilter", User: "the pod network", AtBoot: true},
		{Name: "veth", User: "the pod network"},
	}
	need := func(user string, names ...string) {
		for _, name := range names {
			modules = append(modules, Module{Name: name, User: user})
		}
	}
	need("kube-proxy", "nf_conntrack", "xt_comment", "xt_conntrack", "xt_mark", "xt_statistic")
	if n.Edge {
		return modules
	}
	if c.Network.Backend().Type == "vxlan" {
		need("the pod network", "vxlan")
	}
	if c.Network.Plugin != config.None && *c.Network.Policy {
		need("NetworkPolicy", "ip_set", "xt_set")
	}
	return modules
}

// A Sysctl is a kernel setting, and the lowest value that works. A higher value is the admin's choice, and stays.
type Sysctl struct {
	Name    string
	AtLeast int
}

// String is the setting as a line of a file in /etc/sysctl.d.
func (s Sysctl) String() string { return s.Name + "=" + strconv.Itoa(s.AtLeast) }

// Path is the setting's file under /proc.
func (s Sysctl) Path() string { return "/proc/sys/" + strings.ReplaceAll(s.Name, ".", "/") }

// InotifyInstances is a limit that containerd needs: on cgroup v2, it takes an instance for each container.
func InotifyInstances() Sysctl { return Sysctl{"fs.inotify.max_user_instances", 8192} }

// Sysctls lists the settings that every node needs.
func Sysctls(c *config.Config) []Sysctl {
	sysctls := []Sysctl{
		{"net.ipv4.ip_forward", 1},
		{"net.bridge.bridge-nf-call-iptables", 1},
		InotifyInstances(),
	}
	// IPv6 forwarding is left to containerd's start script, which first keeps the host's default route.
	if slices.ContainsFunc(c.PodCIDRs(), func(pods netip.Prefix) bool { return pods.Addr().Is6() }) {
		sysctls = append(sysctls, Sysctl{"net.bridge.bridge-nf-call-ip6tables", 1})
	}
	return sysctls
}
