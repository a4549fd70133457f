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

// Labels returns a node's labels: the file's, and one for each role.
func Labels(n config.Node) map[string]string {
	labels := map[string]string{}
	for _, role := range n.Roles {
		labels[roleKey+string(role)] = "true"
	}
	if n.Edge {
		labels[edgeRole], labels[config.EdgeLabel] = "true", "true"
	}
	maps.Copy(labels, n.Labels)
	return labels
}

// Taints returns a node's taints: the file's, an edge node's, and one for each role of a node that is no worker.
func Taints(n config.Node) []config.Taint {
	taints := slices.Clone(n.Taints)
	if n.Edge && !slices.ContainsFunc(taints, func(own config.Taint) bool { return own.Key == edgeRole && own.Effect == "NoSchedule" }) {
		taints = append(taints, config.Taint{Key: edgeRole, Value: "true", Effect: "NoSchedule"})
	}
	if n.Is(config.Worker) {
		return taints
	}
	for _, t := range []config.Taint{
		{Key: roleKey + string(config.Etcd), Value: "true", Effect: "NoExecute"},
		{Key: roleKey + string(config.ControlPlane), Value: "true", Effect: "NoSchedule"},
	} {
		written := slices.ContainsFunc(taints, func(own config.Taint) bool { return own.Key == t.Key && own.Effect == t.Effect })
		if !written && n.Is(config.Role(t.Key[len(roleKey):])) {
			taints = append(taints, t)
		}
	}
	return taints
}
