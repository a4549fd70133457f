package static

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/staticpod"
	"github.com/slipway-k8s/slipway/templates"
)

// NeedsPolicies reports whether a plan depends on the cluster's NetworkPolicies.
func NeedsPolicies(d *desired.Cluster) bool {
	return d.Config.EnforcesPolicy() && slices.ContainsFunc(d.Nodes, func(n config.Node) bool {
		return n.Edge && len(d.SitePods(n.Name, false)) > 0
	})
}

// An Exposure is a static pod that a NetworkPolicy selects, on some edge nodes.
// Nothing would enforce the policy there after a boot with no link.
type Exposure struct {
	Pod, Policy string
	Nodes       []string
}

func (e Exposure) Error() string {
	return fmt.Sprintf("the NetworkPolicy %s selects the static pod %s on %s, and cannot be enforced for a static pod "+
		"at a site\nleave the pod out of the policy's podSelector, or remove the pod from static_pods",
		e.Policy, e.Pod, plan.ShortList(e.Nodes))
}

// Exposures lists the static pods of edge nodes that some policies select.
func Exposures(in phase.Input, policies []networkingv1.NetworkPolicy) []Exposure {
	if !NeedsPolicies(in.Desired) {
		return nil
	}
	var all []Exposure
	for _, n := range phase.Nodes(in.Desired.Nodes).Edge(true) {
		for _, pod := range in.Desired.SitePods(n.Name, updates(in, n.Name)) {
			for _, policy := range policies {
				if selects(policy, pod) {
					all = withExposure(all, Exposure{Pod: pod.String(), Policy: policy.Name}, n.Name)
				}
			}
		}
	}
	return all
}

func updates(in phase.Input, node string) bool {
	return in.Host(node) != nil && (in.Options.Limit == nil || in.Options.Limit[node])
}

func withExposure(all []Exposure, e Exposure, node string) []Exposure {
	i := slices.IndexFunc(all, func(other Exposure) bool { return other.Pod == e.Pod && other.Policy == e.Policy })
	if i < 0 {
		i, all = len(all), append(all, e)
	}
	if !slices.Contains(all[i].Nodes, node) {
		all[i].Nodes = append(all[i].Nodes, node)
	}
	return all
}

func selects(policy networkingv1.NetworkPolicy, pod templates.SitePod) bool {
	selector, err := metav1.LabelSelectorAsSelector(&policy.Spec.PodSelector)
	return err == nil && policy.Namespace == pod.Namespace && selector.Matches(labels.Set(pod.Labels))
}

// policiesAfter returns the policies that the cluster has once the run has applied the user's manifests.
// A policy that the run prunes still counts, since the pod would start before that.
func policiesAfter(in phase.Input) (own, others []networkingv1.NetworkPolicy) {
	for _, o := range in.Desired.UserObjects {
		var policy networkingv1.NetworkPolicy
		if o.Kind == "NetworkPolicy" && o.Group() == networkingv1.GroupName && json.Unmarshal(o.JSON, &policy) == nil {
			if policy.Namespace == "" {
				policy.Namespace = metav1.NamespaceDefault
			}
			own = append(own, policy)
		}
	}
	if in.Actual.API == nil {
		return own, nil
	}
	return own, slices.DeleteFunc(slices.Clone(in.Actual.API.Policies), func(live networkingv1.NetworkPolicy) bool {
		return slices.ContainsFunc(own, func(p networkingv1.NetworkPolicy) bool {
			return p.Namespace == live.Namespace && p.Name == live.Name
		})
	})
}

// Check refuses to start a static pod that a policy selects, and to apply a policy that selects one.
// The API refuses other people's policies. If one has got past that, the run does its other work, and then fails.
func Check(b *plan.Builder, in phase.Input) error {
	own, others := policiesAfter(in)
	var errs []error
	for _, e := range Exposures(in, own) {
		errs = append(errs, e)
	}
	for _, e := range Exposures(in, others) {
		if starts(in, e) {
			errs = append(errs, e)
		} else {
			b.Unresolved = append(b.Unresolved, e)
		}
	}
	return errors.Join(errs...)
}

func starts(in phase.Input, e Exposure) bool {
	return slices.ContainsFunc(e.Nodes, func(node string) bool {
		isIt := func(p staticpod.Pod) bool { return p.String() == e.Pod }
		return updates(in, node) && slices.ContainsFunc(changedPods(in, node), isIt)
	})
}
