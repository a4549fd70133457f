//go:build lab

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// rkeCanal has the names that RKE gives Canal's objects. Its pods fit no node: the lab's Flannel carries the traffic.
const rkeCanal = `---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: canal, namespace: kube-system}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: canal-config, namespace: kube-system}, data: {stale: "yes"}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: calico}, rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: canal-calico},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: calico}, subjects: [{kind: ServiceAccount, name: canal, namespace: kube-system}]}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: ippools.crd.projectcalico.org}
spec:
  group: crd.projectcalico.org
  scope: Cluster
  names: {kind: IPPool, plural: ippools}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: canal, namespace: kube-system}
spec:
  selector: {matchLabels: {k8s-app: canal}}
  template:
    metadata: {labels: {k8s-app: canal}}
    spec:
      nodeSelector: {stale: "yes"}
      initContainers: [{name: flexvol-driver, image: rancher/stale}]
      containers: [{name: calico-node, image: rancher/stale, env: [{name: STALE, value: stale}]}]
`

// This needs no images of Calico, and so follows the handover only as far as the API.
func TestRKEOfOtherKinds(t *testing.T) {
	long(t)
	t.Setenv("LAB_KUBERNETES", "1.31")
	lab(t, "build")
	c, s := newRKECluster(t, "ecw"), steps{t}
	rkeState := c.read(t, "cluster.rkestate")
	stateSays := func(t *testing.T, was, now string) {
		contains(t, rkeState, was)
		c.write(t, "cluster.rkestate", strings.ReplaceAll(rkeState, was, now))
	}
	s.do("the check names what cannot be adopted", func(t *testing.T) {
		c.kubectl("-n", "kube-system", "delete", "secret", "full-cluster-state").ok(t)
		defer c.merge(t, "kubernetes_version: null")()
		stateSays(t, "v1.30.3-rancher1-1", "v1.28.15-rancher1-1")
		old := c.slipway("adopt", "--check")
		old.fails(t, "nothing was changed")
		contains(t, old.stdout, "Slipway adopts 1.30 and later", "upgrade it with RKE")
		for now, says := range map[string]string{
			`"network": {"plugin": "weave"}, "was": {`:           "its pod network is weave",
			`"network": {"plugin": "aci"}, "was": {`:             "its pod network is aci",
			`"cloudProvider": {"name": "vsphere"}, "network": {`: "the in-tree cloud provider vsphere",
		} {
			stateSays(t, `"network": {`, now)
			r := c.slipway("adopt", "--check")
			r.fails(t, "nothing was changed")
			contains(t, r.stdout, says)
		}
	})
	s.do("Canal is kept, and then handed over", func(t *testing.T) {
		manifest := must(filepath.Abs("../../../shared/upstream/calico-v3.32.1/canal.yaml"))
		if _, err := os.Stat(manifest); err != nil {
			t.Skip("there is no copy of Calico's manifest at", manifest)
		}
		stateSays(t, `"plugin": "flannel"`, `"plugin": "canal"`)
		c.apply(t, rkeCanal)
		c.apply(t, "---\n{apiVersion: crd.projectcalico.org/v1, kind: IPPool, metadata: {name: precious}, spec: {cidr: 10.42.0.0/16}}")
		c.apply(t, fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: rke-network-plugin, namespace: kube-system}, data: {rke-network-plugin: %q}}", rkeCanal))
		live := func() string {
			return c.kubectl("-n", "kube-system", "get", "daemonset/canal", "configmap/canal-config", "clusterrolebinding/canal-calico", "-o", "jsonpath={.items[*]['spec', 'data', 'roleRef']}").ok(t)
		}
		before := live()
		c.adopt(t)
		c.adopt(t, "--finish", "--yes")
		same(t, "Canal", before, live())

		c.merge(t, fmt.Sprintf("{network: {manifest: %q}, system_images: {calico_node: %s, calico_cni: %[2]s, calico_controllers: %[2]s}}", manifest, busybox))
		c.slipway("adopt", "--addon", "network").fails(t, "needs Kubernetes 1.31")
		c.merge(t, "{kubernetes_version: v1.31.4, upgrade_strategy: {drain: false}}")
		contains(t, c.up(t).stderr, "leaves RKE's canal behind")
		same(t, "Canal", before, live())
		// This is the lab's only cluster whose next minor removes an API.
		c.kubectl("get", "--raw", "/apis/flowcontrol.apiserver.k8s.io/v1beta3/flowschemas").ok(t)
		undo := c.merge(t, "kubernetes_version: v1.32.3")
		contains(t, c.slipway("plan").ok(t), "A client still calls flowcontrol.apiserver.k8s.io/v1beta3/flowschemas, which Kubernetes 1.32 removes")
		undo()
		c.killAt(t, "await Ready nodes", 0, "adopt --yes --addon network")
		contains(t, live(), busybox, `"name":"calico-node"}`, `\"Network\":\"10.42.0.0/16\"`)
		lacks(t, live(), "stale", "flexvol-driver")
		c.kubectl("get", "ippools.crd.projectcalico.org", "precious").ok(t)
		rest := c.slipway("plan").ok(t)
		contains(t, rest, "ClusterRole calico,")
		lacks(t, rest, "it differs", "it is missing", "CustomResourceDefinition", "DaemonSet kube-system/canal,")
	})
}
