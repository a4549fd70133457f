package disruption

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/internal/kube"
)

// budgets finds the PodDisruptionBudgets that would stop a drain.
type budgets struct {
	*model
	drains Drains
	found  map[string]Problem // the first problem of each budget
}

func newBudgets(m *model, drains Drains) budgets { return budgets{m, drains, map[string]Problem{}} }

func nameOf(b *policyv1.PodDisruptionBudget) string { return b.Namespace + "/" + b.Name }

func (m *model) budgetsOf(p *corev1.Pod) []*policyv1.PodDisruptionBudget {
	var found []*policyv1.PodDisruptionBudget
	for i, b := range m.Budgets {
		if b.Namespace == p.Namespace && selects(b.Spec.Selector, p.Labels) {
			found = append(found, &m.Budgets[i])
		}
	}
	return found
}

func (m *model) hasBudget(p *corev1.Pod) bool { return m.budgetsOf(p) != nil }

func (all budgets) note(name string, p Problem) {
	if _, noted := all.found[name]; !noted {
		p.Kind = Budget
		all.found[name] = p
	}
}

// hasOperator is true if an operator manages the budget or the pod. Longhorn's and CloudNativePG's, for example, allow
// no eviction until the node is cordoned, and then make way.
func hasOperator(b *policyv1.PodDisruptionBudget, p *corev1.Pod) bool {
	owner := metav1.GetControllerOf(p)
	builtIn := owner == nil || slices.Contains([]string{"v1", "apps/v1", "batch/v1"}, owner.APIVersion)
	return len(b.OwnerReferences) > 0 || !builtIn
}

func (all budgets) problems() []Problem {
	var problems []Problem
	for _, name := range slices.Sorted(maps.Keys(all.found)) {
		problems = append(problems, all.found[name])
	}
	return problems
}

// check asks each budget about its pods in one node's drain.
func (all budgets) check(node string, evicted []eviction) {
	guarded := map[*policyv1.PodDisruptionBudget][]eviction{}
	for _, e := range evicted {
		switch own := all.budgetsOf(e.Pod); {
		case e.Status.Phase == corev1.PodPending: // the API evicts such a pod without asking
		case len(own) == 1:
			guarded[own[0]] = append(guarded[own[0]], e)
		case len(own) > 1:
			both := nameOf(own[0]) + " and " + nameOf(own[1])
			all.note(both, Problem{
				Cause: fmt.Sprintf("the PodDisruptionBudgets %s both select the pod %s, "+
					"so Kubernetes refuses to evict it", both, e.Name),
				Fix: "delete one of the budgets, or change its selector",
			})
		}
	}
	for budget, pods := range guarded {
		all.checkOne(node, budget, pods)
	}
}

func (all budgets) checkOne(node string, b *policyv1.PodDisruptionBudget, pods []eviction) {
	name, allowed, status := nameOf(b), all.allowed(b), b.Status
	pods = slices.DeleteFunc(pods, func(e eviction) bool { return !e.ready && evictsUnhealthyPods(b) })
	waiting := slices.DeleteFunc(slices.Clone(pods), func(e eviction) bool { return e.noPlace == "" })
	relax := fmt.Sprintf("relax the budget until the run is over, with `kubectl -n %s edit pdb %s`", b.Namespace, b.Name)
	switch {
	case len(pods) == 0:
	case allowed == 0 && hasOperator(b, pods[0].Pod):
		all.note(name, Problem{
			Cause:   fmt.Sprintf("the PodDisruptionBudget %s allows no eviction now, and has pods on %s", name, node),
			Fix:     "an operator manages them: make sure that it lifts the budget when a node is cordoned",
			MayPass: true,
		})
	case allowed == 0:
		more := "add a replica"
		if status.CurrentHealthy < status.ExpectedPods {
			more = "make its other pods ready"
		}
		all.note(name, Problem{
			Cause: fmt.Sprintf("the PodDisruptionBudget %s allows no eviction, so %s cannot be drained: "+
				"%d of its %d pods are ready, and it needs %d",
				name, node, status.CurrentHealthy, status.ExpectedPods, status.DesiredHealthy),
			Fix: more + ", or " + relax,
		})
	// The pods that wait for this node use the budget up, and the drain may reach them first.
	case len(pods) > allowed && len(waiting) >= allowed:
		all.note(name, Problem{
			Cause: fmt.Sprintf("the PodDisruptionBudget %s lets %d of its %d pods on %s be down, and %s cannot move: %s",
				name, allowed, len(pods), node, waiting[0].workload, waiting[0].noPlace),
			Fix: "give the pods another node to run on, or " + relax, MayPass: all.drains.NodesAreAdded,
		})
	}
}

func evictsUnhealthyPods(b *policyv1.PodDisruptionBudget) bool {
	policy := *cmp.Or(b.Spec.UnhealthyPodEvictionPolicy, new(policyv1.IfHealthyBudget))
	holds := b.Status.DesiredHealthy > 0 && b.Status.CurrentHealthy >= b.Status.DesiredHealthy
	return policy == policyv1.AlwaysAllow || holds
}

// allowed is how many evictions a budget allows at a time.
func (all budgets) allowed(b *policyv1.PodDisruptionBudget) int {
	now := int(b.Status.DisruptionsAllowed)
	if !all.drains.CountStartingPods {
		return now
	}
	expected, patience := int(b.Status.ExpectedPods), time.Duration(all.drains.Input.Timeout)*time.Second
	soonReady := 0
	for _, p := range all.Pods {
		isTheirs := p.Namespace == b.Namespace && selects(b.Spec.Selector, p.Labels)
		if isTheirs && !kube.Ended(p) && !kube.IsStuck(p, patience) {
			soonReady++
		}
	}
	// Pods may be waiting for a node that an earlier run has left cordoned.
	if slices.ContainsFunc(all.nodes, func(n *node) bool { return kube.CordonedByUs(n.Node) }) {
		soonReady = expected
	}
	return max(now, min(soonReady, expected)-int(b.Status.DesiredHealthy))
}
