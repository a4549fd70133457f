// Package health finds what would keep users' pods from working in a cluster whose components all run.
package health

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// OfNode lists what a node's kubelet, or its pod network, reports as wrong besides not being Ready.
func OfNode(node *corev1.Node) (problems []string) {
	bad := []corev1.NodeConditionType{corev1.NodeDiskPressure, corev1.NodeMemoryPressure, corev1.NodePIDPressure, corev1.NodeNetworkUnavailable}
	for _, condition := range node.Status.Conditions {
		if slices.Contains(bad, condition.Type) && condition.Status == corev1.ConditionTrue {
			problems = append(problems, fmt.Sprintf("%s has %s: %s", node.Name, condition.Type, cmp.Or(condition.Message, condition.Reason)))
		}
	}
	return problems
}
