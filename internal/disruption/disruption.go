// Package disruption predicts what draining nodes does to the users' workloads: what would stop a drain, and which
// workloads would be down. It uses no client.
package disruption

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/plan"
)

// Drains are the drains of one run.
type Drains struct {
	// Nodes are drained in this order. Each is uncordoned before the next is drained.
	Nodes []string
	// Groups says which of these nodes may in fact be drained at the same time.
	Groups []Group
	// Leaving are drained last, and do not come back.
	Leaving []string
	// MayReturn is set if those nodes only stay cordoned, and are not removed.
	MayReturn bool
	// Restarted are not drained, but their kubelet restarts and forgets which pods are ready.
	Restarted []string
	Input     config.DrainInput
	// Gradual is set if a workload's next pod is evicted only when the last pod's replacement is ready.
	Gradual bool
	// NodeTime is about how long a node stays cordoned after its drain.
	NodeTime time.Duration
	// CountStartingPods lets a budget count on the pods that are about to be ready.
	CountStartingPods bool
	// NodesAreAdded is set if the run adds nodes before it drains any. What pods those will take is not known.
	NodesAreAdded bool
}

// A Group is nodes of which several are drained at a time.
type Group struct {
	Nodes  []string
	AtOnce int
}

// A Kind is one way in which a run would stop half way.
type Kind int

// The kinds.
const (
	Unevictable Kind = iota
	Budget
	Webhook
)

// A Problem would stop the run half way.
type Problem struct {
	Kind       Kind
	Cause, Fix string
	// MayPass is set if the outcome depends on what the model does not know.
	MayPass bool
}

// An Outage is a workload that has no ready pod for some time.
type Outage struct {
	Workload, Node string
	About          time.Duration
	Why            string
	// UntilUncordoned is set if the pods can only start again on the drained node.
	UntilUncordoned bool
	// Possible is set if the outage depends on timing. Then, and if it does not end, About is zero.
	Possible bool
}

func (o Outage) String() string {
	if o.About == 0 {
		return o.Workload + ": " + o.Why
	}
	about := fmt.Sprintf("%d seconds", int(o.About.Round(10*time.Second).Seconds()))
	if o.About > 90*time.Second {
		about = fmt.Sprintf("%d minutes", int(o.About.Round(time.Minute).Minutes()))
	}
	return fmt.Sprintf("%s, for about %s when %s is drained: %s", o.Workload, about, o.Node, o.Why)
}

// A Forecast is what the drains would do.
type Forecast struct {
	Problems []Problem
	// Outages has each workload's longest outage, sorted by workload.
	Outages []Outage
}

// Predict plays the drains through on a model of the scheduler.
func Predict(w kube.Workloads, nodes map[string]*corev1.Node, drains Drains) Forecast {
	m := newModel(w, nodes)
	budgets := newBudgets(m, drains)

	possible := possibleOutages(m, drains)
	longest := map[string]Outage{}
	for _, node := range drains.Nodes {
		evicted := m.drain(node)
		budgets.check(node, evicted)
		for _, o := range outages(m, drains, node, evicted) {
			if o.About > longest[o.Workload].About {
				longest[o.Workload] = o
			}
		}
	}
	maps.Copy(longest, removeNodes(m, budgets, drains))
	for _, o := range possible {
		if _, certain := longest[o.Workload]; !certain {
			longest[o.Workload] = o
		}
	}
	var f Forecast
	for _, workload := range slices.Sorted(maps.Keys(longest)) {
		f.Outages = append(f.Outages, longest[workload])
	}
	maps.DeleteFunc(longest, func(_ string, o Outage) bool { return o.Possible })
	drains.Nodes = slices.Concat(drains.Nodes, drains.Leaving)
	f.Problems = slices.Concat(unevictable(w.Pods, drains), budgets.problems(), webhookProblems(m, drains, longest))
	return f
}

