package prepare

import (
	"errors"
	"fmt"
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/phase/preflight"
	"github.com/slipway-k8s/slipway/internal/plan"
)

// A stage is a place in the plan. The steps of one host in one stage may run in any order.
type stage int

const (
	repositoryStage stage = iota
	packageStage
	dockerStage
	groupStage
	moduleStage
	settingStage
	openStage
	closeStage
)

func stageNames() []string {
	return []string{
		"Package repositories", "Packages", "Docker", "Docker access", "Kernel modules", "Settings", "Open ports",
		"Close ports",
	}
}

// A hostPlan collects one host's part of the plan.
type hostPlan struct {
	*Facts
	config *config.Config
	node   config.Node
	all    *draft
}

// A draft is a plan whose steps are not in stages yet.
type draft struct {
	plan.Builder
	steps map[stage][]plan.Step
}

func (h hostPlan) add(at stage, steps ...Step) {
	for _, s := range steps {
		s.Host = h.node.Name
		h.all.steps[at] = append(h.all.steps[at], s)
	}
}

func (h hostPlan) warn(warning string) { h.all.Warn(h.node.Name + ": " + warning) }

// Plan works out what the hosts lack. It uses no client. Its error has every problem of every host.
func Plan(c *config.Config, seen Cluster) (plan.Plan, error) {
	if err := checkOwner(c, seen); err != nil {
		return plan.Plan{}, err
	}
	all := &draft{steps: map[stage][]plan.Step{}}
	firewalls := newFirewalls(c, seen)
	var errs []error
	planHosts := func(nodes []config.Node, parts ...func(hostPlan) error) {
		for _, n := range nodes {
			if seen.Hosts[n.Name] == nil {
				continue
			}
			for _, part := range parts {
				if err := part(hostPlan{seen.Hosts[n.Name], c, n, all}); err != nil {
					errs = append(errs, plan.Refuse(n.Name, err))
				}
			}
		}
	}
	planHosts(desired.SortedNodes(c),
		planPackages, planDocker, planKernel, planSELinux, planNetworkManager, firewalls.plan)
	planHosts(seen.Departing, firewalls.plan)
	for at, name := range stageNames() {
		all.Add(name, all.steps[stage(at)]...)
	}
	all.Fail(errors.Join(errs...))
	return all.Result()
}

// checkOwner refuses hosts that are another cluster, or another node, than cluster.yml says.
func checkOwner(c *config.Config, seen Cluster) error {
	var errs []error
	var id string
	if seen.State != nil {
		id = seen.State.ClusterID
	}
	var names []string
	for _, n := range c.Nodes {
		facts := seen.Hosts[n.Name]
		if facts == nil || facts.Marker.ClusterID == "" {
			continue
		}
		marker := facts.Marker
		if id == "" {
			id = marker.ClusterID
		}
		// Until etcd holds data, no node's name is fixed.
		namesAreFixed := seen.State == nil || seen.State.Established
		switch {
		case marker.ClusterID != id:
			errs = append(errs, preflight.OtherCluster(n.Name, marker.ClusterID, id))
		case namesAreFixed && !facts.isNode(id, n.Name):
			errs = append(errs, plan.Refuse(n.Name, fmt.Errorf(
				"the machine at %s is %s, not %s\ncorrect the address", n.Address, marker.Node, n.Name)))
		case marker.ClusterName != "" && !slices.Contains(names, marker.ClusterName):
			names = append(names, marker.ClusterName)
		}
	}
	return errors.Join(append(errs, preflight.CheckName(c, names))...)
}
