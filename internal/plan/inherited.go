package plan

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/rke"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/templates"
)

// Inherited is what the API showed of RKE's add-ons.
type Inherited struct {
	Objects   map[templates.AddOn][]templates.Object // as RKE applied them
	Ingresses []networkingv1.Ingress
	// NginxOptions and NginxPorts are as they are now, whatever the file says.
	NginxOptions map[string]string
	NginxPorts   []string // that it passes on as TCP or UDP
}

// inheritedAddOns sorts those that are still as RKE left them. One gives way when that is wished for, or the file names another.
func inheritedAddOns(c *config.Config, w World, wish Wish) (replacing, kept []templates.AddOn) {
	if !w.State.Adopted() {
		return nil, nil
	}
	a := w.State.Adoption
	named := map[templates.AddOn]string{templates.DNS: c.DNS.Provider, templates.Ingress: c.Ingress.Provider, templates.Monitoring: c.Monitoring.Provider}
	for _, addOn := range templates.AddOns() {
		another := named[addOn] != "" && !c.Unset(string(addOn)+".provider") && named[addOn] != a.AddOns[addOn]
		switch {
		case a.AddOns[addOn] == "":
		case !a.Keeps(addOn), a.Standing == state.Finished && (slices.Contains(wish.AddOns, addOn) || another && w.Sources.Own):
			replacing = append(replacing, addOn)
		default:
			kept = append(kept, addOn)
		}
	}
	return replacing, kept
}

// OwnPlugin is the pod network if Slipway installs it, and otherwise empty.
func OwnPlugin(c *config.Config, w World, wish Wish) string {
	if _, kept := inheritedAddOns(c, w, wish); slices.Contains(kept, templates.Network) {
		return ""
	}
	return Inherit(c, w.State).Network.Plugin
}

// HasDNS reports whether there is a CoreDNS to wait for.
func (d *Desired) HasDNS(api *API) bool {
	if slices.Contains(d.kept, templates.DNS) {
		return api != nil && api.DNS != nil
	}
	return d.Config.DNS.Provider != config.None
}

func (p *planner) checkAddOns() error {
	if p.Replacing != nil && (p.world.API == nil || len(p.absent) > 0) {
		// What they would replace cannot be seen, or cannot be stopped.
		if p.More = p.world.API == nil; !p.More {
			p.Warnings = append(p.Warnings, "RKE's add-ons are replaced by a run that reaches every host")
		}
		p.Replacing, p.kept = nil, append(p.kept, p.Replacing...)
		if err := p.desireObjects(p.world); err != nil {
			return err
		}
	}
	// One of its definitions has a rule with isCIDR, which older API servers refuse.
	if p.world.Sources.Calico != nil && !slices.Contains(p.kept, templates.Network) && p.Version.Minor < 31 {
		return fmt.Errorf("Calico %s needs Kubernetes 1.31 or later\nraise kubernetes_version; on an adopted cluster, upgrade before you replace the network", config.CalicoVersion) //nolint:staticcheck // it is a name
	}
	if version, _ := config.ParseVersion(p.State.Version); p.Version.Minor > version.Minor {
		for _, addOn := range p.kept {
			if provider := p.State.Adoption.AddOns[addOn]; provider != config.None {
				p.Warnings = append(p.Warnings, fmt.Sprintf("this upgrade leaves RKE's %s behind, and it may not work with Kubernetes 1.%d: "+
					"`slipway adopt --addon %s` replaces it", provider, p.Version.Minor, addOn))
			}
		}
	}
	return errors.Join(p.checkGuards(), p.checkIngresses())
}

func (p *planner) runsTraefik() bool {
	return p.Config.Ingress.Provider != config.None && !slices.Contains(p.kept, templates.Ingress)
}

func (p *planner) checkGuards() error {
	if guards := p.Config.Ingress.Guards(); p.runsTraefik() && len(guards) > 0 {
		return fmt.Errorf("under ingress, %s guards access, and Traefik has no counterpart\nmove the rule to each Ingress or to a firewall, and remove it", strings.Join(guards, ", "))
	}
	return nil
}

