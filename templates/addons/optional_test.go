package addons

import (
	"slices"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/templates"
)

// standInMetalLB has only the parts of MetalLB's manifest that Slipway adjusts or leaves out.
const standInMetalLB = `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: hook}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: controller}
spec: {template: {metadata: {annotations: {a: b}}, spec: {volumes: [{name: cert}], containers: [{name: c, image: up, readinessProbe: {}, livenessProbe: {}}]}}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: speaker}
spec: {template: {metadata: {annotations: {a: b}}, spec: {containers: [{name: c, image: up, readinessProbe: {}, livenessProbe: {}}]}}}
`

func textOf(objects []templates.Object) string {
	var text strings.Builder
	for _, o := range objects {
		text.WriteString(o.String() + " " + string(o.JSON) + "\n")
	}
	return text.String()
}

func wantText(t *testing.T, text string, has, lacks []string) {
	t.Helper()
	for _, part := range slices.Concat(has, lacks) {
		if strings.Contains(text, part) != slices.Contains(has, part) {
			t.Errorf("%s: want it there: %t, in\n%s", part, slices.Contains(has, part), text)
		}
	}
}

func TestMetalLBRunsOurImagesWithoutItsWebhookAndKeepsSingleAddressesApart(t *testing.T) {
	v := valuesOf(t, "load_balancer: {addresses: [192.0.2.16/30, 192.0.2.30], api_address: 192.0.2.9, node_selector: {net: a}}")
	v.MetalLB = []byte("---\n" + standInMetalLB)
	wantText(t, textOf(renderWith(t, v, metalLB)), []string{
		v.Images.MetalLBController, v.Images.MetalLBSpeaker, "--webhook-mode=disabled", "the-stamp",
		`"addresses":["192.0.2.16-192.0.2.19","192.0.2.30-192.0.2.30"],"avoidBuggyIPs":true`,
		`"addresses":["192.0.2.9-192.0.2.9"],"autoAssign":false`,
		`"ipAddressPools":["slipway"],"nodeSelectors":[{"matchLabels":{"net":"a"}}]`, `"ipAddressPools":["slipway-api"]}`,
	}, []string{"ValidatingWebhook", `"cert"`})
}

func TestIngressesGetAnAddressOnlyWhereThatWasAskedForOrTheClusterIsNew(t *testing.T) {
	const hosts, own = "publishservice=kube-system/ingress-hosts", "publishservice=kube-system/ingress-address"
	for _, c := range []struct {
		settings string
		isNew    bool
		want     string
	}{
		{"", false, ""},
		{"", true, hosts},
		{"ingress: {publish_status: true}", false, hosts},
		{"ingress: {publish_status: false}", true, ""},
		{"ingress: {network_mode: none}", true, ""},
		{"ingress: {extra_args: {providers.kubernetesingress.ingressendpoint.ip: 192.0.2.7}}", true, ""},
		{"load_balancer: {ingress_address: 192.0.2.7}", false, own},
	} {
		v := valuesOf(t, c.settings)
		v.PublishesIngresses = c.isNew
		text := textOf(renderWith(t, v, traefik))
		if strings.Contains(text, "publishservice") != (c.want != "") || !strings.Contains(text, c.want) {
			t.Errorf("%q, new: %t: want %q in\n%s", c.settings, c.isNew, c.want, text)
		}
	}
}

func TestAGatewaysListenerHasThePortThatUsersConnectTo(t *testing.T) {
	wantText(t, textOf(renderWith(t, valuesOf(t, "ingress: {gateway_api: true}"), traefik)),
		[]string{"--entrypoints.web.address=:80\"", `"containerPort":80,"hostPort":80`, "ip_unprivileged_port_start"}, nil)
}

func TestGroupsWithOneRoleShareABindingAndStayText(t *testing.T) {
	v := valuesOf(t, `authentication:
  oidc:
    issuer_url: https://login.example.com
    client_id: k
    bindings:
      - {group: "a: {b}\n", cluster_role: view}
      - {group: "system:masters", cluster_role: view}
      - {group: c, cluster_role: view, namespace: shop}`)
	objects := renderWith(t, v, oidcBindings)
	if len(objects) != 2 {
		t.Fatalf("got %v", objects)
	}
	wantText(t, textOf(objects[:1]), []string{"ClusterRoleBinding slipway:oidc:view", `"oidc:a: {b}\n"`, `"oidc:system:masters"`}, []string{"oidc:c"})
	wantText(t, textOf(objects[1:]), []string{"RoleBinding shop/slipway:oidc:view", `"oidc:c"`}, nil)
	v.Config.Authentication.OIDC.Bindings = nil
	if objects := renderWith(t, v, oidcBindings); len(objects) > 0 {
		t.Errorf("got %v", objects)
	}
}

func TestVolumesGoUnderThePrefixUnlessAPathIsGiven(t *testing.T) {
	const on = "prefix_path: /data\nstorage: {provider: local-path"
	wantText(t, textOf(renderWith(t, valuesOf(t, on+"}"), localPath)),
		[]string{"/data/opt/local-path-provisioner", `is-default-class":"true"`}, nil)
	wantText(t, textOf(renderWith(t, valuesOf(t, on+", path: /mnt/a, default_class: false}"), localPath)),
		[]string{`[\"/mnt/a\"]`, `is-default-class":"false"`}, nil)
}
