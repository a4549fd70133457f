package disruption

import (
	"fmt"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/kube"
)

// A scene is a cluster of the nodes a, b and c, which have 4 CPUs each and are all drained.
type scene struct {
	t *testing.T
	kube.Workloads
	Drains
	nodes map[string]*corev1.Node
}

func fill[T any](t *testing.T, into *T, text string) T {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), into); err != nil {
		t.Fatal(err)
	}
	return *into
}

func newScene(t *testing.T) *scene {
	s := &scene{t: t, nodes: map[string]*corev1.Node{}, Drains: Drains{
		Nodes: []string{"a", "b", "c"}, Gradual: true, NodeTime: time.Minute,
		Input: config.DrainInput{IgnoreDaemonSets: new(true), Timeout: 120},
	}}
	for _, name := range s.Nodes {
		s.nodes[name] = new(fill(t, &corev1.Node{}, fmt.Sprintf(`{metadata: {name: %s, labels: {host: %[1]s}},
			status: {allocatable: {cpu: 4, pods: 9}, conditions: [{type: Ready, status: "True"}]}}`, name)))
	}
	return s
}

// run adds a Deployment with a ready pod on each of the nodes. Its pods took 20 seconds to start.
func (s *scene) run(app, nodes, spec string) {
	for i, node := range strings.Fields(nodes) {
		p := fill(s.t, &corev1.Pod{}, fmt.Sprintf(`{metadata: {name: %s%d, namespace: shop,
			labels: {app: %[1]s, pod-template-hash: x}, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: %[1]s-x, controller: true}]},
			spec: {%[3]s}, status: {phase: Running, containerStatuses: [{state: {running: {startedAt: "2026-01-01T00:00:00Z"}}}],
			conditions: [{type: Ready, status: "True", lastTransitionTime: "2026-01-01T00:00:20Z"}]}}`, app, i, spec))
		p.Spec.NodeName = node
		s.Pods = append(s.Pods, p)
	}
}

func (s *scene) budget(name string, ready, needed, expected int32) {
	b := fill(s.t, &policyv1.PodDisruptionBudget{}, `{spec: {selector: {matchLabels: {app: web}}}}`)
	b.Namespace, b.Name = "shop", name
	b.Status = policyv1.PodDisruptionBudgetStatus{
		CurrentHealthy: ready, DesiredHealthy: needed, ExpectedPods: expected, DisruptionsAllowed: max(0, ready-needed),
	}
	s.Budgets = append(s.Budgets, b)
}

func (s *scene) firstPodUnready(since time.Duration) {
	s.Pods[0].Status.Conditions[0].Status = corev1.ConditionFalse
	s.Pods[0].Status.Conditions[0].LastTransitionTime = metav1.NewTime(time.Now().Add(-since))
}

func (s *scene) webhook(rule string) *kube.Webhook {
	s.Webhooks = append(s.Webhooks, kube.Webhook{
		Configuration: "policy", Namespace: "shop", Selector: map[string]string{"app": "hook"},
		Rules: []admissionv1.RuleWithOperations{fill(s.t, &admissionv1.RuleWithOperations{}, rule)},
	})
	return &s.Webhooks[len(s.Webhooks)-1]
}

func (s *scene) volume(spec string) {
	s.Volumes = append(s.Volumes,
		fill(s.t, &corev1.PersistentVolume{}, `{spec: {claimRef: {namespace: shop, name: data}, `+spec+`}}`))
}

const (
	onA       = `nodeSelector: {host: a}`
	claims    = `volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]`
	threeCPUs = `containers: [{resources: {requests: {cpu: 3}}}]`
	apart     = `affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
		[{topologyKey: host, labelSelector: {matchLabels: {tier: x}}}]}}`
	newPods = `{operations: [CREATE], apiGroups: [""], resources: [pods]}`
)

func check(t *testing.T, cases map[string]func(*scene), got func(Forecast) string) {
	t.Helper()
	for name, build := range cases {
		s := newScene(t)
		build(s)
		_, want, _ := strings.Cut(name, " => ")
		if got := got(Predict(s.Workloads, s.nodes, s.Drains)); !strings.Contains(got, want) || want == "" && got != "[]" {
			t.Errorf("%s\ngot %s", name, got)
		}
	}
}

