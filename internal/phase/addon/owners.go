package addon

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/templates"
)

// An installation is an optional add-on that users may have installed themselves.
type installation struct {
	key     string
	showsIn func(templates.Ref) bool
	fix     string
}

func installations() []installation {
	definitionOf := func(group string) func(templates.Ref) bool {
		return func(r templates.Ref) bool {
			return r.Kind == "CustomResourceDefinition" && strings.HasSuffix(r.Name, "."+group)
		}
	}
	return []installation{
		{"load_balancer", definitionOf("metallb.io"), "uninstall that MetalLB with its definitions"},
		{
			"ingress.gateway_api", definitionOf("gateway.networking.k8s.io"),
			"add the manifest of those definitions to addons_include, so that Slipway keeps them at your version",
		},
		{
			"storage.provider", func(r templates.Ref) bool { return r.Kind == "StorageClass" && r.Name == config.LocalPath },
			"uninstall that provisioner with its StorageClass",
		},
	}
}

// checkOwners refuses to install an add-on over someone else's copy of it.
func checkOwners(in phase.Input) error {
	var errs []error
	for _, i := range installations() {
		for _, o := range Select(in.Desired.AddOns, i.showsIn) {
			seen := in.Actual.API.Object(o.Ref)
			if seen.Drift == kube.Missing || seen.Unreadable != "" || in.Desired.Overrides[o.Key()] {
				continue
			}
			if !seen.Ours || wasUsers(in, o.Ref) {
				errs = append(errs, fmt.Errorf("%s would replace the %s, which is not of Slipway's own add-ons\n"+
					"remove %[1]s from cluster.yml; or %[3]s", i.key, o.Ref, i.fix))
				break
			}
		}
	}
	return errors.Join(errs...)
}

// wasUsers is true of an object that came from the user's manifests, and that those no longer have.
func wasUsers(in phase.Input, r templates.Ref) bool {
	return slices.ContainsFunc(in.State.Objects, func(o state.Object) bool { return o.Own && o.Key() == r.Key() })
}
