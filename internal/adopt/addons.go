package adopt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/addon"
	"github.com/slipway-k8s/slipway/internal/phase/persist"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/rke"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/templates"
)

// sortAddOns decides which of RKE's add-ons are replaced, and which are kept.
// An add-on is replaced when the command asks for that, or when cluster.yml names another provider.
func sortAddOns(c *config.Config, seen actual.Cluster, request desired.Request) (replaced, kept []templates.AddOn) {
	adoption := seen.State.Adoption
	providers := map[templates.AddOn]string{
		templates.DNS: c.DNS.Provider, templates.Ingress: c.Ingress.Provider,
		templates.Monitoring: c.Monitoring.Provider,
	}
	for _, addOn := range templates.AddOns() {
		named := providers[addOn] != "" && !c.Unset(string(addOn)+".provider")
		namesAnother := named && providers[addOn] != adoption.AddOns[addOn] && seen.Sources.Own
		leavesCanal := adoption.AddOns[addOn] == config.Canal && WithDefaults(c, seen.State).Network.Plugin == config.Flannel
		asked := namesAnother || leavesCanal || slices.Contains(request.AddOns, addOn)
		switch {
		case adoption.AddOns[addOn] == "":
		case !adoption.Keeps(addOn), asked && adoption.Phase == state.Finished:
			replaced = append(replaced, addOn)
		default:
			kept = append(kept, addOn)
		}
	}
	return replaced, kept
}

// PluginToInstall is the pod network if Slipway installs it. It is empty if RKE's pod network stays.
func PluginToInstall(c *config.Config, seen actual.Cluster, request desired.Request) string {
	limits := Constrain(c, seen, request)
	if limits.Keeps(templates.Network) {
		return ""
	}
	return limits.Config.Network.Plugin
}

// PostponeAddOns keeps RKE's add-ons for now if the API does not answer, or if a host with their pods is unreachable.
func PostponeAddOns(b *plan.Builder, in phase.Input) (*desired.Cluster, error) {
	switch {
	case in.Desired.Constraints.ReplacedAddOns == nil:
		return in.Desired, nil
	case in.Actual.API == nil:
		b.NeedsReplan = true
	case len(in.Unreachable) > 0:
		b.Warn("RKE's add-ons are not replaced yet, because some hosts cannot be reached: " +
			"run again when every host is back")
	default:
		return in.Desired, nil
	}
	return in.Desired.WithKeptAddOns(in.Actual)
}

func runByRKE(in phase.Input, addOn templates.AddOn) bool {
	return in.State.Adoption.AddOns[addOn] != config.None
}

// CheckAddOns refuses changes that RKE's add-ons, or the add-ons that replace them, do not support.
func CheckAddOns(b *plan.Builder, in phase.Input) error {
	limits := in.Desired.Constraints
	b.Warnings = append(b.Warnings, limits.Warnings...)
	if recorded, err := config.ParseVersion(in.State.Version); err == nil && in.Desired.Version.Minor > recorded.Minor {
		for _, addOn := range limits.KeptAddOns {
			if runByRKE(in, addOn) {
				b.Warn(fmt.Sprintf("this upgrade leaves RKE's %s behind, and it may not work with Kubernetes 1.%d: "+
					"`slipway adopt --addon %s` replaces it",
					in.State.Adoption.AddOns[addOn], in.Desired.Version.Minor, addOn))
			}
		}
	}
	return errors.Join(checkIngresses(b, in), CheckEdgeNodes(in))
}

// CheckEdgeNodes refuses edge nodes while the pod network is RKE's.
func CheckEdgeNodes(in phase.Input) error {
	keepsNetwork := in.Desired.Constraints.Keeps(templates.Network) && in.State.Network.Plugin != config.None
	if keepsNetwork && len(in.Config.EdgeNodes()) > 0 {
		return errors.New("RKE's pod network would run on the edge nodes too\n" +
			"remove the edge nodes from cluster.yml, run `slipway adopt --finish --addon network`, " +
			"and then add them again")
	}
	return nil
}

