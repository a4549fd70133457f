package addons

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/slipway-k8s/slipway/config"
)

// pods is what cluster.yml says about where a workload's pods run, in Kubernetes' form.
type pods struct {
	Image, Stamp, PriorityClass string
	NodeSelector                map[string]string
	Tolerations                 []corev1.Toleration
	Affinity                    *corev1.Affinity
	Strategy                    appsv1.DeploymentStrategy // a DaemonSet's is written alike
}

// place returns a workload's placement. Its pods tolerate the taints in [Values.Taints], and have the tolerations in
// cluster.yml.
func (v Values) place(image, priorityClass, maxUnavailable string, p config.Placement) pods {
	placed := pods{
		Image: image, Stamp: v.Stamp, PriorityClass: priorityClass,
		NodeSelector: map[string]string{"kubernetes.io/os": "linux"},
	}
	maps.Copy(placed.NodeSelector, p.NodeSelector)
	placed.Affinity = avoidEdgeNodes()
	placed.Tolerations = []corev1.Toleration{{Key: "CriticalAddonsOnly", Operator: corev1.TolerationOpExists}}
	for _, t := range v.Taints {
		placed.Tolerations = append(placed.Tolerations, corev1.Toleration{
			Key: t.Key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffect(t.Effect),
		})
	}
	for _, t := range p.Tolerations {
		toleration := corev1.Toleration{
			Key: t.Key, Operator: corev1.TolerationOperator(t.Operator), Value: t.Value,
			Effect: corev1.TaintEffect(t.Effect),
		}
		if seconds := t.TolerationSeconds(); seconds != nil {
			toleration.TolerationSeconds = new(int64(*seconds))
		}
		placed.Tolerations = append(placed.Tolerations, toleration)
	}
	limits := p.UpdateStrategy.RollingUpdate
	placed.Strategy.Type = appsv1.DeploymentStrategyType(cmp.Or(p.UpdateStrategy.Strategy, "RollingUpdate"))
	if placed.Strategy.Type == "RollingUpdate" {
		if limits.MaxSurge == "0" && maxUnavailable == "0" {
			maxUnavailable = "1"
		}
		placed.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{
			MaxUnavailable: new(intstr.Parse(cmp.Or(limits.MaxUnavailable, maxUnavailable))),
		}
		if limits.MaxSurge != "" {
			placed.Strategy.RollingUpdate.MaxSurge = new(intstr.Parse(limits.MaxSurge))
		}
	}
	return placed
}

// avoidEdgeNodes keeps pods off the edge nodes, whatever they tolerate, and on the nodes that meet the other
// requirements.
func avoidEdgeNodes(more ...corev1.NodeSelectorRequirement) *corev1.Affinity {
	notEdge := corev1.NodeSelectorRequirement{Key: config.EdgeLabel, Operator: corev1.NodeSelectorOpDoesNotExist}
	terms := []corev1.NodeSelectorTerm{{MatchExpressions: append(more, notEdge)}}
	return &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: terms},
	}}
}

// tolerateAll makes the pods tolerate every taint.
func (p pods) tolerateAll() pods {
	p.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	return p
}

// hashOf hashes what a program reads only at start. The hash goes in the pod template, so that a change restarts the
// pods.
func hashOf(parts ...string) string {
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(strings.Join(parts, "\x00"))))
}

// args writes flags in the order of their names, with the user's flags overriding the built-in flags.
func args(builtIn, user map[string]string) []string {
	all := maps.Clone(builtIn)
	maps.Copy(all, user)
	var list []string
	for _, name := range slices.Sorted(maps.Keys(all)) {
		list = append(list, "--"+name+"="+all[name])
	}
	return list
}
