package check

import (
	"errors"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/services"
)

// ClusterOf describes the cluster whose hosts a session has read.
func ClusterOf(s *observe.Session, d *desired.Cluster) (Cluster, error) {
	switch state := s.Actual.State; {
	case state.Rehearsal:
		return Cluster{}, errors.New("this cluster is a rehearsal of a restore, which runs no pods\n" +
			"run `slipway status` to check its etcd and API servers")
	case state.Adoption.Mixed():
		return Cluster{}, errors.New("an adoption was interrupted\n" +
			"`slipway adopt` continues it, and `slipway adopt --rollback` undoes it")
	}
	if err := s.UseKeys(d.State); err != nil {
		return Cluster{}, err
	}
	c := Cluster{
		Config: d.Config, Image: d.Config.Images(d.Version).Helper, KeptAddOns: d.Constraints.KeptAddOns,
		HostProblems: map[string]Problem{}, Offline: s.Deferred, Parallel: s.Options.Parallel, Log: s.Options.Log,
		API: s.Env.API, Namespaces: s.Env.API, Hosts: sshHosts(s.Env.Hosts),
	}
	for _, n := range d.Nodes {
		if problem := hostProblem(s, n); problem != nil {
			c.HostProblems[n.Name] = *problem
		}
	}
	return c, nil
}

// hostProblem finds what keeps a host from running pods. Its node stays Ready for most of a minute after that.
func hostProblem(s *observe.Session, n config.Node) *Problem {
	host := s.Actual.Hosts[n.Name]
	if known, _ := s.Actual.State.Node(n.Name); host == nil && known.Address != n.Address {
		return &Problem{
			To: n.Name, Cause: n.Name + " cannot be reached" + observe.WhyUnreachable(s.Unreachable, n.Name),
			Fix: "the cluster has no node of this name at " + n.Address + ": check the address in cluster.yml",
		}
	}
	if host == nil {
		return &Problem{
			To: n.Name, Cause: n.Name + " cannot be reached" + observe.WhyUnreachable(s.Unreachable, n.Name),
			Fix: "start the host and its Docker, or remove the node from cluster.yml and run `slipway up`",
		}
	}
	if host.ClusterID() != s.Actual.State.ClusterID {
		return &Problem{
			To: n.Name, Cause: n.Name + " is not a host of this cluster",
			Fix: "correct its address in cluster.yml, or run `slipway up` to add the host",
		}
	}
	for _, component := range []string{services.Containerd, services.Kubelet} {
		if !host.Containers[component].Running {
			return &Problem{To: n.Name, Cause: n.Name + ": " + component + " is not running", Fix: "run `slipway up`"}
		}
	}
	return nil
}