func replacesNginx(in phase.Input) bool {
	replaced := slices.Contains(in.Desired.Constraints.ReplacedAddOns, templates.Ingress)
	return replaced && addon.RunsTraefik(in) && runByRKE(in, templates.Ingress)
}

// checkIngresses refuses to replace nginx while it does something that Traefik would not do.
func checkIngresses(b *plan.Builder, in phase.Input) error {
	if !replacesNginx(in) {
		return nil
	}
	seen := in.Actual.Adoption.AddOns
	var needed []string
	for _, ingress := range seen.Ingresses {
		if classOf(ingress) != "nginx" {
			continue
		}
		name := "Ingress " + ingress.Namespace + "/" + ingress.Name
		harmless, guards := rke.LostAnnotations(ingress.Annotations)
		if harmless != nil {
			b.Warn("Traefik will ignore these annotations of " + name + ": " + strings.Join(harmless, ", "))
		}
		if guards != nil {
			needed = append(needed, name+" is guarded by "+strings.Join(guards, ", "))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(seen.IngressOptions)) {
		if guardsAccess(in.Config.Ingress, key, seen.IngressOptions[key]) {
			needed = append(needed, "the ConfigMap ingress-nginx/ingress-nginx-controller guards access with "+key)
		}
	}
	if seen.IngressPorts != nil {
		needed = append(needed, "nginx forwards the ports "+plan.ShortList(seen.IngressPorts))
	}
	if needed == nil {
		return nil
	}
	return fmt.Errorf("cannot replace nginx, because Traefik does not support these settings:\n  %s\n"+
		"move each setting to another component and remove it from nginx, or keep nginx", strings.Join(needed, "\n  "))
}

func classOf(ingress networkingv1.Ingress) string {
	if class := ingress.Spec.IngressClassName; class != nil && *class != "" {
		return *class
	}
	return cmp.Or(ingress.Annotations["kubernetes.io/ingress.class"], "nginx")
}

// guardsAccess is true of a live option of nginx that restricts access, and that Traefik would not get.
func guardsAccess(settings config.Ingress, key, value string) bool {
	if value == "" {
		return false
	}
	_, inFile := settings.Options[key]
	alone := config.Ingress{Options: map[string]string{key: value}}
	return len(alone.Guards()) > 0 || key == "global-auth-url" && !inFile
}

// PrepareAddOnReplacement deletes or takes over RKE's objects, so that the built-in add-ons can be applied over them.
func PrepareAddOnReplacement(b *plan.Builder, in phase.Input) error {
	replaced := in.Desired.Constraints.ReplacedAddOns
	if replaced == nil {
		return nil
	}
	persist.Record(b, in, "RKE's add-ons are being replaced", func(s *state.State) { s.Adoption.Replacing = replaced })
	var steps, bindings []plan.Step
	for _, addOn := range replaced {
		if conflicting := rke.ConflictingObjects(addOn); conflicting != nil && runByRKE(in, addOn) {
			steps = append(steps, addon.Delete{Objects: conflicting, Reason: "RKE's"})
		}
	}
	for _, o := range in.Desired.AddOns {
		if seen := in.Actual.API.Object(o.Ref); seen.Drift == kube.Missing || seen.Ours {
			continue
		}
		steps = append(steps, TakeOverObject{Object: o.Ref})
		if strings.HasSuffix(o.Kind, "RoleBinding") {
			bindings = append(bindings, Rebind{Object: o})
		}
	}
	b.Add("Prepare to replace RKE's add-ons", steps...)
	if bindings != nil {
		roles := addon.Select(in.Desired.AddOns, func(r templates.Ref) bool {
			return strings.HasSuffix(r.Kind, "Role")
		})
		b.Add("Apply the add-ons' roles", addon.Applies(in, roles...)...)
		b.Add("Replace the add-ons' role bindings", bindings...)
	}
	return nil
}

// DeleteReplacedAddOns deletes the rest of RKE's add-ons, once the built-in ones work.
func DeleteReplacedAddOns(b *plan.Builder, in phase.Input) error {
	replaced := in.Desired.Constraints.ReplacedAddOns
	if replaced == nil {
		return nil
	}
	if replacesNginx(in) {
		b.Add("Replace the ingress controller", ReplaceNginx{Timeout: in.Config.AddonTimeout.Value()})
	}
	addon.AwaitRestart(b, in)
	var deletions []plan.Step
	for _, addOn := range replaced {
		if old := leftoverObjects(in, addOn); old != nil {
			deletions = append(deletions, addon.Delete{Objects: old, Reason: "RKE's"})
		}
	}
	b.Add("Delete RKE's add-ons", deletions...)
	persist.Record(b, in, "the add-ons are Slipway's", func(s *state.State) {
		s.Adoption.AddOns, s.Adoption.Replacing = maps.Clone(s.Adoption.AddOns), nil
		for _, addOn := range replaced {
			delete(s.Adoption.AddOns, addOn)
		}
	})
	return nil
}

func leftoverObjects(in phase.Input, addOn templates.AddOn) []templates.Ref {
	var old []templates.Ref
	for _, o := range slices.Backward(in.Actual.Adoption.AddOns.Objects[addOn]) {
		// The move to Flannel deletes Canal's objects later, when no node needs them.
		deletedLater := in.State.WasCanal && o.IsCanals()
		if !o.HoldsData() && !hasSuccessor(in, o.Ref) && !deletedLater {
			old = append(old, o.Ref)
		}
	}
	if in.Actual.Adoption.AddOns.Objects[addOn] == nil {
		return nil
	}
	// RKE's ConfigMaps are deleted last, because they list the add-on's objects.
	for _, name := range rke.Manifests(addOn) {
		old = append(old, templates.Ref{
			APIVersion: "v1", Kind: "ConfigMap", Namespace: templates.Namespace, Name: name,
		})
	}
	return old
}

// hasSuccessor reports whether Slipway applies an object with the name of one of RKE's.
// RKE gives a namespace to some kinds that have none.
func hasSuccessor(in phase.Input, old templates.Ref) bool {
	return slices.ContainsFunc(in.Desired.Objects(), func(o templates.Object) bool {
		sameName := o.Group() == old.Group() && o.Kind == old.Kind && o.Name == old.Name
		return sameName && (o.Namespace == "" || o.Namespace == old.Namespace)
	})
}

// ObserveAddOns reads the objects and settings of the RKE add-ons that are to be replaced.
func ObserveAddOns(ctx context.Context, s *observe.Session, d *desired.Cluster) (err error) {
	replaced, seen := d.Constraints.ReplacedAddOns, &s.Actual.Adoption.AddOns
	*seen = actual.KeptAddOns{Objects: map[templates.AddOn][]templates.Object{}}
	if s.Actual.API == nil {
		return nil
	}
	for _, addOn := range replaced {
		seen.Objects[addOn], err = appliedByRKE(ctx, s, rke.Manifests(addOn))
		if err != nil {
			return err
		}
	}
	if !slices.Contains(replaced, templates.Ingress) {
		return nil
	}
	for _, protocol := range []string{"tcp", "udp"} {
		ports, err := s.Env.API.ConfigMap(ctx, rke.NginxNamespace, protocol+"-services")
		if err != nil {
			return err
		}
		for _, port := range slices.Sorted(maps.Keys(ports)) {
			seen.IngressPorts = append(seen.IngressPorts, port+"/"+protocol)
		}
	}
	seen.IngressOptions, err = s.Env.API.ConfigMap(ctx, rke.NginxNamespace, "ingress-nginx-controller")
	if err != nil {
		return err
	}
	seen.Ingresses, err = s.Env.API.Ingresses(ctx)
	return err
}

func appliedByRKE(ctx context.Context, s *observe.Session, manifests []string) ([]templates.Object, error) {
	var all []templates.Object
	for _, name := range manifests {
		data, err := s.Env.API.ConfigMap(ctx, templates.Namespace, name)
		if err != nil {
			return nil, err
		}
		objects, err := templates.Parse([]byte(data[name]))
		if err != nil {
			s.WarnOnce(fmt.Sprintf("the ConfigMap %s cannot be read, "+
				"so nothing that RKE applied from it will be deleted: %v", name, err))
		}
		all = append(all, objects...)
	}
	return all, nil
}
