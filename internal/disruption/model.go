package disruption

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/resource"

	"github.com/slipway-k8s/slipway/internal/kube"
)

// A model is where each pod runs, as the drains go by.
type model struct {
	kube.Workloads
	nodes       []*node // sorted by name
	named       map[string]*node
	inSpace     map[string][]*pod                   // by namespace
	readyPods   map[string]int                      // by workload
	claimed     map[string]*corev1.PersistentVolume // by the claim's namespace and name
	evictedFrom map[string][]*pod                   // by node, in the drains so far
}

type node struct {
	*corev1.Node
	pods []*pod
	// free is in thousandths of each resource's unit.
	free map[corev1.ResourceName]int64
}

type pod struct {
	*corev1.Pod
	workload string
	ready    bool
	on       *node
	requests map[corev1.ResourceName]int64
}

// An eviction is one pod's fate in one drain.
type eviction struct {
	*pod
	// noPlace says why no other node can run the pod. It is empty if the pod moves.
	noPlace string
}

func newModel(w kube.Workloads, nodes map[string]*corev1.Node) *model {
	m := &model{
		Workloads: w, named: map[string]*node{}, inSpace: map[string][]*pod{}, readyPods: map[string]int{},
		claimed: map[string]*corev1.PersistentVolume{}, evictedFrom: map[string][]*pod{},
	}
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		m.named[name] = &node{Node: nodes[name], free: inThousandths(nodes[name].Status.Allocatable)}
		m.nodes = append(m.nodes, m.named[name])
	}
	for i, v := range w.Volumes {
		if claim := v.Spec.ClaimRef; claim != nil {
			m.claimed[claim.Namespace+"/"+claim.Name] = &w.Volumes[i]
		}
	}
	for i, live := range w.Pods {
		on := m.named[live.Spec.NodeName]
		if on == nil || kube.Ended(live) || live.DeletionTimestamp != nil {
			continue
		}
		p := &pod{Pod: &w.Pods[i], workload: kube.WorkloadOf(live), ready: kube.Serves(live)}
		p.requests = inThousandths(resource.PodRequests(p.Pod, resource.PodResourcesOptions{}))
		p.requests[corev1.ResourcePods] = 1000
		on.add(p)
		m.inSpace[p.Namespace] = append(m.inSpace[p.Namespace], p)
		if p.ready {
			m.readyPods[p.workload]++
		}
	}
	return m
}

func inThousandths(list corev1.ResourceList) map[corev1.ResourceName]int64 {
	amounts := map[corev1.ResourceName]int64{}
	for name, quantity := range list {
		amounts[name] = quantity.MilliValue()
	}
	return amounts
}

func (n *node) add(p *pod) {
	p.on, n.pods = n, append(n.pods, p)
	for name, amount := range p.requests {
		n.free[name] -= amount
	}
}

func (n *node) remove(p *pod) {
	n.pods = slices.DeleteFunc(n.pods, func(other *pod) bool { return other == p })
	for name, amount := range p.requests {
		n.free[name] += amount
	}
}

// evictable is false of the pods that a drain leaves on their node.
func (p *pod) evictable() bool {
	return kube.OwnerKind(*p.Pod) != "DaemonSet" && p.Annotations[corev1.MirrorPodAnnotationKey] == ""
}

// drain moves a node's pods. A pod that has no other place waits for the node, and so stays.
func (m *model) drain(name string) []eviction {
	from := m.named[name]
	if from == nil {
		return nil
	}
	var evicted []eviction
	for _, p := range slices.Clone(from.pods) {
		if !p.evictable() {
			continue
		}
		to, noPlace := m.schedule(p)
		if to != nil {
			from.remove(p)
			to.add(p)
		}
		evicted, m.evictedFrom[name] = append(evicted, eviction{p, noPlace}), append(m.evictedFrom[name], p)
	}
	return evicted
}

func (m *model) volumesOf(p *corev1.Pod) []*corev1.PersistentVolume {
	var volumes []*corev1.PersistentVolume
	for _, v := range p.Spec.Volumes {
		if claim := v.PersistentVolumeClaim; claim != nil && m.claimed[p.Namespace+"/"+claim.ClaimName] != nil {
			volumes = append(volumes, m.claimed[p.Namespace+"/"+claim.ClaimName])
		}
	}
	return volumes
}

func (m *model) usesHostPathVolume(p *corev1.Pod) bool {
	return slices.ContainsFunc(m.volumesOf(p), func(v *corev1.PersistentVolume) bool { return v.Spec.HostPath != nil })
}

// selects is false for a nil selector, and for a selector that is not valid.
func selects(selector *metav1.LabelSelector, set map[string]string) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(labels.Set(set))
}
