package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// inFolder writes files, and makes their folder the current one.
func inFolder(t *testing.T, files map[string]string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, content := range files {
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
}

const overlayBase = `x-admin: &admin {user: admin, labels: {a: "1"}}
nodes:
  - {<<: *admin, address: 192.0.2.1, role: [etcd, controlplane, worker]}
  - {<<: *admin, address: Two.example, role: [worker]}
services:
  kubelet:
    extra_args: {v: 2, max-pods: 100}
    extra_env: [A=1]
helm_charts:
  - {name: web, chart: ./web, values: {image: {tag: one, pull: always}}}
  - {name: db, chart: ./db}
`

func overlaidBy(t *testing.T, overlays ...string) (*Config, error) {
	t.Helper()
	files, reader := map[string]string{"base.yml": overlayBase}, Reader{}
	for i, text := range overlays {
		name := fmt.Sprintf("env/%d.yml", i+1)
		files[name], reader.Overlays = text, append(reader.Overlays, name)
	}
	inFolder(t, files)
	return reader.Load("base.yml")
}

func TestAnOverlayIsMerged(t *testing.T) {
	nodes := func(c *Config) any {
		var all []string
		for _, n := range c.Nodes {
			all = append(all, fmt.Sprint(n.Name, " ", n.User, " ", n.Labels))
		}
		return strings.Join(all, "; ")
	}
	kubelet := func(c *Config) any { return fmt.Sprint(c.Services.Kubelet.ExtraArgs, c.Services.Kubelet.ExtraEnv) }
	values := func(c *Config) any { return fmt.Sprint(len(c.HelmCharts), " ", c.HelmCharts[0].Values) }
	for _, test := range []struct {
		overlay string
		got     func(*Config) any
		want    string
	}{
		{"services: {kubelet: {extra_args: {v: 4}}}", kubelet, "map[max-pods:100 v:4] [A=1]"},
		{"services: {kubelet: {extra_args: {v: null}, extra_env: [B=2]}}", kubelet, "map[max-pods:100] [B=2]"},
		{"services: {kubelet: {extra_args: {gone: null}}}", kubelet, "map[max-pods:100 v:2] [A=1]"},
		{"services: ~", kubelet, "map[] []"},
		{"\ufeffservices:\r\n  kubelet:\r\n    extra_env: []\r\n", kubelet, "map[max-pods:100 v:2] []"},
		{"nodes: [{address: two.EXAMPLE, labels: {b: 2}}]", nodes, "192.0.2.1 admin map[a:1]; two.example admin map[a:1 b:2]"},
		{"nodes: [{address: 192.0.2.1, labels: null}, Two.example: null]", nodes, "192.0.2.1 admin map[]"},
		{
			"nodes: [Two.example: null, {address: 192.0.2.3, user: root, role: [worker]}]", nodes,
			"192.0.2.1 admin map[a:1]; 192.0.2.3 root map[]",
		},
		{"helm_charts: [{name: web, values: {image: {tag: two}}}]", values, `2 {"image":{"tag":"two","pull":"always"}}`},
		{"helm_charts: [db: null, {name: web, values: {image: null, probe: null}}]", values, `1 {"probe":null}`},
	} {
		c, err := overlaidBy(t, test.overlay)
		if err != nil || len(c.Warnings()) > 0 {
			t.Errorf("%s: %v", test.overlay, err)
		} else if got := test.got(c); got != test.want {
			t.Errorf("%s:\n got %s\nwant %s", test.overlay, got, test.want)
		}
	}
}

func TestAMistakeIsInItsOwnFileAndLine(t *testing.T) {
	for overlay, want := range map[string]string{
		"#\nnodes:\n- address: 192.0.2.1\n  port: ssh":                        `env/2.yml: line 4: nodes[0].port: "ssh"`,
		"nodes:\n- {address: 192.0.2.9, role: [worker]}":                      "env/2.yml: line 2: nodes[2].user: is missing",
		"nodes:\n- {address: Two.example, user: null}":                        "base.yml: line 4: nodes[1].user: is missing",
		"nodes:\n- {address: Two.example, hostname_override: 192.0.2.1}":      "nodes[0] (line 3 of base.yml)",
		"#\nservices:\n#  kubelet: {}":                                        "env/2.yml: line 2: services: has no value",
		"nodes:\n- 192.0.2.7: null":                                           "env/2.yml: line 2: nodes: no item has the address 192.0.2.7",
		"nodes: {address: 192.0.2.1}":                                         "env/2.yml: line 1: nodes: found keys with values",
		"a: b\n\tc: d":                                                        "env/2.yml: line 2: this line is indented with a tab",
		"nodes:\n- 192.0.2.1: null\n- address: 192.0.2.1":                     "env/2.yml: line 3: nodes: 192.0.2.1 is in this overlay twice",
		"helm_charts: []":                                                     "env/2.yml: line 1: helm_charts: an empty list changes nothing",
		"# nothing":                                                           "env/2.yml: the overlay has no keys",
		"- a":                                                                 "env/2.yml: the overlay has no keys",
		"helm_charts: [{name: new, chart: ./a}, {name: new, chart: ./b}]":     "another entry already has the release new",
		"services:\n  kubelet:\n    extra_args:\n      network-plugin: cni\n": "env/2.yml: line 4: services.kubelet.extra_args.network-plugin",
	} {
		_, err := overlaidBy(t, "addon_timeout: 1m", overlay)
		if text := fmt.Sprint(err); !strings.Contains(text, want) || !strings.HasPrefix(text, "base.yml with env/1.yml and env/2.yml") {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	c, err := overlaidBy(t, "\n\ningres: null")
	if err != nil || !strings.HasPrefix(fmt.Sprint(c.Warnings()), "[env/1.yml: line 3: ingres: unknown key") {
		t.Errorf("got %v, %v", c.Warnings(), err)
	}
	if _, err := (Reader{Overlays: []string{"typo.yml"}}).Load("base.yml"); !strings.Contains(fmt.Sprint(err), "typo.yml: open typo.yml") {
		t.Errorf("got %v", err)
	}
}

func TestTheStateIsNamedAfterTheFileThatSaysWhichClusterItIs(t *testing.T) {
	const tweak = "nodes: [{address: 192.0.2.1, labels: {b: c}}]"
	for want, overlays := range map[string][]string{
		"base.yml":  {tweak, "addon_timeout: 1m"},
		"env/1.yml": {"cluster_name: prod", tweak},
		"env/2.yml": {tweak, "nodes: [{address: 192.0.2.9, user: u, role: [worker]}]"},
	} {
		if c, err := overlaidBy(t, overlays...); err != nil || c.Path() != want {
			t.Errorf("%q: want %s, got %s, %v", overlays, want, c.Path(), err)
		}
	}
}

func TestAPathIsFoundBesideAnOverlay(t *testing.T) {
	c, err := overlaidBy(t, "addon_timeout: 1m")
	if path, locateErr := c.Locate("1.yml"); path != filepath.Join("env", "1.yml") {
		t.Errorf("got %s, %v", path, errors.Join(err, locateErr))
	}
}
