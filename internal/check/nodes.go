package check

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/kube"
)

// An outage is why a node can run no pod.
type outage struct {
	node    config.Node
	problem Problem
	// notReady is set if the host looks well, and only the API says that the node is not.
	notReady bool
}

// readNodes tries each API server once.
func readNodes(ctx context.Context, r *run) (seen kube.Readiness, err error) {
	for range max(1, len(r.Config.NodesWith(config.ControlPlane))) {
		seen, err = r.API.Readiness(ctx)
		if err == nil {
			return seen, nil
		}
	}
	if ctx.Err() != nil {
		return seen, context.Cause(ctx)
	}
	return seen, fmt.Errorf("no API server answers: %w\nrun `slipway status` to see why", err)
}

// unlisted names the nodes that the API has and cluster.yml lacks.
func unlisted(c *config.Config, live map[string]*corev1.Node) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(live)), func(name string) bool {
		return slices.ContainsFunc(c.Nodes, func(n config.Node) bool { return n.Name == name })
	})
}

func outagesOf(c Cluster, live map[string]*corev1.Node) map[string]outage {
	outages := map[string]outage{}
	for _, n := range c.Config.Nodes {
		if problem, found := c.HostProblems[n.Name]; found {
			outages[n.Name] = outage{node: n, problem: problem}
			continue
		}
		why := kube.NotReady(live[n.Name])
		if why == "" {
			continue
		}
		problem := Problem{To: n.Name, Cause: n.Name + " " + why, Fix: readKubeletLog(n.Name)}
		if c.Config.Network.Plugin == config.None {
			problem.Fix = "network.plugin is none, so install your pod network; if you have, " + problem.Fix
		}
		outages[n.Name] = outage{node: n, problem: problem, notReady: true}
	}
	return outages
}

func readKubeletLog(node string) string { return "read `slipway logs " + node + " kubelet`" }

// addressOf is the address at which other hosts reach a node. It is empty if the node has none.
func addressOf(node *corev1.Node) string {
	if node == nil {
		return ""
	}
	i := slices.IndexFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool {
		return a.Type == corev1.NodeInternalIP
	})
	if i < 0 {
		return ""
	}
	return node.Status.Addresses[i].Address
}

// apiHosts names the control-plane hosts that work.
func apiHosts(r *run) []string {
	var names []string
	for _, n := range r.Config.NodesWith(config.ControlPlane) {
		if _, broken := r.HostProblems[n.Name]; !broken {
			names = append(names, n.Name)
		}
	}
	return names
}
