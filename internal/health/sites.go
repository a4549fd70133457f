package health

import (
	"context"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/static"
	"github.com/slipway-k8s/slipway/internal/phase/tunnel"
	"github.com/slipway-k8s/slipway/internal/plan"
)

// LastContacts says when each node last reported to the API. It is empty in a cluster with no edge node.
func LastContacts(ctx context.Context, s *observe.Session) map[string]time.Time {
	if s.Actual.API == nil || len(s.Config.EdgeNodes()) == 0 {
		return nil
	}
	times, err := s.Env.API.LastHeartbeats(ctx)
	if err != nil {
		s.Options.Log.Warn(err)
	}
	return times
}

// SiteProblems lists the static pods that are not ready, and the NetworkPolicies that an edge node does not enforce.
// The API must have answered.
func SiteProblems(in phase.Input) []string {
	var problems []string
	d, api := in.Desired, in.Actual.API
	for _, n := range in.Online {
		wanted := d.StaticPods[n.Name].Pods
		// A change that waits for `up` is no problem, and neither is a manifest that is not on this workstation.
		if static.Pending(in, n.Name) {
			wanted = static.AsRunning(api.StaticPods[n.Name])
		}
		for _, trouble := range static.Troubles(wanted, api.StaticPods[n.Name]) {
			problems = append(problems, n.Name+": "+trouble)
		}
	}
	if nodes := tunnel.Unenforced(d, api, in.Online.Edge(true).Names()); len(nodes) > 0 {
		problems = append(problems, "NetworkPolicy is not enforced on "+plan.ShortList(nodes)+": run `slipway up`")
	}
	for _, exposure := range static.Exposures(in, api.Policies) {
		problems = append(problems, strings.ReplaceAll(exposure.Error(), "\n", ": "))
	}
	return problems
}
