package review

import (
	"fmt"
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/node"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/services"
)

// An Impact is what the users of a running cluster will notice of a run.
type Impact struct {
	Restarts []Restart `json:"restarts"`
	// APIDown says why the API does not answer for a while. It is empty if the API stays up.
	APIDown string `json:"apiDown,omitempty"`
	// Drains are the nodes that are drained, in order.
	Drains []string `json:"drains"`
	// Down are the workloads that have no ready pod for a while.
	Down []Outage `json:"down"`
	// Blockers are the budgets, pods and webhooks that would stop a drain.
	Blockers []Blocker `json:"blockers"`
	// RemovedAPIs are those that clients have called since the API servers started, and that the upgrade removes.
	RemovedAPIs []string `json:"removedAPIs"`
}

// A Restart is a component or a workload that restarts. A workload has no hosts.
type Restart struct {
	Name  string   `json:"name"`
	Hosts []string `json:"hosts,omitempty"`
}

// An Outage is a workload that has no ready pod for a while.
type Outage struct {
	Workload string `json:"workload"`
	// Certain is false if the outage depends on timing.
	Certain bool `json:"certain"`
	// Description names the workload, and says when, why, and for about how long.
	Description string `json:"description"`
}

// A Blocker would stop a drain.
type Blocker struct {
	Cause string `json:"cause"`
	Fix   string `json:"fix"`
	// Certain is false if an operator or a new node may clear the way.
	Certain bool `json:"certain"`
}

func impactOf(in phase.Input, p plan.Plan, items []item) *Impact {
	impact := &Impact{
		Restarts: restartsOf(items), Drains: drainsOf(p), Down: []Outage{}, Blockers: []Blocker{},
		RemovedAPIs: append([]string{}, node.RemovedAPIs(in)...),
	}
	impact.APIDown = whyAPIDown(in, impact.Restarts)
	forecast := node.Forecast(in)
	for _, o := range forecast.Outages {
		impact.Down = append(impact.Down, Outage{o.Workload, !o.Possible, o.String()})
	}
	for _, problem := range forecast.Problems {
		impact.Blockers = append(impact.Blockers, Blocker{problem.Cause, problem.Fix, !problem.MayPass})
	}
	return impact
}

func restartsOf(items []item) []Restart {
	restarts := []Restart{}
	for _, one := range items {
		if one.effect != plan.Restart {
			continue
		}
		i := slices.IndexFunc(restarts, func(r Restart) bool { return r.Name == one.subject })
		if i < 0 {
			i, restarts = len(restarts), append(restarts, Restart{Name: one.subject})
		}
		if one.host != "" {
			restarts[i].Hosts = append(restarts[i].Hosts, one.host)
		}
	}
	return restarts
}

func drainsOf(p plan.Plan) []string {
	drains := []string{}
	for step := range p.Steps() {
		switch s := step.(type) {
		case node.Drain:
			drains = append(drains, s.Host)
		case node.Replace:
			if s.Drain != nil {
				drains = append(drains, s.Host)
			}
		}
	}
	return drains
}

func whyAPIDown(in phase.Input, restarts []Restart) string {
	restarted := func(name string) bool {
		return slices.ContainsFunc(restarts, func(r Restart) bool { return r.Name == name })
	}
	// Members join before any member restarts.
	members := len(in.Actual.Etcd) + len(in.Members.Joining) - len(in.Members.Dead)
	switch {
	case in.Actual.API == nil:
		return "it does not answer now"
	case restarted(services.Etcd) && members < 3:
		return fmt.Sprintf("a member of etcd restarts, and with %d of them the others have no quorum", members)
	case restarted(services.APIServer) && len(in.Online.With(config.ControlPlane)) == 1:
		return "the only API server restarts"
	}
	return ""
}