func TestWhichWorkloadsAreDownAndForHowLong(t *testing.T) {
	check(t, map[string]func(*scene){
		"one replica => Deployment shop/web, for about 30 seconds when b is drained: it has one ready pod": func(s *scene) {
			s.run("web", "b", "")
		},
		"one replica on a node that is not drained": func(s *scene) { s.run("web", "c", ""); s.Nodes = s.Nodes[:2] },
		"one replica that is not ready":             func(s *scene) { s.run("web", "a", ""); s.firstPodUnready(time.Hour) },
		"two replicas, evicted in turn":             func(s *scene) { s.run("web", "a a", "") },
		"two replicas, evicted at once => no PodDisruptionBudget": func(s *scene) {
			s.Gradual = false
			s.run("web", "a a", "")
		},
		"two replicas that a third node keeps apart": func(s *scene) { s.Gradual = false; s.run("web", "a b", "") },
		"two replicas that meet on the last node => when b is drained: all of its pods": func(s *scene) {
			s.Gradual, s.nodes["c"].Spec.Unschedulable = false, true
			s.run("web", "a b", "")
		},
		"two replicas with a budget": func(s *scene) { s.Gradual = false; s.run("web", "a a", ""); s.budget("web", 2, 1, 2) },
		"a local volume => for about 90 seconds when a is drained: its volume is on that node": func(s *scene) {
			s.run("web", "a", claims)
			s.volume(`nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: host, operator: In, values: [a]}]}]}}`)
		},
		"a hostPath volume => without the data": func(s *scene) { s.run("web", "a", claims); s.volume(`hostPath: {path: /x}`) },
		"a node selector => node selector":      func(s *scene) { s.run("web", "a a", onA) },
		"no room => web, for about 90 seconds when a is drained: no other node has room": func(s *scene) {
			s.run("web", "a", threeCPUs)
			s.run("big", "b c", threeCPUs)
		},
		"a host port => host port is taken": func(s *scene) {
			s.run("web", "a", `containers: [{ports: [{hostPort: 80}]}]`)
			s.run("other", "b c", `containers: [{ports: [{hostPort: 80}]}]`)
		},
		"anti-affinity => anti-affinity": func(s *scene) {
			s.run("other", "b c", `nodeSelector: {host: none}`)
			s.Pods[0].Labels["tier"], s.Pods[1].Labels["tier"] = "x", "x"
			s.run("web", "a", apart)
		},
		"a taint and a dead node => no other node takes its pods": func(s *scene) {
			s.nodes["b"].Spec.Taints = []corev1.Taint{{Key: "etcd", Effect: corev1.TaintEffectNoExecute}}
			s.nodes["c"].Status.Conditions = nil
			s.run("web", "a a", "")
		},
		"a DaemonSet and a Job": func(s *scene) {
			s.run("web", "a b", "")
			s.Pods[0].OwnerReferences[0].Kind, s.Pods[1].OwnerReferences[0].Kind = "DaemonSet", "Job"
		},
	}, func(f Forecast) string { return fmt.Sprint(f.Outages) })
}

