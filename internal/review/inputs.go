package review

import (
	"context"
	"fmt"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/pki"
)

// inputs lists what a run takes from the workstation, other than cluster.yml itself. These are sealed apart from the
// steps, since a plan may end before the steps that use them.
func (r *reviewer) inputs(ctx context.Context, supplied pki.Folder) ([]item, error) {
	var all []item
	for i, f := range r.in.Config.Files {
		one := item{subject: fmt.Sprintf("files[%d], %s", i, f.Path), exact: f.Data()}
		switch {
		case f.IsSecret():
		case isText(f.Data()):
			one.diff = r.masker.Finish("", r.masker.Text(f.Data()))
		default:
			one.diff = docker.Sum(f.Data())
		}
		all = append(all, one)
	}
	all = append(all, r.staticPods()...)
	for name, content := range supplied {
		all = append(all, item{subject: "your certificate or key " + name, diff: docker.Sum(content)})
	}
	// A limited run applies no add-on.
	if r.in.Options.Limit != nil {
		return all, nil
	}
	addOns, err := r.addOns(ctx)
	return append(all, addOns...), err
}

// staticPods lists each manifest once, though every node of a pool has it.
func (r *reviewer) staticPods() []item {
	var all []item
	seen := map[string]bool{}
	for _, n := range r.in.Config.Nodes {
		for _, source := range r.in.Config.StaticPodsOn(n) {
			if !seen[source.Key] {
				seen[source.Key], all = true, append(all, item{subject: source.Key, exact: string(source.Text)})
			}
		}
	}
	return all
}

func (r *reviewer) addOns(ctx context.Context) ([]item, error) {
	var all []item
	// Without a key, a digest has only what the plan could show.
	needsShown := !r.in.Actual.Established()
	for _, o := range r.in.Actual.Sources.Objects {
		one := item{subject: "your " + o.String(), exact: string(o.JSON)}
		if needsShown {
			text, err := r.masker.YAML(o.JSON, secretsOf(o.Ref))
			if err != nil {
				return nil, err
			}
			one.diff = r.masker.Finish("", text)
		}
		all = append(all, one)
	}
	for _, chart := range r.in.Actual.Sources.Charts {
		one := item{subject: "the chart or the values of the " + chart.Ref().String(), exact: chart.Sum}
		if needsShown {
			shown, err := r.release(ctx, chart)
			if err != nil {
				return nil, err
			}
			one.diff = chart.FilesSum + shown[0].diff
		}
		all = append(all, one)
	}
	return all, nil
}
