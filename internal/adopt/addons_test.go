package adopt

import (
	"slices"
	"testing"
	"time"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/addon"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/rke"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/templates"
)

// replacingNginx is the input of a run that replaces RKE's ingress controller.
func replacingNginx(t *testing.T) phase.Input {
	t.Helper()
	const file = "nodes: [{address: 192.0.2.1, hostname_override: h1, user: u, role: [etcd, controlplane, worker]}]\n"
	c, err := config.Parse("cluster.yml", []byte(file+"ingress: {provider: traefik}"))
	if err != nil {
		t.Fatal(err)
	}
	seen := actual.Cluster{API: &actual.API{}, Hosts: map[string]*actual.Host{"h1": {}}}
	d, err := desired.Build(c, seen, desired.Request{}, desired.Constraints{Config: c}, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	d.State.Adoption = state.Adoption{
		Phase: state.Finished, AddOns: map[templates.AddOn]string{templates.Ingress: "nginx"},
	}
	d.Constraints.ReplacedAddOns = []templates.AddOn{templates.Ingress}
	seen.State = d.State
	return phase.NewInput(d, seen, noStateCopies{}, phase.Options{})
}

type noStateCopies struct{ phase.ControlPlane }

func (noStateCopies) CopyState(*plan.Builder, phase.Input, *state.State) []plan.Step { return nil }

func TestNginxStaysWhileItDoesSomethingThatTraefikCannot(t *testing.T) {
	ingress := func(class, annotation string) actual.KeptAddOns {
		one := networkingv1.Ingress{Spec: networkingv1.IngressSpec{IngressClassName: &class}}
		one.Annotations = map[string]string{"nginx.ingress.kubernetes.io/" + annotation: "x"}
		return actual.KeptAddOns{Ingresses: []networkingv1.Ingress{one}}
	}
	option := func(key, value string) actual.KeptAddOns {
		return actual.KeptAddOns{IngressOptions: map[string]string{key: value}}
	}
	in := replacingNginx(t)
	for name, c := range map[string]struct {
		seen     actual.KeptAddOns
		err      string
		warnings int
	}{
		"a supported annotation": {seen: ingress("nginx", "rewrite-target")},
		"a harmless annotation":  {seen: ingress("nginx", "load-balance"), warnings: 1},
		"a guard, with no class": {seen: ingress("", "auth-snippet"), err: "guarded by auth-snippet"},
		"another class":          {seen: ingress("haproxy", "auth-snippet")},
		"a global guard":         {seen: option("whitelist-source-range", "10.0.0.0/8"), err: "guards access"},
		"an empty guard":         {seen: option("whitelist-source-range", "")},
		"a TCP port":             {seen: actual.KeptAddOns{IngressPorts: []string{"53/tcp"}}, err: "53/tcp"},
	} {
		var b plan.Builder
		in.Actual.Adoption.AddOns = c.seen
		wantError(t, name, CheckAddOns(&b, in), c.err)
		if len(b.Warnings) != c.warnings {
			t.Errorf("%s: got the warnings %q", name, b.Warnings)
		}
	}
}

func TestReplacingAnAddOnKeepsItsDataAndWhatSlipwayApplies(t *testing.T) {
	in := replacingNginx(t)
	namespace := templates.Ref{APIVersion: "v1", Kind: "Namespace", Name: rke.NginxNamespace}
	in.Actual.Adoption.AddOns.Objects = map[templates.AddOn][]templates.Object{
		templates.Ingress: {{Ref: namespace}, {Ref: rke.Nginx()}, in.Desired.AddOns[0]},
	}
	b := plan.Builder{State: in.State}
	if err := phase.Sequence(PrepareAddOnReplacement, DeleteReplacedAddOns)(&b, in); err != nil {
		t.Fatal(err)
	}
	var got []string
	for s := range b.Steps() {
		switch s := s.(type) {
		case ReplaceNginx:
			got = append(got, "nginx's pods")
		case addon.Delete:
			for _, o := range s.Objects {
				got = append(got, o.Name)
			}
		}
	}
	want := []string{"ingress-nginx-admission", "nginx's pods", "nginx-ingress-controller", "rke-ingress-controller"}
	if !slices.Equal(got, want) || len(b.State.Adoption.AddOns) != 0 {
		t.Errorf("deleted %q, and kept %v", got, b.State.Adoption.AddOns)
	}
}
