package disruption

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/internal/kube"
)

// webhookProblems finds the admission webhooks that would stop a drain, or keep evicted pods from coming back.
func webhookProblems(m *model, drains Drains, outages map[string]Outage) []Problem {
	var problems []Problem
	for _, w := range m.Webhooks {
		p := hook{w, m, drains}.problem(outages)
		if p.Cause == "" {
			continue
		}
		p.Kind, p.Cause = Webhook, "the "+w.Configuration+" "+p.Cause
		p.Fix += ", or set its failurePolicy to Ignore until the run is over"
		if !slices.Contains(problems, p) {
			problems = append(problems, p)
		}
	}
	return problems
}

// A hook is one webhook during the drains.
type hook struct {
	kube.Webhook
	cluster *model
	drains  Drains
}

// problem is zero if the webhook is in nobody's way.
func (w hook) problem(outages map[string]Outage) Problem {
	servers := slices.DeleteFunc(slices.Clone(w.cluster.inSpace[w.Namespace]), func(p *pod) bool {
		return !p.ready || w.Selector == nil || !selects(&metav1.LabelSelector{MatchLabels: w.Selector}, p.Labels)
	})
	if len(servers) == 0 {
		return w.whileBroken()
	}
	down, goesDown := outages[servers[0].workload]
	if !goesDown || len(servers) > w.cluster.readyPods[down.Workload] {
		return Problem{}
	}
	p := Problem{Fix: "run a replica of the webhook on another node"}
	// In a gradual drain, one pod's successor is admitted while another pod still answers.
	successorIsAdmitted := w.drains.Gradual && len(servers) > 1
	if w.admits("pods", servers[0]) && !successorIsAdmitted {
		p.Cause = fmt.Sprintf("must admit its own pods, so %s could not start again after the drain of %s",
			down.Workload, down.Node)
	} else if what := w.neededWhileCordoned(down); down.UntilUncordoned && what != "" {
		p.Cause = fmt.Sprintf("must admit %s, and %s is down until %s is uncordoned", what, down.Workload, down.Node)
		p.MayPass = w.drains.NodesAreAdded
	}
	return p
}

func (w hook) whileBroken() Problem {
	needsIt := func(p *pod) bool { return w.admits("pods", p) || w.admits("pods/eviction", p) }
	for _, name := range w.drains.Nodes {
		if slices.ContainsFunc(w.cluster.evictedFrom[name], needsIt) {
			return Problem{Cause: "has no ready pod, so it would refuse the pods that a drain moves", Fix: "repair the webhook"}
		}
	}
	return Problem{}
}

// neededWhileCordoned says what the drain of the webhook's own node would ask of the webhook, if anything.
func (w hook) neededWhileCordoned(down Outage) string {
	admitted := map[string]int{}
	for _, p := range w.cluster.evictedFrom[down.Node] {
		if p.workload == down.Workload {
			continue
		}
		if w.admits("pods/eviction", p) {
			return "evictions"
		}
		if w.admits("pods", p) {
			admitted[p.workload]++
		}
		// A workload's second pod is evicted only when the first has a successor.
		if admitted[p.workload] > 1 && (w.drains.Gradual || w.cluster.hasBudget(p.Pod)) {
			return "the pods of " + p.workload
		}
	}
	if w.intercepts(admissionv1.Update, "nodes", admissionv1.ClusterScope) &&
		selectsOrUnset(w.ObjectSelector, w.cluster.named[down.Node].Labels) {
		return "changes to nodes"
	}
	return ""
}

// admits reports whether such a pod, or its eviction, is created only if the webhook answers.
func (w hook) admits(resource string, p *pod) bool {
	var namespaceLabels map[string]string
	all := w.cluster.Namespaces
	if i := slices.IndexFunc(all, func(n corev1.Namespace) bool { return n.Name == p.Namespace }); i >= 0 {
		namespaceLabels = all[i].Labels
	}
	objectLabels := p.Labels
	if resource != "pods" {
		objectLabels = nil // an eviction has none
	}
	return w.intercepts(admissionv1.Create, resource, admissionv1.NamespacedScope) &&
		selectsOrUnset(w.NamespaceSelector, namespaceLabels) && selectsOrUnset(w.ObjectSelector, objectLabels)
}

func selectsOrUnset(selector *metav1.LabelSelector, set map[string]string) bool {
	return selector == nil || selects(selector, set)
}

// intercepts reports whether the webhook's rules match an operation on a resource of the core API group.
func (w hook) intercepts(operation admissionv1.OperationType, resource string, scope admissionv1.ScopeType) bool {
	parent, sub, isSub := strings.Cut(resource, "/")
	patterns := []string{resource, "*/*", parent + "/*", "*"}
	if isSub {
		patterns = []string{resource, "*/*", parent + "/*", "*/" + sub}
	}
	return slices.ContainsFunc(w.Rules, func(r admissionv1.RuleWithOperations) bool {
		ruleScope := *cmp.Or(r.Scope, new(admissionv1.AllScopes))
		inScope := ruleScope == scope || ruleScope == admissionv1.AllScopes
		matches := hasAny(r.APIGroups, "", "*") && hasAny(r.Resources, patterns...)
		return inScope && matches && hasAny(r.Operations, operation, admissionv1.OperationAll)
	})
}

func hasAny[T comparable](list []T, wanted ...T) bool {
	return slices.ContainsFunc(wanted, func(one T) bool { return slices.Contains(list, one) })
}
