package address

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/templates"
)

// mostPublished keeps the status of each Ingress, and the DNS answer that is made from it, small.
const mostPublished = 20

// PublishIngressHosts gives the ingress controller the addresses of its own hosts, for the status of each Ingress.
func PublishIngressHosts(b *plan.Builder, in phase.Input) error {
	service, publishes := findAddOn(in, "Service", templates.IngressHostsService)
	controller, runs := findAddOn(in, "DaemonSet", templates.IngressDaemonSet)
	if !publishes || !runs {
		return nil
	}
	var set appsv1.DaemonSet
	if err := json.Unmarshal(controller.JSON, &set); err != nil {
		return fmt.Errorf("read %s: %w", controller, err)
	}
	var addresses []string
	for _, n := range in.Desired.Nodes {
		ip, err := netip.ParseAddr(in.Desired.IPOf(n, n.Address))
		if err == nil && len(addresses) < mostPublished && runsOn(set.Spec.Template.Spec, nodeAfterRun(in, n)) {
			addresses = append(addresses, ip.String())
		}
	}
	if !slices.Equal(addresses, in.Actual.API.Object(service.Ref).Addresses) {
		b.Add("Publish the ingress addresses", Publish{Service: service.Ref, Addresses: addresses})
	}
	return nil
}

func findAddOn(in phase.Input, kind, name string) (templates.Object, bool) {
	for _, o := range in.Desired.AddOns {
		if o.Kind == kind && o.Name == name {
			return o, true
		}
	}
	return templates.Object{}, false
}

// runsOn reports whether a DaemonSet has a pod on a node.
func runsOn(spec corev1.PodSpec, node *corev1.Node) bool {
	matches, err := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: spec}).Match(node)
	repels := func(t *corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }
	_, repelled := schedulinghelpers.FindMatchingUntoleratedTaint(
		logr.Discard(), node.Spec.Taints, spec.Tolerations, repels, false)
	return err == nil && matches && !repelled
}

// Publish writes addresses into the status of a Service.
type Publish struct {
	Service   templates.Ref
	Addresses []string
}

// Describe implements [plan.Step].
func (s Publish) Describe() plan.Description {
	return plan.Description{
		Action: "publish", Subject: "the addresses of Ingresses", Reason: plan.ShortList(s.Addresses),
		Effect: plan.Change,
	}
}

// Run implements [plan.Step].
func (s Publish) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	return kube.PublishAddresses(ctx, env.API, s.Service, s.Addresses)
}
