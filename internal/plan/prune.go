package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/internal/helm"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/templates"
)

// Dropped lists the objects that the state has as ours, and the file has no more.
func (d *Desired) Dropped(w World) []state.Object {
	wanted := map[string]bool{}
	for _, o := range slices.Concat(d.Objects, d.Own) {
		wanted[o.Key()] = true
	}
	return slices.DeleteFunc(slices.Clone(d.State.Objects), func(o state.Object) bool { return wanted[o.Key()] || !w.Sources.Own })
}

// Releases lists those of the file, and those that it has dropped.
func (d *Desired) Releases(w World) []helm.Release {
	var all []helm.Release
	for _, chart := range w.Sources.Charts {
		all = append(all, chart.Ref())
	}
	for _, r := range d.State.Releases {
		if w.Sources.Own && !slices.Contains(all, helm.Release(r)) {
			all = append(all, helm.Release(r))
		}
	}
	return all
}

// unseen is true if what the cluster holds is not known. The user's add-ons then wait for the run's next plan.
func (p *planner) unseen() bool { return p.world.API == nil && p.State.Established }

// claims notes what is about to be created, so that it can be pruned later. What someone else made is only ever changed.
func (p *planner) claims(s *state.State) {
	api := p.world.API
	owned := map[string]state.Object{}
	for _, o := range s.Objects {
		owned[o.Key()] = o
	}
	for i, o := range slices.Concat(p.Objects, p.Own) {
		_, known := owned[o.Key()]
		if builtIn := i < len(p.Objects); known || builtIn && p.Replacing != nil || api == nil && (builtIn || !p.unseen()) || api != nil && api.Objects[o.Key()].Drift == kube.Missing {
			owned[o.Key()] = state.Object{Ref: o.Ref, Own: !builtIn || p.overrides[o.Key()]}
		}
	}
	s.Objects = slices.SortedFunc(maps.Values(owned), func(a, b state.Object) int { return strings.Compare(a.Key(), b.Key()) })
	for _, chart := range p.world.Sources.Charts {
		if r := chart.Ref(); !p.unseen() && (api == nil || api.Releases[r] == nil) && !slices.Contains(s.Releases, state.Release(r)) {
			s.Releases = append(slices.Clone(s.Releases), state.Release(r))
		}
	}
}

// prune deletes what the file has dropped, of the user's add-ons or else of the built-in ones, if it is still ours.
func (p *planner) prune(own bool) {
	dropped := slices.DeleteFunc(p.Dropped(p.world), func(o state.Object) bool { return o.Own != own })
	var releases []helm.Release
	if own {
		releases = p.Releases(p.world)[len(p.world.Sources.Charts):]
	}
	switch {
	case len(dropped)+len(releases) == 0:
		return
	case p.world.API == nil:
		p.planLater("delete "+droppedNames(dropped, releases), "cluster.yml has dropped them, and the API does not answer yet")
		return
	case len(p.absent) > 0:
		p.Warnings = append(p.Warnings, "nothing is pruned while a host is down, since its pods could not be stopped")
		return
	}
	var workloads, rest, last []step.Step
	gone, wanted := map[string]bool{}, p.wantedUIDs()
	for _, o := range dropped {
		seen := p.world.API.Objects[o.Key()]
		prune := step.Prune{Object: o.Ref, UID: seen.UID, NoWait: own && p.pending != nil}
		switch why := p.whyKeep(o.Ref, seen); {
		case why != "":
			p.Warnings = append(p.Warnings, o.String()+" is not in the file any more, and is kept: "+why)
			continue
		case !seen.Ours || wanted[seen.UID]:
		case o.HoldsData():
			last = append(last, prune)
		case kube.Awaited(o.Ref) || !kube.Native(o.Ref):
			workloads = append(workloads, prune)
		default:
			rest = append(rest, prune)
		}
		if gone[o.Key()] = true; !own && o.Kind == "DaemonSet" && o.Name == templates.PolicyDaemonSet {
			for _, n := range p.present {
				rest = append(rest, step.ClearPolicies{Host: n.Name})
			}
		}
	}
	p.add("Prune workloads", 0, workloads...)
	releases = p.uninstall(releases)
	p.add("Prune objects", 0, rest...)
	p.add("Prune data", 0, last...)
	p.record("what the file has dropped is gone", func(s *state.State) {
		s.Objects = slices.DeleteFunc(slices.Clone(s.Objects), func(o state.Object) bool { return gone[o.Key()] })
		s.Releases = slices.DeleteFunc(slices.Clone(s.Releases), func(r state.Release) bool { return slices.Contains(releases, helm.Release(r)) })
	})
}

// wantedUIDs finds an object that the file has by another name, as when a kind changes its group.
func (p *planner) wantedUIDs() map[string]bool {
	uids := map[string]bool{}
	for _, o := range slices.Concat(p.Objects, p.Own) {
		uids[p.world.API.Objects[o.Key()].UID] = true
	}
	return uids
}

func droppedNames(objects []state.Object, releases []helm.Release) string {
	var names []string
	for _, o := range objects {
		names = append(names, o.String())
	}
	for _, r := range releases {
		names = append(names, r.String())
	}
	return step.Few(names)
}

func (p *planner) whyKeep(r templates.Ref, seen kube.Seen) string {
	if !seen.Ours || !r.HoldsData() {
		return seen.Unreadable
	}
	for _, o := range p.Own {
		if _, group, _ := strings.Cut(r.Name, "."); r.Kind == "Namespace" && o.Namespace == r.Name || r.Kind == "CustomResourceDefinition" && o.Group() == group {
			return "the file's " + o.String() + " may need it"
		}
	}
	for _, chart := range p.world.Sources.Charts {
		if r.Kind == "Namespace" && chart.Namespace == r.Name {
			return "the " + chart.Ref().String() + " is in it"
		}
	}
	if !p.options.PruneData {
		return "--prune-data deletes it, with all that is in it"
	}
	return ""
}

func (p *planner) uninstall(dropped []helm.Release) (gone []helm.Release) {
	var steps []step.Step
	for _, r := range slices.Backward(dropped) {
		if installed := p.world.API.Releases[r]; installed != nil && installed.Sum != "" {
			if i := slices.IndexFunc(installed.Objects, templates.Object.HoldsData); i >= 0 && !p.options.PruneData {
				p.Warnings = append(p.Warnings, fmt.Sprintf("the %s is not in the file any more, and is kept, since it has %s: --prune-data uninstalls it", r, installed.Objects[i]))
				continue
			}
			steps = append(steps, step.Uninstall{Release: r, Timeout: p.Config.AddonTimeout.Value()})
		}
		gone = append(gone, r)
	}
	p.addInOrder("Uninstall charts", steps...)
	return gone
}
