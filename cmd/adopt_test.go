package cmd

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/slipway-k8s/slipway/pki"
)

// Nothing listens on that port.
const oldFile = `nodes: [{address: 127.0.0.1, port: 1, user: u, role: [etcd, controlplane, worker]}]
services: {kube-api: {pod_security_policy: true}}
`

func rkeState(t *testing.T, version string) string {
	keys, err := pki.New(pki.Policy{}, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf(`{"currentState": {"certificatesBundle": {"kube-ca": {"certificatePEM": %q}}, "rkeConfig": {
		"kubernetesVersion": %q, "services": {"kubeApi": {"podSecurityPolicy": true}}}}}`,
		keys.Authorities[pki.KubernetesCA].Issuer.Certificate, version)
}

func terraformState(t *testing.T, state string, keys ...string) string {
	var instances []map[string]any
	for _, key := range keys {
		instances = append(instances, map[string]any{
			"index_key": key, "attributes": map[string]any{"rke_cluster_yaml": oldFile, "rke_state": state, "dind": false},
		})
	}
	encoded, err := json.Marshal(map[string]any{"version": 4, "resources": []map[string]any{
		{"mode": "managed", "type": "local_file", "name": "a", "instances": []map[string]any{{"attributes": map[string]any{"rke_state": 1}}}},
		{"module": "module.k8s", "mode": "managed", "type": "rke_cluster", "name": "main", "instances": instances},
	}})
	if err != nil {
		t.Fatal(err)
	}
	return string(encoded)
}

func emptyFolder(t *testing.T) *site {
	t.Parallel()
	return &site{t: t, dir: t.TempDir()}
}

func TestAnOldClusterGetsItsUpgradesAndAllItsBlockersThoughAHostIsDown(t *testing.T) {
	s := emptyFolder(t)
	s.exits(1, "adopt --check", "there is no cluster.yml", "--from-host", "--tfstate")
	s.write("cluster.yml", oldFile+"kubernetes_version: v1.28.9-rancher1-1\n")
	s.exits(1, "adopt --check", "runs Kubernetes v1.28.9", "1. rke v1.6.3, kubernetes_version: v1.29.9-rancher1-1")
	s.write("cluster.yml", oldFile)
	s.write("cluster.rkestate", rkeState(t, "v1.23.6-rancher1-1"))
	for _, command := range []string{"adopt --check", "adopt"} {
		s.exits(1, command, "runs Kubernetes v1.23.6", "line 2: services.kube-api.pod_security_policy", "127.0.0.1: connect",
			"2. rke v1.4.22, kubernetes_version: v1.25.16-rancher2-3\n     before: PodSecurityPolicy is removed",
			"7. rke v1.6.3, kubernetes_version: v1.30.5-rancher1-1", "nothing was changed")
	}
	s.exits(1, "adopt --check -o json", `"kubernetesVersion": "v1.24.17-rancher1-1"`)
	s.exits(1, "adopt --finish", "cluster.yml is not valid")
}

func TestTerraformsStateGivesTheFilesAndWritesOverNone(t *testing.T) {
	s, state := emptyFolder(t), rkeState(t, "v1.29.9-rancher1-1")
	asPowerShell, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(terraformState(t, state, "eu"))
	if err != nil {
		t.Fatal(err)
	}
	s.write("one", asPowerShell)
	s.write("two", terraformState(t, state, "eu", "us"))
	s.write("none", terraformState(t, state))
	s.write("unapplied", terraformState(t, "", "eu"))
	s.write("main.tf", `resource "rke_cluster" "main" {}`)
	for args, says := range map[string]string{
		"missing": "terraform state pull", "main.tf": "is not Terraform's state", "-": "is not Terraform's state",
		"none": "no rke_cluster", "two": `module.k8s.rke_cluster.main["us"]`, "one --resource x": "choose one",
		"unapplied": "--from-host", "one --finish": "has not begun",
	} {
		s.exits(1, "adopt --check --tfstate "+args, says)
		s.same("cluster.yml after "+args, "", s.read("cluster.yml"))
	}
	for _, args := range []string{"one", `two --resource module.k8s.rke_cluster.main["eu"]`} {
		s.exits(1, "adopt --check --tfstate "+args, `terraform state rm 'module.k8s.rke_cluster.main["eu"]'`, "wipes the hosts")
		s.same("the files", oldFile+state, s.read("cluster.yml")+s.read("cluster.rkestate"))
	}
	if info, err := os.Stat(filepath.Join(s.dir, "cluster.yml")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("got %v, %v", info, err)
	}
	s.write("cluster.yml", "mine")
	s.exits(1, "adopt --check --tfstate one", "cluster.yml exists")
	s.same("cluster.yml", "mine", s.read("cluster.yml"))
}

func TestOnlyAnAddOnIsAdoptedWithEdgeNodes(t *testing.T) {
	s := emptyFolder(t)
	s.write("cluster.yml", `nodes:
- {address: 127.0.0.1, port: 1, user: u, role: [etcd, controlplane, worker], internal_address: 192.0.2.1}
- {address: 127.0.0.2, port: 1, user: u, role: [worker], edge: true}
`)
	s.exits(1, "adopt", "which RKE does not support")
	s.exits(1, "adopt --finish --addon dns", "which RKE does not support")
	s.exits(1, "adopt --addon dns", "connect to Docker")
}
