package rke

import (
	"encoding/json"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/state"
)

func fileOf(t *testing.T, s *State) (string, *config.Config) {
	t.Helper()
	text, err := s.ClusterFile()
	if err != nil {
		t.Fatal(err)
	}
	c, err := config.Parse("cluster.yml", []byte(text))
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return text, c
}

func TestTheStatesKeysAreRespelledAndTheUsersAreNot(t *testing.T) {
	s := &State{wholeConfig: []byte(`{
	"kubernetesVersion": "v1.30.5-rancher1-1", "rotateCertificates": {"caCertificates": true}, "aNewKey": 1,
	"nodes": [{"address": "192.0.2.1", "port": "22", "user": "u", "hostnameOverride": "007", "sshKey": "a\nb\n",
		"role": ["etcd", "controlplane", "worker"], "labels": {"clusterName": "true", "image": "1.30"}}],
	"services": {
		"kubeApi": {"image": "x", "extraArgs": {"v": "2"},
			"auditLog": {"enabled": true, "configuration": {"maxAge": 3, "policy": {"kind": "Policy", "apiVersion": "audit.k8s.io/v1", "rules": [{"level": "None"}]}}}},
		"etcd": {"snapshot": false, "backupConfig": {"s3BackupConfig": {"bucketName": "backups", "secretKey": "#s: \u003c", "accessKey": "a"}}}},
	"systemImages": {"etcd": "mirror.example/etcd:v3.5.12", "coredns": "r.example/rancher/coredns:1", "weaveNode": "weaveworks/weave-kube"},
	"upgradeStrategy": {"nodeDrainInput": {"ignoreDaemonSets": false}}}`)}
	if err := json.Unmarshal(s.wholeConfig, &s.Config); err != nil {
		t.Fatal(err)
	}
	text, c := fileOf(t, s)
	n, s3 := c.Nodes[0], c.Services.Etcd.Backup.S3
	if n.Name != "007" || n.SSHKey != "a\nb\n" || n.Labels["clusterName"] != "true" || n.Labels["image"] != "1.30" ||
		s3.SecretKey != "#s: <" || *c.UpgradeStrategy.DrainInput.IgnoreDaemonSets || c.SystemImages.Etcd == "" {
		t.Errorf("got\n%s", text)
	}
	for _, w := range c.Warnings() {
		if w.Path != "aNewKey" && !strings.Contains(w.Path, "etcd") {
			t.Errorf("%s\n%s", w, text)
		}
	}
	if !strings.Contains(text, "aNewKey") || !strings.Contains(text, "apiVersion") || strings.Contains(text, "weave") {
		t.Errorf("got\n%s", text)
	}
}

func TestTheRealRKEsStateGivesTheClusterOfItsFile(t *testing.T) {
	const samples = "../../../shared/rke/cluster/"
	data, err := os.ReadFile(samples + "cluster.rkestate")
	if err != nil {
		t.Skip(err)
	}
	states, err := Parse(data)
	original, loadErr := config.Load(samples + "cluster.yml")
	if err != nil || loadErr != nil {
		t.Fatal(err, loadErr)
	}
	text, written := fileOf(t, states[0])
	for i := range written.Nodes {
		written.Nodes[i].Port = "" // RKE has filled in 22
		original.Nodes[i].SSHKeyPath = written.Nodes[i].SSHKeyPath
	}
	if !reflect.DeepEqual(written.Nodes, original.Nodes) || state.NetworkOf(written) != state.NetworkOf(original) ||
		written.Addons != original.Addons || written.ClusterName != original.ClusterName {
		t.Errorf("got\n%s", text)
	}
	if len(written.Warnings()) > len(original.Warnings()) {
		t.Errorf("%v\n%s", written.Warnings(), text)
	}
}
