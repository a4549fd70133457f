package actual

import (
	"slices"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/services"
)

// Names lists the cluster names that the hosts carry. They carry two only while the cluster is being renamed.
func (c Cluster) Names() []string {
	var names []string
	for _, h := range c.Hosts {
		if m := h.Marker(); m != nil && m.ClusterName != "" {
			names = append(names, m.ClusterName)
		}
	}
	stateHasName := c.State != nil && c.State.Name != ""
	if names == nil && stateHasName && !c.Empty() {
		return []string{c.State.Name}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// NodeOn names the node that a machine is. It is empty if the machine is no node. The guess only saves a search.
// If the marker has no node name, the machine is known by the name that its kubelet was given.
func (c Cluster) NodeOn(h *Host, guess string) string {
	if m := h.Marker(); m != nil && m.Node != "" {
		return m.Node
	}
	kubelet := h.LastHealthy(services.Kubelet)
	isNamed := func(name string) bool { return kubelet.HasFlag("--hostname-override=" + name) }
	if isNamed(guess) {
		return guess
	}
	if c.State == nil || !kubelet.Ours() {
		return ""
	}
	for _, n := range c.State.Nodes {
		if isNamed(n.Name) {
			return n.Name
		}
	}
	return ""
}

// IsStillNode reports whether the machine at a removed node's address is still that node, and so may be cleaned.
// The address may lead to another machine by now, even to a machine that cluster.yml lists.
func (c Cluster) IsStillNode(h *Host, node string) bool {
	inCluster := h.ClusterID() == c.State.ClusterID
	if name := c.NodeOn(h, node); name != "" {
		return name == node && inCluster
	}
	helper := h.Containers[docker.HelperName]
	for name, other := range c.Hosts {
		if name != node && helper.ID != "" && other.Containers[docker.HelperName].ID == helper.ID {
			return false
		}
	}
	onlyHelperLeft := h.ClusterID() == "" && helper.Ours()
	return inCluster || onlyHelperLeft
}

// ReturningHosts names the hosts that a restore left out, and that still have their old etcd or API server.
func (c Cluster) ReturningHosts() []string {
	if c.State == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(c.State.LeftOut), func(name string) bool {
		h := c.Hosts[name]
		return h == nil || !h.Has(services.Etcd) && !h.Has(services.APIServer)
	})
}
