package services

import (
	"maps"
	"slices"

	"github.com/slipway-k8s/slipway/config"
)

const (
	roleKey  = "node-role.kubernetes.io/"
	edgeRole = roleKey + "edge"
)

// Labels returns a node's labels: the labels in cluster.yml, and one label for each role.
func Labels(n config.Node) map[string]string {
	labels := map[string]string{}
	for _, role := range n.Roles {
		labels[roleKey+string(role)] = "true"
	}
	if n.Edge {
		labels[edgeRole], labels[config.EdgeLabel] = "true", "true"
		// With many sites offline, Kubernetes would otherwise stop evicting pods from the other nodes too.
		labels["node.kubernetes.io/exclude-disruption"] = "true"
	}
	maps.Copy(labels, n.Labels)
	return labels
}

// Taints returns a node's taints: the taints in cluster.yml, the edge taint, and one taint for each role of a node that
// is not a worker.
func Taints(n config.Node) []config.Taint {
	taints := slices.Clone(n.Taints)
	add := func(key, effect string) {
		isSet := slices.ContainsFunc(taints, func(own config.Taint) bool {
			return own.Key == key && own.Effect == effect
		})
		if !isSet {
			taints = append(taints, config.Taint{Key: key, Value: "true", Effect: effect})
		}
	}
	if n.Edge {
		add(edgeRole, "NoSchedule")
	}
	if n.Is(config.Worker) {
		return taints
	}
	if n.Is(config.Etcd) {
		add(roleKey+string(config.Etcd), "NoExecute")
	}
	if n.Is(config.ControlPlane) {
		add(roleKey+string(config.ControlPlane), "NoSchedule")
	}
	return taints
}
