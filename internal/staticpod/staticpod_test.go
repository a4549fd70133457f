package staticpod

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/slipway-k8s/slipway/config"
)

// load writes a cluster.yml with an edge node in a pool. Each manifest is a file: the pool's, and then the node's.
func load(t *testing.T, edge bool, manifests ...string) *config.Config {
	t.Helper()
	dir, lists := t.TempDir(), []string{"", ""}
	for i, text := range manifests {
		lists[i] = filepath.Join(dir, fmt.Sprint(i, ".yml"))
		if err := os.WriteFile(lists[i], []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	c, err := config.Parse(filepath.Join(dir, "cluster.yml"), fmt.Appendf(nil, `
pools: {shops: {edge: %v, role: [worker], static_pods: [%s]}}
nodes:
- {address: 192.0.2.1, user: u, role: [etcd, controlplane]}
- {address: 192.0.2.2, user: u, hostname_override: shop, pool: shops, static_pods: [%s]}`, edge, lists[0], lists[1]))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func build(t *testing.T, manifests ...string) (Set, corev1.Pod) {
	t.Helper()
	sets, err := Build(load(t, true, manifests...), "salt")
	if err != nil {
		t.Fatal(err)
	}
	var pod corev1.Pod
	if err := json.Unmarshal([]byte(sets["shop"].Pods[0].Manifest.Content), &pod); err != nil {
		t.Fatal(err)
	}
	return sets["shop"], pod
}

func podWith(container, spec string) string {
	return "---\n{apiVersion: v1, kind: Pod, metadata: {name: a, labels: {app: a}}, " +
		"spec: {containers: [{name: c, image: i, " + container + "}], " + spec + "}}\n"
}

func secret(data string) string {
	return "---\n{apiVersion: v1, kind: Secret, metadata: {name: s}, " + data + "}\n"
}

func service(name, spec string) string {
	return "---\n{apiVersion: v1, kind: Service, metadata: {name: " + name + "}, spec: {selector: {app: a}, " + spec + "}}\n"
}

const mountsSecret = "volumes: [{name: v, secret: {secretName: s}}]"

func TestASecretBecomesFilesAndStaysOutOfTheManifest(t *testing.T) {
	const spec = "securityContext: {fsGroup: 7}, volumes: [{name: v, secret: {secretName: s, defaultMode: 0400}}]"
	pod := podWith("volumeMounts: [{name: v, mountPath: /v}]", spec)
	set, written := build(t, pod+secret("data: {a: cG9vbA==}"), secret("data: {a: /w==, b: eA==}, stringData: {b: sesame}"))
	folder := written.Spec.Volumes[0].HostPath.Path
	var got []string
	for _, f := range set.Pods[0].Data {
		got = append(got, fmt.Sprintf("%s %q %o %d", strings.TrimPrefix(f.Path, folder), f.Content, f.Mode, f.GID))
	}
	if want := `[/a "\xff" 440 7 /b "sesame" 440 7]`; fmt.Sprint(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
	c := written.Spec.Containers[0]
	if strings.Contains(set.Pods[0].Manifest.Content, "sesame") || !c.VolumeMounts[0].ReadOnly || c.ImagePullPolicy != corev1.PullIfNotPresent {
		t.Error(set.Pods[0].Manifest.Content)
	}
	if other, _ := build(t, pod+secret("stringData: {b: other}")); other.Pods[0].Hash == set.Pods[0].Hash {
		t.Error("the pod would not restart for another Secret")
	}
}

func TestAManifestAsWindowsSavesItGivesTheSamePod(t *testing.T) {
	text := podWith("", mountsSecret) + secret("stringData: {a: b}")
	clean, _ := build(t, text)
	if saved, _ := build(t, "\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")); saved.Pods[0].Hash != clean.Pods[0].Hash {
		t.Error(saved)
	}
}

func TestAServiceIsAHostPortAtAnAddressThatStays(t *testing.T) {
	pod, web := podWith("ports: [{name: http, containerPort: 8080}]", ""), service("web", "ports: [{port: 80, targetPort: http}]")
	set, written := build(t, pod+web)
	added := written.Spec.Containers[0].Ports[1]
	if set.Names != added.HostIP+" web.default.svc.cluster.local\n" || added.HostPort != 80 || added.ContainerPort != 8080 {
		t.Error(set.Names, added)
	}
	if more, _ := build(t, pod+service("another", "ports: [{port: 1}]")+web); !strings.Contains(more.Names, set.Names) {
		t.Error(more.Names)
	}
	if targetOf(&written, corev1.ServicePort{Port: 53, TargetPort: intstr.FromInt32(0)}) != 53 {
		t.Error("the default of targetPort is not the port")
	}
}

func TestEveryServiceHasAnAddressOfItsOwnUpToTheLimit(t *testing.T) {
	text := podWith("", "")
	for i := range maxServices {
		text += service(fmt.Sprint("s", i), "ports: [{port: 80}]")
	}
	_, written := build(t, text)
	addresses := map[string]bool{}
	for _, port := range written.Spec.Containers[0].Ports {
		addresses[port.HostIP] = true
	}
	err := Check(load(t, true, text+service("x", "ports: [{port: 80}]")))
	if len(addresses) != maxServices || err == nil || !strings.Contains(err.Error(), "only 254 Services") {
		t.Error(len(addresses), err)
	}
}

func TestWhatCouldNotStartWithNoLinkIsRefused(t *testing.T) {
	plain, port := podWith("", ""), "ports: [{port: 80}]"
	for want, text := range map[string]string{
		"write a workload's template as a Pod": "{apiVersion: apps/v1, kind: Deployment, metadata: {name: a}}",
		`unknown field "spec.volume"`:          podWith("", "volume: []"),
		"22 is taken by SSH":                   podWith("ports: [{containerPort: 2222, hostPort: 22}]", ""),
		"taken by the tunnel":                  podWith("ports: [{containerPort: 8132}]", "hostNetwork: true"),
		"taken by the Pod default/a":           podWith("ports: [{containerPort: 1, hostPort: 80}, {containerPort: 2, hostPort: 80}]", ""),
		"is no image":                          strings.Replace(plain, "image: i", "image: Bad Image", 1),
		"it needs a name":                      strings.Replace(plain, "name: c", "name: My_App", 1),
		"name of a volume":                     podWith("", "volumes: [{name: V, emptyDir: {}}]"),
		"it is there twice":                    plain + plain,
		"has no object":                        "# nothing\n",
		"the name or the namespace":            strings.Replace(plain, "name: a,", "name: ../a,", 1),
		"no service account":                   podWith("", "serviceAccountName: a"),
		"private_registries":                   podWith("", "imagePullSecrets: [{name: a}]"),
		"remove nodeName":                      podWith("", "nodeName: other"),
		"imagePullPolicy Always":               podWith("imagePullPolicy: Always", ""),
		"mount the object as a volume":         podWith("env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: a}}}]", ""),
		`it mounts the volume "x"`:             podWith("volumeMounts: [{name: x, mountPath: /x}]", ""),
		"use hostPath":                         podWith("", "volumes: [{name: v, persistentVolumeClaim: {claimName: a}}]"),
		"on shop, static_pods has no Secret s": podWith("", mountsSecret),
		"has it as a volume":                   plain + secret("stringData: {a: b}"),
		"no path inside the volume":            podWith("", mountsSecret) + secret("stringData: {../a: b}"),
		`has no key "x"`:                       podWith("", "volumes: [{name: v, secret: {secretName: s, items: [{key: x, path: x}]}}]") + secret("data: {}"),
		"write the mode in octal":              podWith("", "volumes: [{name: v, secret: {secretName: s, defaultMode: 644}}]") + secret("stringData: {a: b}"),
		"it selects 0":                         service("s", port),
		"can have no type":                     plain + service("s", "type: NodePort, "+port),
		"leads to no port":                     plain + service("s", "ports: [{port: 80, targetPort: http}]"),
		"must equal the port":                  podWith("", "hostNetwork: true") + service("s", "ports: [{port: 80, targetPort: 81}]"),
		"is empty":                             "",
	} {
		err := Check(load(t, true, text))
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "pools.shops.static_pods[0]") {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	if err := Check(load(t, false, plain+service("s", port))); err == nil || !strings.Contains(err.Error(), "no edge node") {
		t.Error(err)
	}
}

func TestTheManualsExamplesAreAccepted(t *testing.T) {
	read := func(name string) string {
		text, err := os.ReadFile("../../docs/edge/" + name)
		if err != nil {
			t.Fatal(err)
		}
		return "\n---\n" + string(text)
	}
	if set, _ := build(t, read("broker.yml"), read("shop-7.yml")+read("sensor.yml")); len(set.Pods) != 2 {
		t.Error(set.Pods)
	}
}

func TestOnlyANodesObjectReplacesThePools(t *testing.T) {
	const pod = "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: c, image: i}]}}"
	c, err := config.Parse("cluster.yml", []byte("nodes: [{address: a, user: u, role: [etcd, controlplane], static_pods: ["+pod+", "+pod+"]}]"))
	if err == nil {
		err = Check(c)
	}
	if err == nil || !strings.Contains(err.Error(), "default/a is in nodes[0].static_pods[0] too") {
		t.Error(err)
	}
	build(t, pod, pod)
}
