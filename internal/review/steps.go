package review

import (
	"context"
	"slices"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/phase/addon"
	"github.com/slipway-k8s/slipway/internal/phase/component"
	"github.com/slipway-k8s/slipway/internal/phase/node"
	"github.com/slipway-k8s/slipway/internal/phase/persist"
	"github.com/slipway-k8s/slipway/internal/phase/tunnel"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/templates"
)

// A hostClusterStep applies an object in the cluster that hosts the control plane.
type hostClusterStep interface {
	InHostCluster() templates.Object
}

// deploysOf lists the containers that a step creates or replaces.
func deploysOf(step plan.Step) []component.Deploy {
	switch s := step.(type) {
	case component.Deploy:
		return []component.Deploy{s}
	case tunnel.GuardedDeploy:
		return []component.Deploy{s.Deploy}
	case node.Replace:
		return s.Deploys
	}
	return nil
}

// filesOf lists the files that a step writes.
func filesOf(step plan.Step) (files []docker.File) {
	switch s := step.(type) {
	case persist.WriteFiles:
		return s.Files
	case component.Reload:
		return s.Files
	}
	for _, deploy := range deploysOf(step) {
		files = append(files, deploy.Files...)
	}
	return files
}

// items lists each change once, though several steps may write one file.
func (r *reviewer) items(ctx context.Context, p plan.Plan) ([]item, error) {
	var all []item
	seen := map[item]bool{}
	for step := range p.Steps() {
		found, err := r.itemsOf(ctx, step)
		if err != nil {
			return nil, err
		}
		for _, one := range found {
			if !seen[one] {
				seen[one], all = true, append(all, one)
			}
		}
	}
	return all, nil
}

func (r *reviewer) itemsOf(ctx context.Context, step plan.Step) ([]item, error) {
	d := step.Describe()
	switch s := step.(type) {
	case addon.Apply:
		one, err := r.object(s.Object, r.in.Actual.API.Object(s.Object.Ref), "")
		return []item{one}, err
	case hostClusterStep:
		object := s.InHostCluster()
		one, err := r.object(object, r.in.Actual.HostCluster.Objects[object.Key()], " in the host cluster")
		return []item{one}, err
	case addon.Release:
		return r.release(ctx, s.Chart)
	case node.UpdateLabels:
		return r.labels(s), nil
	case persist.DeleteFiles:
		return r.deletedFiles(s), nil
	}
	if items := slices.Concat(r.files(d.Host, filesOf(step)), r.containers(deploysOf(step))); items != nil {
		return items, nil
	}
	one := item{effect: d.Effect, host: d.Host, subject: d.Subject}
	if d.Destroys {
		one.effect = plan.Destroy
	}
	if one.effect == "" {
		return nil, nil
	}
	// There is no diff to say what the change is.
	if one.effect == plan.Change {
		one.note = d.Action
	}
	return []item{one}, nil
}
