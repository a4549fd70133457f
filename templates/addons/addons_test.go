package addons

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/templates"
)

const dualStack = `services:
  kube-api: {service_cluster_ip_range: "10.43.0.0/16,fd43::/112"}
  kube-controller: {cluster_cidr: "10.42.0.0/16,fd42::/56"}
`

// standInCalico has only the parts of Calico's manifests that Slipway adjusts.
const standInCalico = `apiVersion: v1
kind: ConfigMap
metadata: {name: calico-config}
data: {cni_network_config: '[{"type": "calico-ipam"}, {"capabilities": {"portMappings": true}}]'}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: calico-node}
spec:
  template:
    spec:
      initContainers: [{name: install, image: "upstream/cni:1"}]
      containers:
      - {name: calico-node, image: "upstream/node:1", env: [{name: FELIX_IPV6SUPPORT, value: upstream}]}
      - {name: kube-flannel, image: "upstream/flannel:1"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: calico-kube-controllers}
spec: {template: {spec: {containers: [{name: c, image: "upstream/kube-controllers:1"}]}}}
`

func valuesOf(t *testing.T, settings string) Values {
	t.Helper()
	const nodes = "nodes: [{address: 192.0.2.1, user: u, role: [etcd, controlplane, worker]}]\n"
	c, err := config.Parse("cluster.yml", []byte(nodes+settings))
	if err != nil {
		t.Fatal(err)
	}
	v := Values{Config: c, Images: c.Images(config.DefaultVersion()), DNSReplicas: 1, Stamp: "the-stamp"}
	if url, _ := config.CalicoManifest(c.Network.Plugin); url != "" {
		v.Calico = []byte(standInCalico)
	}
	return v
}

func renderWith(t *testing.T, v Values, addOn func(Values) ([]templates.Object, error)) []templates.Object {
	t.Helper()
	objects, err := addOn(v)
	if err != nil {
		t.Fatal(err)
	}
	return objects
}

func workloadsOf(objects []templates.Object) []templates.Object {
	return slices.DeleteFunc(objects, func(o templates.Object) bool { return len(o.Images()) == 0 })
}

// podsOf reads a Deployment, or the same fields of a DaemonSet.
func podsOf(t *testing.T, o templates.Object) appsv1.DeploymentSpec {
	t.Helper()
	var workload appsv1.Deployment
	if err := json.Unmarshal(o.JSON, &workload); err != nil {
		t.Fatal(err)
	}
	return workload.Spec
}

func TestOnlyWantedAddOnsThatNobodyElseInstalledAreRendered(t *testing.T) {
	for _, c := range []struct {
		settings string
		kept     []templates.AddOn
		want     string
	}{
		{"", nil, "kube-flannel kube-router coredns traefik metrics-server"},
		{"", templates.AddOns(), ""},
		{"network: {policy: false}", []templates.AddOn{templates.DNS, templates.Ingress, templates.Monitoring}, "kube-flannel"},
		{"network: {plugin: none}\ndns: {provider: none}\ningress: {provider: none}", []templates.AddOn{templates.Monitoring}, ""},
	} {
		v := valuesOf(t, c.settings)
		v.Kept = c.kept
		var names []string
		for _, o := range workloadsOf(renderWith(t, v, Render)) {
			names = append(names, o.Name)
		}
		if got := strings.Join(names, " "); got != c.want {
			t.Errorf("%s, keeping %v: got %q, want %q", c.settings, c.kept, got, c.want)
		}
	}
}

func TestEveryPodHasTheStampAndComesFromTheDefaultRegistry(t *testing.T) {
	const settings = "private_registries: [{url: r.example, is_default: true}]\n" +
		"dns: {nodelocal: {ip_address: 169.254.20.10}}\n"
	objects := renderWith(t, valuesOf(t, settings), Render)
	objects = append(objects, renderWith(t, valuesOf(t, settings+"network: {plugin: canal}"), calico)...)
	workloads := workloadsOf(objects)
	if len(workloads) != 8 {
		t.Errorf("got %d workloads", len(workloads))
	}
	for _, o := range workloads {
		if podsOf(t, o).Template.Annotations[templates.StampAnnotation] != "the-stamp" {
			t.Errorf("%s has no stamp, so a rotation would not restart its pods", o.Ref)
		}
		for _, image := range o.Images() {
			if !strings.HasPrefix(image, "r.example/") {
				t.Errorf("%s pulls %s", o.Ref, image)
			}
		}
	}
}

