package health

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/phase/member"
	"github.com/slipway-k8s/slipway/internal/phase/preflight"
	"github.com/slipway-k8s/slipway/internal/plan"
)

// Causes lists the problems that explain many others, and so are shown first.
func Causes(c *config.Config, seen actual.Cluster) []string {
	var problems []string
	err := errors.Join(preflight.CheckName(c, seen.Names()), preflight.CheckNoRestore(seen.State),
		preflight.CheckOneEtcd(seen))
	for _, one := range plan.Flatten(err) {
		problems = append(problems, strings.ReplaceAll(one.Error(), "\n", "; "))
	}
	return problems
}

// OfHost lists what is wrong with one node and its host.
// Unreachable has the failures of the hosts that were not reached.
func OfHost(d *desired.Cluster, seen actual.Cluster, name string, unreachable error) []string {
	var problems []string
	if seen.API != nil && !seen.State.Rehearsal {
		live := seen.API.Node(name)
		if why := kube.NotReady(live); why != "" {
			problems = append(problems, name+" "+why)
		}
		if live != nil {
			problems = append(problems, OfNode(live)...)
		}
	}
	h := seen.Hosts[name]
	if h == nil {
		return append(problems, name+" cannot be reached"+observe.WhyUnreachable(unreachable, name))
	}
	if h.EtcdDamage != "" {
		problems = append(problems,
			fmt.Sprintf("%s: etcd's data is damaged (%s): `slipway up` replaces the member", name, h.EtcdDamage))
	}
	if failure := h.SnapshotFailure(); failure != "" {
		problems = append(problems, name+": "+failure)
	}
	for _, c := range d.Components[name] {
		switch component := c.Spec.Name; {
		case !h.Containers[component].Running:
			problems = append(problems, fmt.Sprintf("%s: %s is not running", name, component))
		case !h.Healthy(component):
			problems = append(problems, fmt.Sprintf("%s: %s is unhealthy: %s", name, component, h.Unhealthy[component]))
		}
	}
	return problems
}

// OfEtcd lists what is wrong with etcd, unless one of the [Causes] explains it.
func OfEtcd(c *config.Config, seen actual.Cluster) []string {
	if seen.State.Restoring != "" || len(seen.EtcdClusters) > 1 {
		return nil
	}
	var problems []string
	for _, err := range member.Problems(seen.Etcd) {
		problems = append(problems, err.Error())
	}
	for _, m := range seen.Etcd {
		switch {
		case m.Diverged:
			problems = append(problems,
				fmt.Sprintf("the etcd member %s has other data than the rest: if the other members agree, "+
					"`slipway up` replaces it", m))
		case !m.Healthy || m.Learner:
			problems = append(problems, fmt.Sprintf("the etcd member %s is down, or does not vote", m))
		}
	}
	if !c.Services.Etcd.External() && !seen.Etcd.Quorum() {
		problems = append(problems, whyNoQuorumIsSeen(c, seen))
	}
	schedules := seen.HostCluster.Schedules
	for _, pod := range slices.Sorted(maps.Keys(schedules)) {
		if failure := schedules[pod].Failure; failure != "" {
			problems = append(problems, pod+": "+failure)
		}
	}
	return problems
}

// whyNoQuorumIsSeen does not blame etcd for hosts that Slipway cannot log in to, since the repair of a lost quorum
// discards data.
func whyNoQuorumIsSeen(c *config.Config, seen actual.Cluster) string {
	hasLeader := slices.ContainsFunc(seen.Etcd, func(m etcd.Member) bool { return m.Healthy })
	isReached := func(n config.Node) bool { return seen.Hosts[n.Name] != nil }
	switch {
	case hasLeader:
		return "etcd has a leader, but Slipway reaches too few of its members"
	case c.Hosted == nil && !slices.ContainsFunc(c.NodesWith(config.Etcd), isReached):
		return "etcd's health is unknown, since Slipway reaches no etcd host"
	}
	return "etcd has no quorum"
}