// checkIngresses comes before nginx gives way to Traefik.
func (p *planner) checkIngresses() error {
	if !p.runsTraefik() || !slices.Contains(p.Replacing, templates.Ingress) || p.State.Adoption.AddOns[templates.Ingress] == config.None {
		return nil
	}
	seen := p.world.API.Inherited
	var needed []string
	for _, ingress := range seen.Ingresses {
		if class := cmp.Or(*cmp.Or(ingress.Spec.IngressClassName, new("")), ingress.Annotations["kubernetes.io/ingress.class"], "nginx"); class != "nginx" {
			continue
		}
		name := "Ingress " + ingress.Namespace + "/" + ingress.Name
		harmless, guards := rke.LostAnnotations(ingress.Annotations)
		if harmless != nil {
			p.Warnings = append(p.Warnings, "Traefik will pass over these annotations of "+name+": "+strings.Join(harmless, ", "))
		}
		if guards != nil {
			needed = append(needed, name+" is guarded by "+strings.Join(guards, ", "))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(seen.NginxOptions)) {
		one := config.Ingress{Options: map[string]string{key: seen.NginxOptions[key]}}
		_, carried := p.Config.Ingress.Options[key]
		if seen.NginxOptions[key] != "" && (len(one.Guards()) > 0 || key == "global-auth-url" && !carried) {
			needed = append(needed, "the ConfigMap ingress-nginx/ingress-nginx-controller guards access with "+key)
		}
	}
	if seen.NginxPorts != nil {
		needed = append(needed, "nginx passes on the ports "+step.Few(seen.NginxPorts))
	}
	if needed == nil {
		return nil
	}
	return fmt.Errorf("nginx cannot give way to Traefik, which would not do this:\n  %s\nmove each elsewhere and remove it, or keep nginx", strings.Join(needed, "\n  "))
}

// succeeds reports whether one of RKE's objects has the name of one that we apply. RKE gives a namespace to some kinds that have none.
func (p *planner) succeeds(old templates.Ref) bool {
	return slices.ContainsFunc(slices.Concat(p.Objects, p.Own), func(o templates.Object) bool {
		return o.Group() == old.Group() && o.Kind == old.Kind && o.Name == old.Name && (o.Namespace == "" || o.Namespace == old.Namespace)
	})
}

// makeWayForAddOns comes before ours are applied over RKE's.
func (p *planner) makeWayForAddOns() {
	if p.Replacing == nil {
		return
	}
	p.record("RKE's add-ons give way", func(s *state.State) { s.Adoption.Replacing = p.Replacing })
	var steps, bindings []step.Step
	for _, addOn := range p.Replacing {
		if rivals := rke.Rivals(addOn); rivals != nil && p.State.Adoption.AddOns[addOn] != config.None {
			steps = append(steps, step.Delete{Objects: rivals, Reason: "RKE's"})
		}
	}
	for _, o := range p.Objects {
		if seen := p.world.API.Objects[o.Key()]; seen.Drift != kube.Missing && !seen.Ours {
			if steps = append(steps, step.Inherit{Object: o.Ref}); strings.HasSuffix(o.Kind, "RoleBinding") {
				bindings = append(bindings, step.Rebind{Object: o})
			}
		}
	}
	if p.add("Make way for the add-ons", 0, steps...); bindings != nil {
		p.add("Their roles", 0, p.objects(filter(p.Objects, func(r templates.Ref) bool { return strings.HasSuffix(r.Kind, "Role") })...)...)
		p.add("Their bindings", 0, bindings...)
	}
}

// retireAddOns deletes the rest of RKE's, once ours work.
func (p *planner) retireAddOns() {
	if p.Replacing == nil {
		return
	}
	if p.runsTraefik() && slices.Contains(p.Replacing, templates.Ingress) && p.State.Adoption.AddOns[templates.Ingress] != config.None {
		p.add("Hand over the ingress", 0, step.GiveWay{Timeout: p.Config.AddonTimeout.Value()})
	}
	p.awaitAddOns()
	var deletions []step.Step
	for _, addOn := range p.Replacing {
		var old []templates.Ref
		for _, o := range slices.Backward(p.world.API.Inherited.Objects[addOn]) {
			if !o.HoldsData() && !p.succeeds(o.Ref) {
				old = append(old, o.Ref)
			}
		}
		if old == nil {
			continue
		}
		// These go last, since they say what there was.
		for _, name := range rke.Manifests(addOn) {
			old = append(old, templates.Ref{APIVersion: "v1", Kind: "ConfigMap", Namespace: templates.Namespace, Name: name})
		}
		deletions = append(deletions, step.Delete{Objects: old, Reason: "RKE's"})
	}
	p.add("Delete RKE's add-ons", 0, deletions...)
	p.record("the add-ons are Slipway's", func(s *state.State) {
		s.Adoption.AddOns, s.Adoption.Replacing = maps.Clone(s.Adoption.AddOns), nil
		maps.DeleteFunc(s.Adoption.AddOns, func(addOn templates.AddOn, _ string) bool { return slices.Contains(p.Replacing, addOn) })
	})
}
