package desired

import (
	"maps"
	"slices"

	"github.com/slipway-k8s/slipway/templates"
)

// SitePods lists the static pods that a NetworkPolicy could select on an edge node once the run has ended.
// A node that the run does not update also keeps the pods that it was last given.
func (d *Cluster) SitePods(node string, updated bool) []templates.SitePod {
	var pods []templates.SitePod
	for _, p := range d.StaticPods[node].Pods {
		// No policy applies to a pod in the host's network, on any node.
		if !p.HostNetwork {
			pods = append(pods, templates.SitePod{Namespace: p.Namespace, Name: p.Name, Labels: p.Labels})
		}
	}
	if updated {
		return pods
	}
	known, _ := d.State.Node(node)
	for _, old := range known.Site.Pods {
		isIt := func(p templates.SitePod) bool { return p.String() == old.String() && maps.Equal(p.Labels, old.Labels) }
		if !slices.ContainsFunc(pods, isIt) {
			pods = append(pods, old)
		}
	}
	return pods
}

// GuardedPods is [Cluster.SitePods] of every edge node.
func (d *Cluster) GuardedPods(isUpdated func(node string) bool) []templates.SitePod {
	var pods []templates.SitePod
	for _, n := range d.Config.EdgeNodes() {
		pods = append(pods, d.SitePods(n.Name, isUpdated(n.Name))...)
	}
	return pods
}
