package preflight

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/actual"
)

// A clusterRange is a range of addresses that the cluster takes for itself, with its key in cluster.yml.
type clusterRange struct {
	netip.Prefix
	key string
}

func (c candidate) clusterRanges() []clusterRange {
	var ranges []clusterRange
	add := func(key string, prefixes ...netip.Prefix) {
		for _, prefix := range prefixes {
			ranges = append(ranges, clusterRange{prefix, key})
		}
	}
	add("services.kube-api.service_cluster_ip_range", c.in.Config.ServiceCIDRs()...)
	switch own, _ := c.in.State.Node(c.node.Name); {
	case c.node.Edge:
		add("network.edge_cidr", own.EdgePods)
	// A pod network of the user's own may be made of such routes.
	case c.in.Config.Network.Plugin != config.None:
		add("services.kube-controller.cluster_cidr", c.in.Config.PodCIDRs()...)
	}
	return ranges
}

// narrowestCatchAll is the longest prefix that stands for a default route, as the two halves of a VPN's route do.
const narrowestCatchAll = 7

func checkRoutes(c candidate) error {
	if !isNew(c.in, c.node.Name) {
		return nil
	}
	var errs []error
	for _, ours := range c.clusterRanges() {
		for _, route := range c.Machine.Routes {
			if route.To.Overlaps(ours.Prefix) && route.To.Bits() > narrowestCatchAll && !c.isOfPodNetwork(route) {
				errs = append(errs, c.overlap(ours, route))
			}
		}
	}
	return errors.Join(errs...)
}

func (c candidate) overlap(ours clusterRange, route hosts.Route) error {
	fix := fmt.Sprintf("set %s to a range that your network does not use", ours.key)
	if c.in.Actual.Established() {
		fix = "the cluster's range cannot change, so move that network, or delete the host's route"
	}
	// A wider route still works for all its other addresses.
	if route.To.Bits() < ours.Bits() {
		return risk{fmt.Errorf("the route to %s includes the cluster's range %s, so pods cannot reach "+
			"any machine in that range\nif there are such machines: %s", route.To, ours.Prefix, fix)}
	}
	return fmt.Errorf("the host's route to %s on %s overlaps the cluster's range %s\n%s",
		route.To, route.Device, ours.Prefix, fix)
}

// isOfPodNetwork is true of a route that an earlier pod network has left on the host.
func (c candidate) isOfPodNetwork(route hosts.Route) bool {
	var nodes []netip.Addr
	for _, n := range c.in.State.Nodes {
		nodes = append(nodes, n.IPs...)
	}
	return route.OfPodNetwork(nodes)
}

func (c candidate) runs(unit string) bool { return c.Machine.Units[unit].Active == "active" }

func checkWicked(c candidate) error {
	if !c.runs(actual.WickedUnit) || c.Machine.ForwardsAtBoot {
		return nil
	}
	return c.refuseOrWarn(errors.New("the host runs Wicked, which turns IP forwarding off whenever it sets up " +
		"a device, and so cuts the pods off\n" +
		"run `slipway prepare`, or put `net.ipv4.ip_forward = 1` in a file in /etc/sysctl.d"))
}

// coversCalico matches a list of NetworkManager's devices that has Calico's devices, all veth devices, or all devices.
var coversCalico = regexp.MustCompile(`cali|(^|[,;])\s*(\*|type:veth|driver:veth)\s*($|[,;])`)

func checkNetworkManager(c candidate) error {
	plugin := c.in.Config.Network.Plugin
	hasCalico := !c.node.Edge && (plugin == config.Calico || plugin == config.Canal)
	leavesAlone := slices.ContainsFunc(c.Machine.UnmanagedDevices, coversCalico.MatchString)
	if !hasCalico || !c.runs(actual.NetworkManagerUnit) || leavesAlone {
		return nil
	}
	return c.refuseOrWarn(errors.New("NetworkManager would take over Calico's devices, and delete their routes\n" +
		"run `slipway prepare`, or add `interface-name:cali*` to unmanaged-devices in /etc/NetworkManager/conf.d"))
}

func checkCloudSetup(c candidate) error {
	if c.Machine.Units[actual.CloudSetupUnit].Enabled != "enabled" {
		return nil
	}
	return risk{errors.New("nm-cloud-setup is enabled, and its routes can send pods' traffic out of the host\n" +
		"run `sudo systemctl disable nm-cloud-setup.service nm-cloud-setup.timer` on the host, and reboot")}
}

func checkLegacyIptables(c candidate) error {
	network := c.in.Config.Network
	runsKubeRouter := network.Plugin == config.Flannel && *network.Policy
	if c.node.Edge {
		runsKubeRouter = c.in.Config.EnforcesPolicy()
	}
	if !runsKubeRouter || !c.Machine.LegacyIptables {
		return nil
	}
	return risk{errors.New("the host uses legacy iptables, and the NetworkPolicy controller uses nftables, " +
		"so the host's `iptables` will not show all its rules\n" +
		"run `sudo update-alternatives --set iptables /usr/sbin/iptables-nft` on the host, and reboot")}
}

// nsxPort is the UDP port that VMware NSX keeps for its own VXLAN.
const nsxPort = 8472

// checkVMware warns while the port can still be changed.
func checkVMware(c candidate) error {
	network := c.in.Config.Network
	tunnels := network.Backend().Port == nsxPort && !c.node.Edge && len(c.in.Desired.Nodes) > 1
	if !tunnels || c.in.Actual.Established() || !strings.HasPrefix(c.Machine.Vendor, "VMware") {
		return nil
	}
	option := "flannel_backend_port"
	if network.Plugin == config.Canal {
		option = "canal_" + option
	}
	return risk{fmt.Errorf("VMware NSX drops the pod network's port, %d/udp, which cannot be changed later\n"+
		"if the hosts are on NSX, set network.options.%s to another port before you create the cluster",
		nsxPort, option)}
}
