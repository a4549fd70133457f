package maintain

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/disruption"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/node"
	"github.com/slipway-k8s/slipway/internal/plan"
)

// hostTime is a guess at how long a host is out of service, for the forecast of what that does to workloads.
const hostTime = 3 * time.Minute

// planMaintenance plans the batches, with a gate between each two.
func planMaintenance(in input) (plan.Plan, error) {
	b := new(plan.Builder)
	all, err := batches(in)
	if err != nil {
		return plan.Plan{}, err
	}
	noteSkipped(b, in)
	if all == nil && !in.resumes() {
		return b.Result()
	}
	noteResuming(b, in)
	b.Fail(errors.Join(checkOutages(b, in, all), forecast(b, in, drainsOf(in, all))))

	var before phase.Nodes
	for i, batch := range all {
		switch {
		case i == 0 && !in.resumes():
			b.Add("Check the cluster", firstGate(in, batch)...)
			b.Add("Begin", saveRecords{in.records.with(in.request.key(), in.record), "that the maintenance has begun"})
		// A host that is out of service keeps the gate from passing.
		case !slices.ContainsFunc(slices.Concat(all[i:]...), in.interrupted):
			b.Add("Check the cluster", gateBetween(in, before, batch))
		}
		var steps []plan.Step
		for _, n := range batch {
			steps = append(steps, hostStep(in, n))
		}
		b.AddIndependent("Maintain "+plan.ShortList(batch.Names()), steps...)
		before = batch
	}
	b.Add("Check the cluster", gateBetween(in, before, nil))
	if b.Unresolved == nil {
		b.Add("Finish", saveRecords{in.records.without(in.request.key()), "that the maintenance is done"})
	}
	return b.Result()
}

// needsWork is false of a host that does not answer, that is done, or that is only to be rebooted if it needs that.
func (in input) needsWork(n config.Node) bool {
	facts, read := in.hosts[n.Name]
	unneeded := in.request.Reboot == IfNeeded && len(in.request.Command) == 0 && facts.whyReboot == ""
	return read && !facts.done && (!unneeded || in.interrupted(n))
}

// batches lists the hosts that are out of service together, in order. Interrupted hosts come first.
// Etcd and control-plane hosts go alone. Workers that are down count against max_unavailable_worker.
func batches(in input) ([]phase.Nodes, error) {
	var first, rest []phase.Nodes
	for _, g := range node.Groups(in.Input) {
		work := g.Nodes.Where(in.needsWork)
		waiting := work.Where(func(n config.Node) bool { return !in.interrupted(n) })
		down := g.Nodes.Where(func(n config.Node) bool { return !n.Edge && !in.excused(n) && in.trouble(n) != "" })
		pace := g.AtOnce
		if g.Role == config.ControlPlane {
			pace = 1
		}
		if waiting != nil && len(down) >= pace {
			return nil, fmt.Errorf("%s %s, and max_unavailable_worker allows no more workers to be down\n"+
				"repair the node, perhaps with `slipway node reboot %[1]s`; or raise that limit under upgrade_strategy",
				down[0].Name, in.trouble(down[0]))
		}
		first = slices.AppendSeq(first, slices.Chunk(work.Where(in.interrupted), pace))
		rest = slices.AppendSeq(rest, slices.Chunk(waiting, max(1, pace-len(down))))
	}
	return slices.Concat(first, rest), nil
}

func noteSkipped(b *plan.Builder, in input) {
	if skipped := in.chosen.Where(func(n config.Node) bool { return in.Host(n.Name) == nil }); skipped != nil {
		b.Unresolved = append(b.Unresolved, fmt.Errorf("these hosts cannot be reached, and are left out: %s\n"+
			"run the same command again when they are back", plan.ShortList(skipped.Names())))
	}
}

func noteResuming(b *plan.Builder, in input) {
	if !in.resumes() {
		return
	}
	note := "This run goes on with the maintenance that began at " + in.record.Began.Format(time.RFC3339) + "."
	if done := in.chosen.Where(func(n config.Node) bool { return in.hosts[n.Name].done }); done != nil {
		note += " Done already: " + plan.ShortList(done.Names()) + ". To do every host again, add --restart."
	}
	b.Notes = append(b.Notes, note)
}

func checkOutages(b *plan.Builder, in input, all []phase.Nodes) error {
	if in.request.Reboot == "" {
		return nil
	}
	for _, n := range slices.Concat(all...).Where(observe.HoldsLock) {
		switch outage := outageOf(in, n); {
		case outage == "":
		case in.request.AllowOutage:
			b.Notes = append(b.Notes, "The API is down while "+n.Name+" reboots: "+outage+".")
		default:
			return fmt.Errorf("the API would be down during a reboot: %s\n"+
				"to accept that, add --allow-outage; pods on other hosts keep running meanwhile", outage)
		}
	}
	return nil
}

func drainsOf(in input, all []phase.Nodes) disruption.Drains {
	drains := disruption.Drains{NodeTime: hostTime}
	for _, batch := range all {
		ready := batch.Where(func(n config.Node) bool { return kube.NotReady(in.Actual.API.Node(n.Name)) == "" }).Names()
		drains.Nodes = append(drains.Nodes, ready...)
		drains.Groups = append(drains.Groups, disruption.Group{Nodes: ready, AtOnce: len(ready)})
	}
	return drains
}

// forecast refuses drains that would stop half way, and notes the workloads that the drains take down.
func forecast(b *plan.Builder, in input, drains disruption.Drains) error {
	drains.Input, drains.Gradual, drains.CountStartingPods = in.Config.UpgradeStrategy.DrainInput, true, true
	f := disruption.Predict(in.Actual.API.Workloads, in.Actual.API.Nodes, drains)
	for _, outage := range f.Outages {
		if outage.Possible {
			b.Notes = append(b.Notes, "May be down: "+outage.String())
		} else {
			b.Notes = append(b.Notes, "Will be down: "+outage.String())
		}
	}
	var errs []error
	for _, p := range f.Problems {
		if p.MayPass {
			b.Notes = append(b.Notes, p.Cause+"; "+p.Fix)
		} else {
			errs = append(errs, errors.New(p.Cause+"\n"+p.Fix))
		}
	}
	return errors.Join(errs...)
}