// removeNodes drains the nodes that leave, which are all cordoned first.
func removeNodes(m *model, all budgets, drains Drains) map[string]Outage {
	for _, name := range drains.Leaving {
		if n := m.named[name]; n != nil {
			n.Node = n.DeepCopy()
			n.Spec.Unschedulable = true
			n.Annotations = nil // a cordon of Slipway's own would count as about to be lifted
		}
	}
	found := map[string]Outage{}
	for _, name := range drains.Leaving {
		evicted := m.drain(name)
		all.check(name, evicted)
		for _, o := range outages(m, drains, name, evicted) {
			if o.UntilUncordoned && drains.MayReturn {
				o = Outage{Workload: o.Workload, Node: name, Why: "it stays down until " + name + " is uncordoned: " + o.Why}
			} else if o.UntilUncordoned {
				o = Outage{Workload: o.Workload, Node: name, Why: "it stays down after " + name + " is removed: " + o.Why}
			}
			found[o.Workload] = o
		}
	}
	return found
}

// unevictable finds the pods that a drain does not evict unless node_drain_input allows it.
func unevictable(pods []corev1.Pod, drains Drains) []Problem {
	needing := map[string][]string{}
	for _, pod := range pods {
		if key := kube.DrainNeeds(pod, drains.Input); key != "" && slices.Contains(drains.Nodes, pod.Spec.NodeName) {
			needing[key] = append(needing[key], pod.Namespace+"/"+pod.Name)
		}
	}
	var problems []Problem
	for _, rule := range []struct{ key, cause, otherFix string }{
		{"force", "a drain would not evict these pods, which no controller would recreate", "delete the pods, or "},
		{"delete_local_data", "a drain would not evict these pods, whose emptyDir volumes would be lost", ""},
		{"ignore_daemonsets", "a drain would stop at these DaemonSets' pods", ""},
	} {
		if names := needing[rule.key]; names != nil {
			problems = append(problems, Problem{
				Kind: Unevictable, Cause: rule.cause + ": " + plan.ShortList(names),
				Fix: rule.otherFix + "set upgrade_strategy.node_drain_input." + rule.key,
			})
		}
	}
	return problems
}

// outages finds the workloads that lose their last ready pod in one node's drain.
func outages(m *model, drains Drains, node string, evicted []eviction) []Outage {
	byWorkload := map[string][]eviction{}
	for _, e := range evicted {
		// A Job serves nobody, and a pod with no controller does not come back.
		if kind := kube.OwnerKind(*e.Pod); e.ready && kind != "Job" && kind != "" {
			byWorkload[e.workload] = append(byWorkload[e.workload], e)
		}
	}
	var found []Outage
	for workload, all := range byWorkload {
		first, anyMoves := all[0], slices.ContainsFunc(all, func(e eviction) bool { return e.noPlace == "" })
		o := Outage{Workload: workload, Node: node, About: timeToSchedule + StartTime(*first.Pod)}
		switch {
		case len(all) < m.readyPods[workload]:
			continue
		case !anyMoves:
			o.About, o.Why, o.UntilUncordoned = o.About+drains.NodeTime, first.noPlace, true
		case len(all) == 1 && m.usesHostPathVolume(first.Pod):
			o.Why = "it has one ready pod, which starts on another node, without the data in its hostPath volume"
		case len(all) == 1:
			o.Why = "it has one ready pod"
		case drains.Gradual || m.hasBudget(first.Pod):
			continue
		default:
			o.Why = "all of its pods are on that node then, and no PodDisruptionBudget protects them"
		}
		found = append(found, o)
	}
	return found
}

// timeToSchedule is about how long a pod takes from its eviction until its successor's containers start.
const timeToSchedule = 10 * time.Second

// StartTime is how long a ready pod took from the start of its last container until it was ready.
// It is zero if the pod has plainly been unready again since.
func StartTime(pod corev1.Pod) time.Duration {
	const longestPlausible = 30 * time.Minute
	var started, ready time.Time
	for _, c := range pod.Status.ContainerStatuses {
		if running := c.State.Running; running != nil && running.StartedAt.After(started) {
			started = running.StartedAt.Time
		}
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue {
			ready = condition.LastTransitionTime.Time
		}
	}
	if took := ready.Sub(started); took > 0 && took < longestPlausible {
		return took
	}
	return 0
}
