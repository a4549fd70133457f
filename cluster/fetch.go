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
// and from the live nodes. It needs only a kubeconfig. The warnings say where the two differ, and what is left to fill in.
func FetchConfig(ctx context.Context, kubeconfig string) (text string, warnings []string, err error) {
	applied, err := kube.ReadApplied(ctx, kubeconfig)
	if err != nil {
		return "", nil, err
	}
	return rebuild(applied)
}

func rebuild(applied kube.Applied) (text string, warnings []string, err error) {
	reader := config.Reader{SSHUser: func(string) string { return "as in ~/.ssh/config" }}
	c, err := reader.Parse("the stored file", []byte(applied.File))
	if c == nil {
		return "", nil, fmt.Errorf("someone has edited the ConfigMap slipway-config, and %w", err)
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
			i, c.Nodes = len(c.Nodes), append(c.Nodes, nodeOf(live, applied.APIServers, c.Nodes))
			warn("the node %s is not in the stored file, so it is added from the API: check its address, user and roles", live.Name)
		} else if _, changes := (kube.Marks{Labels: services.Labels(c.Nodes[i]), Taints: services.Taints(c.Nodes[i])}).Onto(&live); changes != nil {
			warn("the node %s has been edited by hand, and up would: %s", live.Name, strings.Join(changes, ", "))
		}
		if c.Nodes[i].Is(config.ControlPlane) {
			addresses[c.Nodes[i].InternalAddress], addresses[internalIP(live)] = true, true
		}
	}
	for _, n := range c.Nodes {
		if !slices.ContainsFunc(applied.Nodes, func(live corev1.Node) bool { return live.Name == n.Name }) {
			warn("the node %s is in the stored file, and not in the API", n.Name)
		}
	}
	for _, address := range applied.APIServers {
		if !addresses[address] && c.Hosted == nil {
			warn("there is an API server at %s, which is no control-plane node's address", address)
		}
	}
	text, err = c.Shareable()
	return text, warnings, err
}

func internalIP(node corev1.Node) string {
	if i := slices.IndexFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool { return a.Type == corev1.NodeInternalIP }); i >= 0 {
		return node.Status.Addresses[i].Address
	}
	return node.Name
}

func nodeOf(live corev1.Node, apiServers []string, others []config.Node) config.Node {
	n := config.Node{Name: live.Name, Address: internalIP(live), Edge: live.Labels[config.EdgeLabel] != ""}
	if len(others) > 0 {
		n.User, n.SSHKeyPath = others[0].User, others[0].SSHKeyPath
	}
	for _, role := range []config.Role{config.ControlPlane, config.Etcd, config.Worker} {
		if _, labelled := live.Labels["node-role.kubernetes.io/"+string(role)]; labelled || role == config.ControlPlane && slices.Contains(apiServers, n.Address) {
			n.Roles = append(n.Roles, role)
		}
	}
	if n.Roles == nil {
		n.Roles = []config.Role{config.Worker}
	}
	return n
}
