package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/services"
)

// FetchConfig rebuilds a cluster.yml from what the last [Up] kept in the cluster
// and from the live nodes. It needs only a kubeconfig. The warnings say where the two differ, and what is left to fill
// in.
func FetchConfig(ctx context.Context, kubeconfig string) (text string, warnings []string, err error) {
	applied, err := kube.ReadApplied(ctx, kubeconfig)
	if err != nil {
		return "", nil, err
	}
	return rebuild(applied)
}

func rebuild(applied kube.Applied) (text string, warnings []string, err error) {
	reader := config.Reader{SSHUser: func(string) string { return "as in ~/.ssh/config" }, SkipReferences: true}
	c, err := reader.Parse("the stored file", []byte(applied.File))
	if c == nil {
		return "", nil, fmt.Errorf("the ConfigMap slipway-config was edited and cannot be read: %w", err)
	}
	warn := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
	for _, p := range c.Warnings() {
		warn("%s: %s", p.Path, p.Message)
	}
	if invalid, ok := errors.AsType[*config.InvalidError](err); ok {
		for _, p := range invalid.Problems {
			warn("%s: %s", p.Path, p.Message)
		}
	}
	addresses := map[string]bool{}
	for _, live := range applied.Nodes {
		i := slices.IndexFunc(c.Nodes, func(n config.Node) bool { return n.Name == live.Name })
		if i < 0 {
			i = len(c.Nodes)
			c.Nodes = append(c.Nodes, nodeOf(live, applied.APIServers, c.Nodes))
			warn("the node %s is not in the stored file, so it is added from the API: "+
				"check its address, user and roles", live.Name)
		} else if changes := manualEdits(c.Nodes[i], live); changes != nil {
			warn("the node %s has been edited by hand, and `slipway up` would: %s", live.Name,
				strings.Join(changes, ", "))
		}
		if c.Nodes[i].Is(config.ControlPlane) {
			addresses[c.Nodes[i].InternalAddress], addresses[internalIP(live)] = true, true
		}
	}
	for _, n := range c.Nodes {
		if !slices.ContainsFunc(applied.Nodes, func(live corev1.Node) bool { return live.Name == n.Name }) {
			warn("the node %s is in the stored file, but not in the API", n.Name)
		}
	}

	for _, address := range applied.APIServers {
		if c.APIServersAreNodes() && !addresses[address] {
			warn("there is an API server at %s, but no control-plane node has that address", address)
		}
	}
	text, err = c.Shareable()
	return text, warnings, err
}

// manualEdits lists what [Up] would change in a node's labels and taints.
func manualEdits(n config.Node, live corev1.Node) []string {
	_, changes := kube.Marks{Labels: services.Labels(n), Taints: services.Taints(n)}.Onto(&live)
	return changes
}

func internalIP(node corev1.Node) string {
	for _, address := range node.Status.Addresses {
		if address.Type == corev1.NodeInternalIP {
			return address.Address
		}
	}
	return node.Name
}

func nodeOf(live corev1.Node, apiServers []string, others []config.Node) config.Node {
	n := config.Node{Name: live.Name, Address: internalIP(live), Edge: live.Labels[config.EdgeLabel] != ""}
	if len(others) > 0 {
		n.User, n.SSHKeyPath = others[0].User, others[0].SSHKeyPath
	}
	for _, role := range []config.Role{config.ControlPlane, config.Etcd, config.Worker} {
		_, labelled := live.Labels["node-role.kubernetes.io/"+string(role)]
		if labelled || role == config.ControlPlane && slices.Contains(apiServers, n.Address) {
			n.Roles = append(n.Roles, role)
		}
	}
	if n.Roles == nil {
		n.Roles = []config.Role{config.Worker}
	}
	return n
}