func TestSettingsReachTheirManifest(t *testing.T) {
	for name, c := range map[string]struct {
		settings     string
		addOn        func(Values) ([]templates.Object, error)
		want, absent string
	}{
		"Flannel's MTU includes VXLAN's header": {"network: {mtu: 1400}", flannel, `\"MTU\":1450`, ""},
		"host-gw has no header or port": {
			"network: {mtu: 1400, options: {flannel_backend_type: host-gw}}", flannel, `{\"Type\":\"host-gw\"}`, "",
		},
		"Flannel in dual stack":     {dualStack, flannel, `\"IPv6Network\":\"fd42::/56\"`, ""},
		"kube-router in dual stack": {dualStack, kubeRouter, "--enable-ipv6=true", "--enable-ipv4=false"},
		"Calico in dual stack":      {dualStack + "network: {plugin: calico}", calico, `"fd42::/56"`, "upstream"},
		"Calico's interface is not a pattern": {
			"network: {plugin: calico, options: {calico_iface: eth0.5}}", calico, `interface=^eth0\\.5$`, "",
		},
		"canal uses the node's address": {"network: {plugin: canal}", calico, "--iface=$(HOST_IP)", "IPV4POOL"},
		"stub domains": {
			"dns: {stubdomains: {corp.example: [192.0.2.53]}}", coreDNS,
			`corp.example:53 {\n    errors\n    forward . 192.0.2.53`, "",
		},
		"RKE's spelling of tolerationSeconds": {
			"dns: {tolerations: [{key: a, tolerationseconds: 7}]}", coreDNS, `"tolerationSeconds":7`, "",
		},
		"Recreate has no limits": {
			"dns: {update_strategy: {strategy: Recreate}}", coreDNS, "Recreate", "rollingUpdate",
		},
		"a rollout with no surge can still start": {
			"monitoring: {update_strategy: {rollingUpdate: {maxSurge: 0}}}", metricsServer,
			`{"maxSurge":0,"maxUnavailable":1}`, "",
		},
		"a user's flag wins": {
			"monitoring: {options: {metric-resolution: 1m}}", metricsServer, "--metric-resolution=1m", "resolution=15s",
		},
		"Traefik on the host's network": {
			"ingress: {network_mode: hostNetwork, http_port: 81}", traefik, "--entrypoints.web.address=:81", "8000",
		},
		"Traefik behind a Service": {"ingress: {network_mode: none}", traefik, `"containerPort":8000`, "hostPort"},
		"a selector replaces the worker role": {
			"ingress: {node_selector: {a: b}}", traefik, config.EdgeLabel, "node-role.kubernetes.io/worker",
		},
		"a value cannot add YAML": {
			`ingress: {nginx_ingress_controller_priority_class_name: "a\nb: c"}`, traefik, `"a\nb: c"`, "",
		},
	} {
		var text string
		for _, o := range renderWith(t, valuesOf(t, c.settings), c.addOn) {
			text += string(o.JSON) + "\n"
		}
		if !strings.Contains(text, c.want) || c.absent != "" && strings.Contains(text, c.absent) {
			t.Errorf("%s: want %s and no %q in:\n%s", name, c.want, c.absent, text)
		}
	}
}

func TestAChangeInAConfigMapRestartsItsPods(t *testing.T) {
	for settings, addOn := range map[string]func(Values) ([]templates.Object, error){
		"dns: {upstreamnameservers: [192.0.2.53]}":         coreDNS,
		"network: {options: {flannel_backend_port: 4789}}": flannel,
	} {
		hash := func(settings string) string {
			workload := workloadsOf(renderWith(t, valuesOf(t, settings), addOn))[0]
			return podsOf(t, workload).Template.Annotations[configAnnotation]
		}
		if hash("") == hash(settings) {
			t.Errorf("%s restarts nothing", settings)
		}
	}
}

func TestTheAPIEndpointHasTheFamilyOfItsAddress(t *testing.T) {
	for address, want := range map[string]string{"192.0.2.9": "IPv4", "2001:db8::9": "IPv6"} {
		var v Values
		v.API.Address, v.API.Port = address, 6443
		if slice := string(renderWith(t, v, apiEndpoint)[0].JSON); !strings.Contains(slice, `"addressType":"`+want) {
			t.Errorf("%s: got %s", address, slice)
		}
	}
}

func TestTheStoredClusterFileHasNoSecret(t *testing.T) {
	stored, err := Applied(valuesOf(t, "private_registries: [{url: r.example, user: u, password: hunter2}]").Config)
	if text := string(stored.JSON); err != nil || strings.Contains(text, "hunter2") ||
		!strings.Contains(text, "r.example") {
		t.Errorf("got %s, %v", text, err)
	}
}

func TestAnAdoptedNetworkKeepsItsBandwidthPluginAndItsInterface(t *testing.T) {
	v := valuesOf(t, "network: {plugin: canal}")
	v.Adopted, v.TunnelOnDefaultRoute, v.CanalMTU = true, true, 1400
	objects := renderWith(t, v, calico)
	var settings corev1.ConfigMap
	var plugins []struct{ Type string }
	if err := json.Unmarshal(objects[0].JSON, &settings); err != nil {
		t.Fatal(err)
	}
	err := json.Unmarshal([]byte(settings.Data["cni_network_config"]), &plugins)
	if err != nil || plugins[len(plugins)-1].Type != "bandwidth" || settings.Data["veth_mtu"] != "1400" {
		t.Errorf("got %v, %v", settings.Data, err)
	}
	for _, o := range append(objects, renderWith(t, v, flannel)...) {
		if strings.Contains(string(o.JSON), "--iface") {
			t.Errorf("%s names an interface", o)
		}
	}
}
