package disruption

import (
	"cmp"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/internal/kube"
)

// webhookProblems finds the admission webhooks that would keep evicted pods from coming back.
func webhookProblems(m *model, drains Drains, outages map[string]Outage) []Problem {
	var problems []Problem
	for _, w := range m.Webhooks {
		cause, fix := m.whyBlocks(w, drains, outages)
		problem := Problem{
			Kind: Webhook, Cause: "the " + w.Configuration + " " + cause,
			Fix: fix + ", or set its failurePolicy to Ignore until the run is over",
		}
		if cause != "" && !slices.Contains(problems, problem) {
			problems = append(problems, problem)
		}
	}
	return problems
}

func (m *model) whyBlocks(w kube.Webhook, drains Drains, outages map[string]Outage) (cause, fix string) {
	servers := slices.DeleteFunc(slices.Clone(m.inSpace[w.Namespace]), func(p *pod) bool {
		return !p.ready || w.Selector == nil || !selects(&metav1.LabelSelector{MatchLabels: w.Selector}, p.Labels)
	})
	if len(servers) == 0 {
		refused := func(p corev1.Pod) bool {
			return slices.Contains(drains.Nodes, p.Spec.NodeName) && !kube.Ended(p) && m.admitsPod(w, &p)
		}
		if slices.ContainsFunc(m.Pods, refused) {
			return "has no ready pod, so it refuses the pods that replace the evicted pods", "repair the webhook"
		}
		return "", ""
	}
	down, goesDown := outages[servers[0].workload]
	// In a gradual drain, one pod's successor is admitted while another pod still answers.
	successorIsAdmitted := drains.Gradual && len(servers) > 1
	const giveReplica = "run a replica of the webhook on another node"
	switch {
	case !goesDown || len(servers) > m.readyPods[down.Workload]:
	case m.admitsPod(w, servers[0].Pod) && !successorIsAdmitted:
		return fmt.Sprintf("must admit its own pods, so %s could not start again after the drain of %s",
			down.Workload, down.Node), giveReplica
	case down.UntilUncordoned && intercepts(w, admissionv1.Update, "nodes"):
		return fmt.Sprintf("must admit changes to nodes, so %s could not be uncordoned while %s is down",
			down.Node, down.Workload), giveReplica
	}
	return "", ""
}

// admitsPod reports whether a pod such as this one is created only if the webhook answers.
func (m *model) admitsPod(w kube.Webhook, p *corev1.Pod) bool {
	var namespaceLabels map[string]string
	if i := slices.IndexFunc(m.Namespaces, func(n corev1.Namespace) bool { return n.Name == p.Namespace }); i >= 0 {
		namespaceLabels = m.Namespaces[i].Labels
	}
	everything := &metav1.LabelSelector{}
	return intercepts(w, admissionv1.Create, "pods") &&
		selects(cmp.Or(w.NamespaceSelector, everything), namespaceLabels) &&
		selects(cmp.Or(w.ObjectSelector, everything), p.Labels)
}

// intercepts reports whether a webhook's rules match an operation on a resource of the core API group.
func intercepts(w kube.Webhook, operation admissionv1.OperationType, resource string) bool {
	return slices.ContainsFunc(w.Rules, func(r admissionv1.RuleWithOperations) bool {
		return hasAny(r.Operations, operation, admissionv1.OperationAll) && hasAny(r.APIGroups, "", "*") &&
			hasAny(r.Resources, resource, "*", "*/*")
	})
}

func hasAny[T comparable](list []T, wanted ...T) bool {
	return slices.ContainsFunc(wanted, func(one T) bool { return slices.Contains(list, one) })
}
