package maintain

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/services"
)

// trouble says why a node is not in service. It is empty if the node is.
func (in input) trouble(n config.Node) string {
	h := in.Host(n.Name)
	if h == nil {
		return "cannot be reached"
	}
	for _, c := range in.installed(n) {
		if !h.Healthy(c.Spec.Name) {
			return "has no healthy " + c.Spec.Name
		}
	}
	if in.Config.Network.Plugin == config.None {
		return ""
	}
	return kube.NotReady(in.Actual.API.Node(n.Name))
}

// installed lists the components that a host has. cluster.yml may ask for more, which `up` has not started yet.
func (in input) installed(n config.Node) []services.Component {
	return slices.DeleteFunc(slices.Clone(in.Desired.Components[n.Name]), func(c services.Component) bool {
		return !in.Host(n.Name).Has(c.Spec.Name)
	})
}

// interrupted is true of a host that an earlier run has taken out of service, and has not finished.
func (in input) interrupted(n config.Node) bool {
	facts, read := in.hosts[n.Name]
	return read && !facts.done && (facts.begun() || kube.CordonedByUs(in.Actual.API.Node(n.Name)))
}

// excused is true of a host that need not be healthy: maintaining it comes first, and may be its repair.
func (in input) excused(n config.Node) bool {
	_, read := in.hosts[n.Name]
	return in.interrupted(n) || read && len(in.chosen) == 1
}

// checkSafe refuses to begin unless the control plane is whole.
func checkSafe(in input) error {
	var errs []error
	var problems, excusedPeers []string
	for _, n := range in.Desired.Nodes {
		if other := in.hosts[n.Name].otherCommand; other != "" {
			errs = append(errs, plan.Refuse(n.Name, fmt.Errorf("the command of an earlier maintenance still runs\n"+
				"wait for it to end; its output and its process id are in %s", other)))
		}
		switch why := in.trouble(n); {
		case !observe.HoldsLock(n):
		case in.excused(n):
			excusedPeers = append(excusedPeers, services.PeerURL(n))
		case why != "":
			problems = append(problems, n.Name+" "+why)
		}
	}
	for _, m := range in.Actual.Etcd {
		if !m.Healthy && !slices.Contains(excusedPeers, m.PeerURL) {
			problems = append(problems, fmt.Sprintf("the etcd member %s is down", m))
		}
	}
	if !in.Config.Services.Etcd.External() && !in.Actual.Etcd.Quorum() {
		problems = append(problems, "etcd has no quorum")
	}
	if problems != nil {
		errs = append(errs, fmt.Errorf("it is not safe to take a host out of service: %s\n"+
			"repair that first, or remove a dead host from cluster.yml and run `slipway up`; nothing was changed",
			strings.Join(problems, "; ")))
	}
	return errors.Join(errs...)
}

// outageOf says what the cluster lacks while a host is down. It is empty if the other hosts are enough.
func outageOf(in input, n config.Node) string {
	members := len(in.Actual.Etcd)
	switch {
	case n.Is(config.Etcd) && members < 3:
		return fmt.Sprintf("etcd has no quorum without %s, since it has fewer than three members", n.Name)
	case n.Is(config.ControlPlane) && len(in.OtherAPIServers(n.Name)) == 0:
		return n.Name + " has the only API server"
	}
	return ""
}
