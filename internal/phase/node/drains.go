package node

import (
	"errors"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/disruption"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/services"
)

// drainsFor reports whether a host is drained before its kubelet is replaced.
func drainsFor(d *desired.Cluster, h *actual.Host, disturbs bool) bool {
	if always := d.Config.UpgradeStrategy.Drain; always != nil {
		return *always && disturbs
	}
	was, err := config.ParseVersion(h.LastHealthy(services.Kubelet).Labels[services.VersionLabel])
	return err == nil && was.Minor != d.Version.Minor
}

// MayDrain reports whether [CheckDrains] needs the cluster's workloads, which take long to read.
func MayDrain(d *desired.Cluster, seen actual.Cluster) bool {
	for name, h := range seen.Hosts {
		changes := func(c services.Component) bool {
			runsPods := c.Spec.Name == services.Kubelet || c.Spec.Name == services.Containerd
			return runsPods && h.Has(c.Spec.Name) && len(c.Spec.Differences(h.Containers[c.Spec.Name])) > 0
		}
		if drainsFor(d, h, true) && slices.ContainsFunc(d.Components[name], changes) {
			return true
		}
	}
	return false
}

// CheckDrains refuses a run that would stop half way in a drain, and says which workloads the drains take down.
func CheckDrains(b *plan.Builder, in phase.Input) error {
	if in.Actual.API == nil {
		return nil
	}
	drains := disruption.Drains{
		Input: in.Config.UpgradeStrategy.DrainInput, NodeTime: 30 * time.Second, CountStartingPods: true,
	}
	drains.NodesAreAdded = slices.ContainsFunc(in.Online, func(n config.Node) bool {
		return n.Is(config.Worker) && in.Actual.API.Node(n.Name) == nil
	})
	work := replacements(in)
	for _, role := range []config.Role{config.ControlPlane, config.Worker} {
		for _, n := range in.Online {
			r, replaced := work[n.Name]
			if !replaced || budgetRole(n) != role {
				continue
			}
			if step := r.step(in); step.Drain != nil && step.Ready {
				drains.Nodes = append(drains.Nodes, n.Name)
			}
		}
	}
	if drains.Nodes == nil {
		return nil
	}
	forecast := disruption.Predict(in.Actual.API.Workloads, in.Actual.API.Nodes, drains)
	for _, outage := range forecast.Outages {
		b.Warn("this workload will be down: " + outage.String())
	}
	var errs []error
	for _, p := range forecast.Problems {
		if p.MayPass {
			b.Warn(p.Cause + "; " + p.Fix)
		} else {
			errs = append(errs, errors.New(p.Cause+"\n"+p.Fix))
		}
	}
	if errs == nil {
		return nil
	}
	return errors.Join(append(errs, errors.New("this run would drain "+plan.ShortList(drains.Nodes)+
		"\nfix the above; or set upgrade_strategy.drain to false, to replace the kubelets under running pods"))...)
}
