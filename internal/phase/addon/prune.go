package addon

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/internal/helm"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/persist"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/templates"
)

// Claim notes in a state what the run is about to create, so that a later run may prune it.
// An object that someone else made is only ever changed.
func Claim(in phase.Input, s *state.State) {
	api := in.Actual.API
	owned := map[string]state.Object{}
	for _, o := range s.Objects {
		owned[o.Key()] = o
	}
	claim := func(o templates.Object, creates, usersOwn bool) {
		if _, known := owned[o.Key()]; known || creates {
			owned[o.Key()] = state.Object{Ref: o.Ref, Own: usersOwn}
		}
	}
	takesOver := in.Desired.Constraints.ReplacedAddOns != nil
	for _, o := range in.Desired.AddOns {
		claim(o, takesOver || api.Object(o.Ref).Drift == kube.Missing, in.Desired.Overrides[o.Key()])
	}
	for _, o := range in.Desired.UserObjects {
		claim(o, !in.APIUnseen() && api.Object(o.Ref).Drift == kube.Missing, true)
	}
	s.Objects = slices.SortedFunc(maps.Values(owned), func(a, b state.Object) int {
		return strings.Compare(a.Key(), b.Key())
	})
	for _, chart := range in.Actual.Sources.Charts {
		r := chart.Ref()
		installs := !in.APIUnseen() && installedRelease(in, r) == nil
		if installs && !slices.Contains(s.Releases, state.Release(r)) {
			s.Releases = append(slices.Clone(s.Releases), state.Release(r))
		}
	}
}

// PruneBuiltIn deletes the objects of the built-in add-ons that cluster.yml has turned off.
func PruneBuiltIn(b *plan.Builder, in phase.Input) error {
	objects := slices.DeleteFunc(in.Desired.RemovedObjects(in.Actual), func(o state.Object) bool { return o.Own })
	prune(b, in, objects, nil)
	return nil
}

// PruneUsers deletes the user's objects and releases that cluster.yml no longer has.
func PruneUsers(b *plan.Builder, in phase.Input) error {
	objects := slices.DeleteFunc(in.Desired.RemovedObjects(in.Actual), func(o state.Object) bool { return !o.Own })
	prune(b, in, objects, in.Desired.RemovedReleases(in.Actual))
	return nil
}

func prune(b *plan.Builder, in phase.Input, objects []state.Object, releases []helm.Release) {
	switch {
	case len(objects)+len(releases) == 0:
		return
	case in.Actual.API == nil:
		b.PlanLater("delete", namesOf(objects, releases), "they were removed from cluster.yml, "+
			"and the API does not answer yet")
		return
	case len(in.Unreachable) > 0:
		b.Warn("no add-on is pruned while a host is down, since the pods on that host cannot be stopped")
		return
	}
	var workloads, rest, data []plan.Step
	kept := map[string][]string{} // by the reason
	gone, wanted := map[string]bool{}, wantedUIDs(in)
	for _, o := range objects {
		seen := in.Actual.API.Object(o.Ref)
		if why := whyKeep(in, o.Ref, seen); why != "" {
			kept[why] = append(kept[why], o.String())
			continue
		}
		gone[o.Key()] = true
		mayRunOffline := (o.Own || o.IsEdgePolicy()) && len(in.Deferred) > 0
		deletion := Prune{Object: o.Ref, UID: seen.UID, NoWait: mayRunOffline}
		switch {
		case !seen.Ours || wanted[seen.UID]:
		case o.HoldsData():
			data = append(data, deletion)
		case kube.Awaited(o.Ref) || o.IsEdgePolicy() || !kube.Native(o.Ref):
			workloads = append(workloads, deletion)
		default:
			rest = append(rest, deletion)
		}
		if !o.Own && (o.IsEdgePolicy() || o.Kind == "DaemonSet" && o.Name == templates.PolicyDaemonSet) {
			for _, n := range in.Online.Edge(o.IsEdgePolicy()) {
				rest = append(rest, ClearPolicies{Host: n.Name})
			}
		}
	}
	for _, why := range slices.Sorted(maps.Keys(kept)) {
		if names := kept[why]; len(names) == 1 {
			b.Warn(names[0] + " is no longer in cluster.yml, and is kept: " + why)
		} else {
			b.Warn(plan.ShortList(names) + " are no longer in cluster.yml, and each is kept: " + why)
		}
	}
	b.Add("Prune workloads", workloads...)
	uninstalled := uninstall(b, in, releases)
	b.Add("Prune objects", rest...)
	b.Add("Prune data", data...)
	persist.Record(b, in, "the objects that were removed from cluster.yml are gone", func(s *state.State) {
		s.Objects = slices.DeleteFunc(slices.Clone(s.Objects), func(o state.Object) bool { return gone[o.Key()] })
		s.Releases = slices.DeleteFunc(slices.Clone(s.Releases), func(r state.Release) bool {
			return slices.Contains(uninstalled, helm.Release(r))
		})
	})
}

// wantedUIDs finds an object that cluster.yml has under another name, as when a kind changes its API group.
func wantedUIDs(in phase.Input) map[string]bool {
	uids := map[string]bool{}
	for _, o := range in.Desired.Objects() {
		uids[in.Actual.API.Object(o.Ref).UID] = true
	}
	return uids
}

func namesOf(objects []state.Object, releases []helm.Release) string {
	var names []string
	for _, o := range objects {
		names = append(names, o.String())
	}
	for _, r := range releases {
		names = append(names, r.String())
	}
	return plan.ShortList(names)
}

// whyKeep says why an object is not pruned. It is empty if the object may go.
func whyKeep(in phase.Input, r templates.Ref, seen kube.Seen) string {
	if !seen.Ours || !r.HoldsData() {
		return seen.Unreadable
	}
	for _, o := range in.Desired.UserObjects {
		if contains(r, o.Ref) {
			return o.String() + ", which cluster.yml still has, may need it"
		}
	}
	for _, chart := range in.Actual.Sources.Charts {
		if r.Kind == "Namespace" && chart.Namespace == r.Name {
			return "the " + chart.Ref().String() + " is in it"
		}
	}
	if !in.Options.PruneData {
		return "--prune-data deletes it, with all the data in it"
	}
	return ""
}

// contains reports whether deleting a namespace or a CustomResourceDefinition may delete an object with it.
func contains(holder, o templates.Ref) bool {
	if holder.Kind == "Namespace" {
		return o.Namespace == holder.Name
	}
	_, group, _ := strings.Cut(holder.Name, ".")
	return holder.Kind == "CustomResourceDefinition" && o.Group() == group
}

// uninstall returns the releases that are gone afterwards.
func uninstall(b *plan.Builder, in phase.Input, releases []helm.Release) []helm.Release {
	var gone []helm.Release
	var steps []plan.Step
	for _, r := range slices.Backward(releases) {
		if installed := installedRelease(in, r); installed != nil && installed.Sum != "" {
			i := slices.IndexFunc(installed.Objects, templates.Object.HoldsData)
			if i >= 0 && !in.Options.PruneData {
				b.Warn(fmt.Sprintf("the %s is no longer in cluster.yml, and is kept, since it has %s: "+
					"--prune-data uninstalls it", r, installed.Objects[i]))
				continue
			}
			steps = append(steps, Uninstall{Release: r, Timeout: in.Config.AddonTimeout.Value()})
		}
		gone = append(gone, r)
	}
	b.AddInOrder("Uninstall charts", steps...)
	return gone
}
