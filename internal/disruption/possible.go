package disruption

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/plan"
)

// possibleOutages finds the workloads that may lose their last ready pod, depending on timing.
// It must run before the model has moved any pod.
func possibleOutages(m *model, drains Drains) []Outage {
	readyPods := map[string][]*pod{}
	for _, n := range m.nodes {
		for _, p := range n.pods {
			if kind := kube.OwnerKind(*p.Pod); p.ready && kind != "Job" && p.evictable() {
				readyPods[p.workload] = append(readyPods[p.workload], p)
			}
		}
	}
	restarted, groupOf := map[string]bool{}, map[string]*Group{}
	for _, name := range drains.Restarted {
		restarted[name] = true
	}
	for i, g := range drains.Groups {
		for _, name := range g.Nodes {
			groupOf[name] = &drains.Groups[i]
		}
	}
	var found []Outage
	for workload, pods := range readyPods {
		nodes := nodesOf(pods)
		o, group := Outage{Workload: workload, Node: nodes[0], Possible: true}, groupOf[nodes[0]]
		inOtherGroup := func(name string) bool { return groupOf[name] != group }
		switch {
		case len(nodes) == 1 && restarted[o.Node] && hasReadinessProbe(pods[0].Pod):
			o.Why = "the new kubelet on " + o.Node + " may report its pods as not ready until their next readiness probe"
		case len(nodes) == 1 || group == nil || m.hasBudget(pods[0].Pod):
			continue
		case len(nodes) <= group.AtOnce && !slices.ContainsFunc(nodes, inOtherGroup):
			o.Why = "its pods are on " + plan.ShortList(nodes) + ", which may be drained at the same time, " +
				"and no PodDisruptionBudget protects them"
		default:
			continue
		}
		found = append(found, o)
	}
	return found
}

func nodesOf(pods []*pod) []string {
	names := map[string]bool{}
	for _, p := range pods {
		names[p.on.Name] = true
	}
	return slices.Sorted(maps.Keys(names))
}

func hasReadinessProbe(p *corev1.Pod) bool {
	return slices.ContainsFunc(p.Spec.Containers, func(c corev1.Container) bool { return c.ReadinessProbe != nil })
}
