// Package addon plans what goes through the API: the built-in add-ons, and the user's manifests and charts.
package addon

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/component"
	"github.com/slipway-k8s/slipway/internal/phase/node"
	"github.com/slipway-k8s/slipway/internal/phase/persist"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

// Applies returns a step for each object that is missing or differs.
func Applies(in phase.Input, objects ...templates.Object) []plan.Step {
	var steps []plan.Step
	for _, o := range objects {
		switch drift := in.Actual.API.Object(o.Ref).Drift; {
		case in.Actual.API == nil:
			steps = append(steps, Apply{Object: o})
		case drift == kube.Missing:
			steps = append(steps, Apply{Object: o, Reason: "it is missing"})
		case drift == kube.Differs:
			steps = append(steps, Apply{Object: o, Reason: "it differs"})
		}
	}
	return steps
}

// Select returns the objects that match.
func Select(objects []templates.Object, matches func(templates.Ref) bool) []templates.Object {
	return slices.DeleteFunc(slices.Clone(objects), func(o templates.Object) bool { return !matches(o.Ref) })
}

func goesFirst(r templates.Ref) bool {
	return r.Kind == "CustomResourceDefinition" || r.Kind == "Namespace"
}

// goesLast is true of a binding in a namespace that the user's manifests or charts may have to create.
func goesLast(r templates.Ref) bool {
	return r.Kind == "RoleBinding" && strings.HasPrefix(r.Name, templates.OIDCBindingPrefix)
}

// ApplyBindings applies the bindings of authentication.oidc that are in a namespace.
func ApplyBindings(b *plan.Builder, in phase.Input) error {
	b.Add("Bindings in namespaces", Applies(in, Select(in.Desired.AddOns, goesLast)...)...)
	return nil
}

func isDNS(r templates.Ref) bool { return r.Kind == "Deployment" && r.Name == templates.DNSDeployment }

// ApplyBuiltIn applies the built-in add-ons, and the nodes' labels and taints.
func ApplyBuiltIn(b *plan.Builder, in phase.Input) error {
	objects, dns := prepareBuiltIn(b, in)
	b.Add("Add-ons, labels and taints", append(objects, node.LabelUpdates(in)...)...)
	startDNS(b, in, dns)
	return nil
}

// StartWithNodes is [ApplyBuiltIn] for a new cluster: it starts the remaining components at the same time.
func StartWithNodes(b *plan.Builder, in phase.Input) error {
	objects, dns := prepareBuiltIn(b, in)
	starts := component.Starts(in, services.InTiers(services.ControllerTier, services.NodeTier)...)
	if starts == nil {
		b.Add("Add-ons, labels and taints", append(objects, node.LabelUpdates(in)...)...)
	} else {
		b.Add("Start nodes and add-ons", append(objects, starts...)...)
		b.Add("Labels and taints", node.LabelUpdates(in)...)
	}
	startDNS(b, in, dns)
	return nil
}

// prepareBuiltIn applies what the other objects need, and returns the steps for the other objects.
// New DNS pods would all go to the first node that is Ready, and fail with it. So DNS may have to wait.
func prepareBuiltIn(b *plan.Builder, in phase.Input) (now, dns []plan.Step) {
	persist.Record(b, in, "add-ons are about to be applied", func(s *state.State) { Claim(in, s) })
	all, api := in.Desired.AddOns, in.Actual.API
	b.Add("Definitions and namespaces", Applies(in, Select(all, goesFirst)...)...)
	newDNS := api == nil || api.DNS == nil
	dnsWaits := newDNS && len(in.Online) > 1 && in.Config.Network.Plugin != config.None
	waits := func(r templates.Ref) bool { return dnsWaits && isDNS(r) }
	rest := Select(all, func(r templates.Ref) bool { return !goesFirst(r) && !waits(r) && !goesLast(r) })
	return Applies(in, rest...), Applies(in, Select(all, waits)...)
}

func startDNS(b *plan.Builder, in phase.Input, dns []plan.Step) {
	if dns != nil {
		b.Add("Wait for the nodes", node.AwaitReady{Nodes: in.Online.Names(), NoDNS: true})
		b.Add("Start cluster DNS", dns...)
	}
}

// StoreFile keeps cluster.yml, without its secrets, in the cluster.
func StoreFile(b *plan.Builder, in phase.Input) error {
	const configMapLimit = 1_000_000
	if len(in.Desired.AppliedFile.JSON) > configMapLimit {
		b.Warn("cluster.yml is too large to be stored in the cluster, so `slipway config fetch` will not find it")
		return nil
	}
	b.Add("Store cluster.yml in the cluster", Applies(in, in.Desired.AppliedFile)...)
	return nil
}

// RunsTraefik reports whether the built-in ingress controller runs.
func RunsTraefik(in phase.Input) bool {
	return in.Config.Ingress.Provider != config.None && !in.Desired.Constraints.Keeps(templates.Ingress)
}

// Check refuses settings that the built-in add-ons cannot honour.
func Check(_ *plan.Builder, in phase.Input) error {
	// One of Calico's definitions has a rule with isCIDR, which older API servers refuse.
	installsCalico := in.Actual.Sources.Calico != nil && !in.Desired.Constraints.Keeps(templates.Network)
	if installsCalico && in.Desired.Version.Minor < 31 {
		return fmt.Errorf("Calico %s needs Kubernetes 1.31 or later\n"+ //nolint:staticcheck // it is a name
			"raise kubernetes_version; on an adopted cluster, upgrade before you replace the network",
			config.CalicoVersion)
	}
	return errors.Join(CheckIngressGuards(in), checkTraefikFeatures(in), checkOwners(in))
}

func checkTraefikFeatures(in phase.Input) error {
	c := in.Config
	switch needsTraefik := c.Ingress.GatewayAPI || c.LoadBalancer.IngressAddress != ""; {
	case needsTraefik && in.Desired.Constraints.Keeps(templates.Ingress):
		return errors.New("ingress.gateway_api and load_balancer.ingress_address need Traefik, " +
			"and the cluster still has the ingress controller from before its adoption\n" +
			"remove these keys until you have run `slipway adopt --addon ingress`")
	// TLSRoute has a rule with isIP, which older API servers refuse.
	case c.Ingress.GatewayAPI && in.Desired.Version.Minor < 31:
		return fmt.Errorf("the Gateway API %s needs Kubernetes 1.31 or later\n"+
			"raise kubernetes_version, or remove ingress.gateway_api", config.GatewayAPIVersion)
	}
	return nil
}

// CheckIngressGuards refuses nginx's access rules that Traefik would ignore.
func CheckIngressGuards(in phase.Input) error {
	if guards := in.Config.Ingress.Guards(); RunsTraefik(in) && len(guards) > 0 {
		return fmt.Errorf("under ingress, %s guards access, and Traefik has no such setting\n"+
			"move the rule to each Ingress or to a firewall, and remove the setting from cluster.yml",
			strings.Join(guards, ", "))
	}
	return nil
}
