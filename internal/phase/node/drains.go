package node

import (
	"errors"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/disruption"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/component"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/services"
)

// drainsFor reports whether a host is drained before its kubelet is replaced.
func drainsFor(d *desired.Cluster, n config.Node, h *actual.Host, disturbs bool) bool {
	if always := d.Config.StrategyFor(n).Drain; always != nil {
		return *always && disturbs
	}
	was, err := config.ParseVersion(h.LastHealthy(services.Kubelet).Labels[services.VersionLabel])
	return err == nil && was.Minor != d.Version.Minor
}

// NeedsWorkloads reports whether a plan depends on the cluster's workloads, which take long to read.
// A plan that is reviewed also needs them for its [Forecast].
func NeedsWorkloads(d *desired.Cluster, seen actual.Cluster, reviewed bool) bool {
	for _, n := range d.Nodes {
		h := seen.Hosts[n.Name]
		if h == nil || !reviewed && !drainsFor(d, n, h, true) {
			continue
		}
		changes := func(c services.Component) bool {
			runsPods := c.Spec.Name == services.Kubelet || c.Spec.Name == services.Containerd
			if !runsPods || !h.Has(c.Spec.Name) {
				return false
			}
			return len(c.Spec.Differences(h.Containers[c.Spec.Name])) > 0 || len(h.StaleFiles(c.Files...)) > 0
		}
		if slices.ContainsFunc(d.Components[n.Name], changes) {
			return true
		}
	}
	return reviewed && len(d.State.LeavingNodes()) > 0
}

// rollingDrains returns the drains that come before kubelets are replaced, and the nodes whose kubelet is replaced
// under running pods.
func rollingDrains(in phase.Input) (drains disruption.Drains, undrained []string) {
	drains = disruption.Drains{
		Input: in.Config.UpgradeStrategy.DrainInput, NodeTime: 30 * time.Second, CountStartingPods: true,
	}
	drains.NodesAreAdded = slices.ContainsFunc(in.Online, func(n config.Node) bool {
		return n.Is(config.Worker) && in.Actual.API.Node(n.Name) == nil
	})
	isKubelet := func(d component.Deploy) bool { return d.Component.Spec.Name == services.Kubelet }
	work := replacements(in)
	for _, g := range Groups(in) {
		together := disruption.Group{AtOnce: g.AtOnce}
		for _, n := range g.Nodes {
			r, replaced := work[n.Name]
			if !replaced {
				continue
			}
			if step := r.step(in); step.Drain != nil && step.Ready {
				together.Nodes = append(together.Nodes, n.Name)
			} else if step.Ready && slices.ContainsFunc(step.Deploys, isKubelet) {
				undrained = append(undrained, n.Name)
			}
		}
		drains.Nodes, drains.Groups = append(drains.Nodes, together.Nodes...), append(drains.Groups, together)
	}
	return drains, undrained
}

// Forecast says what the run does to the users' workloads: by its drains, the nodes that it removes, and the kubelets
// that it restarts.
func Forecast(in phase.Input) disruption.Forecast {
	api := in.Actual.API
	if api == nil {
		return disruption.Forecast{}
	}
	drains, undrained := rollingDrains(in)
	for _, n := range departing(in) {
		if live := api.Node(n.Name); live != nil && kube.NotReady(live) == "" {
			drains.Leaving = append(drains.Leaving, n.Name)
		}
	}
	// From 1.35 on, a kubelet that restarts leaves its pods' status as it is.
	if in.Desired.Version.Minor < 35 {
		drains.Restarted = undrained
	}
	return disruption.Predict(api.Workloads, api.Nodes, drains)
}

// CheckDrains refuses a run that would stop half way in a drain, and says which workloads the drains take down.
func CheckDrains(b *plan.Builder, in phase.Input) error {
	if in.Actual.API == nil {
		return nil
	}
	drains, _ := rollingDrains(in)
	if drains.Nodes == nil {
		return nil
	}
	forecast := disruption.Predict(in.Actual.API.Workloads, in.Actual.API.Nodes, drains)
	if !in.Options.Preview {
		warnOf(b, forecast)
	}
	var errs []error
	for _, p := range forecast.Problems {
		if !p.MayPass {
			errs = append(errs, errors.New(p.Cause+"\n"+p.Fix))
		}
	}
	if errs == nil {
		return nil
	}
	refusal := errors.Join(append(errs, errors.New("this run would drain "+plan.ShortList(drains.Nodes)+
		"\nfix the above; or set upgrade_strategy.drain to false, to replace the kubelets under running pods"))...)
	if in.Options.Preview {
		b.Unresolved = append(b.Unresolved, refusal)
		return nil
	}
	return refusal
}

// warnOf tells a run's user what a preview shows as its impact.
func warnOf(b *plan.Builder, forecast disruption.Forecast) {
	for _, outage := range forecast.Outages {
		if outage.Possible {
			b.Warn("this workload may be down: " + outage.String())
		} else {
			b.Warn("this workload will be down: " + outage.String())
		}
	}
	for _, p := range forecast.Problems {
		if p.MayPass {
			b.Warn(p.Cause + "; " + p.Fix)
		}
	}
}
