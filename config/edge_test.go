package config

import (
	"strings"
	"testing"
)

const controlPlaneAndPool = `
pools: {shops: {edge: true, role: [worker], user: u}}
nodes:
- {address: 192.0.2.1, user: u, role: [etcd, controlplane]}
`

func TestOnlyEdgeNodesMayShareAnAddressAndNeverAName(t *testing.T) {
	const first = "- {address: 192.168.1.20, hostname_override: a, pool: shops}\n"
	for second, want := range map[string]string{
		"- {address: 192.168.1.20, hostname_override: b, pool: shops}":             "",
		"- {address: 192.168.1.21, hostname_override: a, pool: shops}":             "a is also used",
		"- {address: 192.168.1.20, hostname_override: b, user: u, role: [worker]}": "192.168.1.20 is also used",
	} {
		c, err := Parse("cluster.yml", []byte(controlPlaneAndPool+first+second))
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", second, err)
		}
		if err == nil && (c.CheckUnambiguous("192.168.1.20") == nil || c.CheckUnambiguous("b") != nil) {
			t.Error("a shared address names one node, or a name does not")
		}
	}
}

func TestAStaticPodIsAPathATextOrAnObjectAndItsSecretsAreNotShared(t *testing.T) {
	const node = `- address: 192.0.2.2
  pool: shops
  static_pods:
  - {kind: Secret, stringData: {pin: sesame}}
  - |
    kind: Pod
  - missing.yml
`
	c, err := Parse("cluster.yml", []byte(controlPlaneAndPool+node))
	if err != nil {
		t.Fatal(err)
	}
	sources := c.StaticPodsOn(c.Nodes[1])
	if string(sources[0].Text) != `{"kind":"Secret","stringData":{"pin":"sesame"}}` || string(sources[1].Text) != "kind: Pod\n" {
		t.Error(string(sources[0].Text), string(sources[1].Text))
	}
	if err := c.CheckReferences(ForStaticPods); err == nil || !strings.Contains(err.Error(), "nodes[1].static_pods[2]") {
		t.Error(err)
	}
	if shared, err := c.Shareable(); err != nil || strings.Contains(shared, "sesame") || !strings.Contains(shared, "missing.yml") {
		t.Error(shared, err)
	}
	_, err = Parse("cluster.yml", []byte(controlPlaneAndPool+node+"  kubelet: {config: {staticPodPath: /mine}}"))
	if err == nil || !strings.Contains(err.Error(), "another folder of static pods") {
		t.Error(err)
	}
}
