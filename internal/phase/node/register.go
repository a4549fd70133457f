// Package node plans the nodes: their labels and taints, rolling their kubelets, waiting for them, and removing them.
package node

import (
	"regexp"
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/component"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/services"
)

// RegisterDeleted gives a deleted node its pod range back. With a new range, its running pods would be cut off.
func RegisterDeleted(b *plan.Builder, in phase.Input) error {
	var steps []plan.Step
	for _, n := range in.Chosen().Edge(false) {
		facts := in.Host(n.Name).Facts
		if facts == nil || !component.Unregistered(in, n.Name) {
			continue
		}
		ranges := podRanges(in.Config, facts.Contents[services.CNIConfig])
		if ranges != nil && !rangeTaken(in.Actual.API, ranges[0]) {
			steps = append(steps, Register{Host: n.Name, PodCIDRs: ranges})
		}
	}
	b.Add("Register deleted nodes", steps...)
	return nil
}

func podRanges(c *config.Config, cniConfig string) []string {
	var ranges []string
	for _, m := range regexp.MustCompile(`"subnet":"([^"]+)"`).FindAllStringSubmatch(cniConfig, -1) {
		ranges = append(ranges, m[1])
	}
	// The node's first range must be in the cluster's first IP family.
	if len(ranges) == 2 && c.PodCIDRs()[0].Addr().Is6() {
		slices.Reverse(ranges)
	}
	return ranges
}

func rangeTaken(api *actual.API, pods string) bool {
	for _, node := range api.Nodes {
		if slices.Contains(node.Spec.PodCIDRs, pods) {
			return true
		}
	}
	return false
}
