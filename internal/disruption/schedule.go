package disruption

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/slipway-k8s/slipway/internal/kube"
)

// A filter is one of the scheduler's hard rules. Pod affinity, topology spread and preemption are not modelled.
type filter struct {
	admits func(*node) bool
	// otherwise is the reason if this filter refuses the last nodes that are left.
	otherwise string
}

func (m *model) filters(p *pod) []filter {
	affinity := nodeaffinity.GetRequiredNodeAffinity(p.Pod)
	return []filter{
		{func(n *node) bool { return m.reachesVolumes(p, n) }, "its volume is on that node"},
		{func(n *node) bool {
			matches, err := affinity.Match(n.Node)
			return err == nil && matches
		}, "its node selector or node affinity allows no other node"},
		{func(n *node) bool { return n.takesPods() && n.toleratedBy(p) }, "no other node takes its pods"},
		{m.antiAffinity(p), "its pod anti-affinity allows no other node"},
		{func(n *node) bool { return n.hasHostPortsFor(p) }, "its host port is taken on the other nodes"},
		{func(n *node) bool { return n.hasRoomFor(p) }, "no other node has room for its resource requests"},
	}
}

// schedule finds another node for a pod, or says why there is none.
// As the scheduler does, it prefers a node that runs no pod of the same workload.
func (m *model) schedule(p *pod) (to *node, noPlace string) {
	filters := m.filters(p)
	noPlace = "there is no other node"
	furthest := -1
	for _, n := range m.nodes {
		if n == p.on {
			continue
		}
		refusing := slices.IndexFunc(filters, func(f filter) bool { return !f.admits(n) })
		switch {
		case refusing > furthest:
			furthest, noPlace = refusing, filters[refusing].otherwise
		case refusing >= 0:
		case !slices.ContainsFunc(n.pods, func(other *pod) bool { return other.workload == p.workload }):
			return n, ""
		case to == nil:
			to = n
		}
	}
	if to != nil {
		return to, ""
	}
	return nil, noPlace
}

func (m *model) reachesVolumes(p *pod, n *node) bool {
	return !slices.ContainsFunc(m.volumesOf(p.Pod), func(v *corev1.PersistentVolume) bool {
		if v.Spec.NodeAffinity == nil || v.Spec.NodeAffinity.Required == nil {
			return false
		}
		matches, err := scheduling.MatchNodeSelectorTerms(n.Node, v.Spec.NodeAffinity.Required)
		return err != nil || !matches
	})
}

// takesPods counts a node that an earlier run has left cordoned, since this run uncordons it.
func (n *node) takesPods() bool {
	return kube.NotReady(n.Node) == "" && (!n.Spec.Unschedulable || kube.CordonedByUs(n.Node))
}

func (n *node) toleratedBy(p *pod) bool {
	repels := func(t *corev1.Taint) bool {
		return t.Effect != corev1.TaintEffectPreferNoSchedule && t.Key != corev1.TaintNodeUnschedulable
	}
	_, repelled := scheduling.FindMatchingUntoleratedTaint(klog.Logger{}, n.Spec.Taints, p.Spec.Tolerations, repels, true)
	return !repelled
}

func (n *node) hasRoomFor(p *pod) bool {
	for name, amount := range p.requests {
		if amount > 0 && amount > n.free[name] {
			return false
		}
	}
	return true
}

func (n *node) hasHostPortsFor(p *pod) bool {
	for _, port := range hostPorts(p) {
		if slices.ContainsFunc(n.pods, func(other *pod) bool { return slices.Contains(hostPorts(other), port) }) {
			return false
		}
	}
	return true
}

func hostPorts(p *pod) []corev1.ContainerPort {
	var ports []corev1.ContainerPort
	for _, c := range p.Spec.Containers {
		for _, port := range c.Ports {
			if port.HostPort != 0 {
				ports = append(ports, corev1.ContainerPort{HostPort: port.HostPort, Protocol: port.Protocol})
			}
		}
	}
	return ports
}

// antiAffinity returns the filter for a pod's required anti-affinity to the pods of its own namespace.
func (m *model) antiAffinity(p *pod) func(*node) bool {
	type domain struct{ label, value string }
	taken := map[domain]bool{}
	var terms []corev1.PodAffinityTerm
	if affinity := p.Spec.Affinity; affinity != nil && affinity.PodAntiAffinity != nil {
		terms = affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	for _, term := range terms {
		for _, other := range m.inSpace[p.Namespace] {
			value, labelled := other.on.Labels[term.TopologyKey]
			if other != p && labelled && selects(term.LabelSelector, other.Labels) {
				taken[domain{term.TopologyKey, value}] = true
			}
		}
	}
	return func(n *node) bool {
		return !slices.ContainsFunc(terms, func(term corev1.PodAffinityTerm) bool {
			return taken[domain{term.TopologyKey, n.Labels[term.TopologyKey]}]
		})
	}
}