func TestWhatWouldStopADrain(t *testing.T) {
	check(t, map[string]func(*scene){
		"a budget with room": func(s *scene) { s.run("web", "a a", ""); s.budget("web", 2, 1, 2) },
		"a budget of every pod => shop/web allows no eviction, so a cannot be drained: 2 of its 2 pods are ready, and it needs 2 add a replica": func(s *scene) {
			s.run("web", "a b", "")
			s.budget("web", 2, 2, 2)
		},
		"such a budget, on a node that is not drained": func(s *scene) {
			s.run("web", "c", "")
			s.budget("web", 1, 1, 1)
			s.Nodes = s.Nodes[:2]
		},
		"such a budget, of no pod": func(s *scene) { s.run("other", "a", ""); s.budget("web", 0, 1, 0) },
		"a pod that is starting => make its other pods ready": func(s *scene) {
			s.run("web", "a b", "")
			s.firstPodUnready(time.Second)
			s.budget("web", 1, 1, 2)
		},
		"a pod that is starting, and may count": func(s *scene) {
			s.CountStartingPods = true
			s.run("web", "a b", "")
			s.firstPodUnready(time.Second)
			s.budget("web", 1, 1, 2)
		},
		"a pod that is broken => allows no eviction": func(s *scene) {
			s.CountStartingPods = true
			s.run("web", "a b", "")
			s.firstPodUnready(time.Hour)
			s.budget("web", 1, 1, 2)
		},
		"a pod that waits for an earlier run's cordon": func(s *scene) {
			s.CountStartingPods = true
			s.nodes["a"].Annotations = map[string]string{"slipway-k8s.github.io/cordoned": "true"}
			s.run("web", "b", "")
			s.budget("web", 1, 1, 2)
		},
		"a broken pod that its budget guards => allows no eviction": func(s *scene) {
			s.run("web", "a", "")
			s.firstPodUnready(time.Hour)
			s.budget("web", 0, 1, 1)
		},
		"a broken pod that its budget lets go": func(s *scene) {
			s.run("web", "a", "")
			s.firstPodUnready(time.Hour)
			s.budget("web", 0, 1, 1)
			s.Budgets[0].Spec.UnhealthyPodEvictionPolicy = new(policyv1.AlwaysAllow)
		},
		"pods that cannot move => lets 1 of its 2 pods on a be down": func(s *scene) {
			s.run("web", "a a", onA)
			s.budget("web", 2, 1, 2)
		},
		"one pod on each node, which cannot move": func(s *scene) { s.run("web", "a b c", threeCPUs); s.budget("web", 3, 2, 3) },
		"two budgets => shop/one and shop/two both select": func(s *scene) {
			s.run("web", "a b", "")
			s.budget("one", 2, 1, 2)
			s.budget("two", 2, 1, 2)
		},
		"no controller => shop/web0 delete the pods, or set upgrade_strategy.node_drain_input.force": func(s *scene) {
			s.run("web", "a", "")
			s.Pods[0].OwnerReferences = nil
		},
		"an emptyDir => delete_local_data":                  func(s *scene) { s.run("web", "a", `volumes: [{name: v, emptyDir: {}}]`) },
		"a webhook with one pod => must admit its own pods": func(s *scene) { s.run("hook", "a", ""); s.webhook(newPods) },
		"a webhook with two pods":                           func(s *scene) { s.run("hook", "a a", ""); s.webhook(newPods) },
		"a webhook of Ingresses": func(s *scene) {
			s.run("hook", "a", "")
			s.webhook(`{operations: ["*"], apiGroups: [networking.k8s.io], resources: ["*"]}`)
		},
		"a webhook that leaves its own namespace out": func(s *scene) {
			s.run("hook", "a", "")
			s.webhook(newPods).NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"mesh": "on"}}
		},
		"a webhook that is down => has no ready pod": func(s *scene) { s.run("web", "a b", ""); s.webhook(newPods) },
		"a webhook of evictions => must admit evictions": func(s *scene) {
			s.run("hook", "a", onA)
			s.run("web", "a", "")
			s.webhook(`{operations: [CREATE], apiGroups: [""], resources: [pods/eviction]}`)
		},
		"a webhook that two pods on its node need => must admit the pods of Deployment shop/web": func(s *scene) {
			s.run("hook", "a", onA)
			s.run("web", "a a", "")
			s.webhook(newPods).ObjectSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}
		},
		"a webhook of namespaced objects": func(s *scene) {
			s.run("hook", "a", onA)
			s.webhook(`{operations: [UPDATE], apiGroups: ["*"], resources: ["*"], scope: Namespaced}`)
		},
		"a webhook that is down, and only a DaemonSet": func(s *scene) {
			s.run("web", "a", "")
			s.Pods[0].OwnerReferences[0].Kind = "DaemonSet"
			s.webhook(newPods)
		},
		"an operator's budget => lifts the budget when a node is cordoned true}": func(s *scene) {
			s.run("web", "a", "")
			s.Pods[0].OwnerReferences[0].APIVersion = "storage.example/v1"
			s.budget("web", 1, 1, 1)
		},
		"pods that may move to a new node => edit pdb web` true}": func(s *scene) {
			s.NodesAreAdded = true
			s.run("web", "a a", onA)
			s.budget("web", 2, 1, 2)
		},
		"a webhook of nodes => must admit changes to nodes, and Deployment shop/hook is down until a is uncordoned": func(s *scene) {
			s.run("hook", "a", onA)
			s.webhook(`{operations: [UPDATE], apiGroups: ["*"], resources: [nodes]}`)
		},
	}, func(f Forecast) string { return fmt.Sprint(f.Problems) })
}
