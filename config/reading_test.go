package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

const clean = `cluster_name: "123"
ssh_agent_auth: true
nodes:
  - {address: 192.0.2.1, user: admin, port: "22", role: [etcd, controlplane], labels: {a: "true"}}
  - {address: 192.0.2.2, user: admin, port: "22", role: [worker]}
services:
  kubelet:
    extra_args: {max-pods: "250"}
  kube-api:
    always_pull_images: true
`

func asJSON(t *testing.T, c *Config) string {
	t.Helper()
	encoded, err := json.MarshalIndent(c.Shown(), "", " ")
	if err != nil {
		t.Fatal(err)
	}
	return string(encoded)
}

func utf16(order unicode.Endianness, mark unicode.BOMPolicy) string {
	text, _ := unicode.UTF16(order, mark).NewEncoder().String(strings.ReplaceAll(clean, "\n", "\r\n"))
	return text
}

func TestEveryWayOfWritingReadsTheSame(t *testing.T) {
	want := asJSON(t, mustParse(t, clean))
	for name, text := range map[string]string{
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"byte-order mark": "\ufeff" + clean,
		"UTF-16":          utf16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16, big":     utf16(unicode.BigEndian, unicode.UseBOM),

		"no quotes":      strings.ReplaceAll(clean, `"`, ""),
		"yes and on":     strings.Replace(strings.Replace(clean, "auth: true", "auth: Yes", 1), "images: true", "images: on", 1),
		"document marks": "---\n" + clean + "---\n",
		"empty values":   clean + "prefix_path: ''\ndns: null\nnetwork: {plugin: '', options: {}}\nbastion_host: {address: ''}\nprivate_registries: []\n",
		"anchors": "login: &login {user: admin, port: 22, role: [worker]}\n" + strings.NewReplacer(
			`user: admin, port: "22", role: [worker]`, "<<: [*login]", `user: admin, port: "22"`, "<<: *login").Replace(clean),
	} {
		c := mustParse(t, text)
		if diff := cmp.Diff(want, asJSON(t, c)); diff != "" || len(c.Warnings()) > 0 {
			t.Errorf("%s: %v\n%s", name, c.Warnings(), diff)
		}
	}
}

func TestEditorsSlipsAreNamed(t *testing.T) {
	for text, says := range map[string]string{
		"cluster_name: a\nnodes:\n\t- address: a\n":                  "line 3: this line is indented with a tab",
		oneNode + "cluster_name: “prod”\n":                           "line 3: typographic quotes",
		oneNode + "authentication:\n\u00a0\u00a0sans: [a]\n":         "line 4: this line has a non-breaking space",
		"cluster_name:\u00a0prod\n" + oneNode:                        "line 1: this line has a non-breaking space",
		oneNode + "# caf\xe9\n":                                      "line 3: this line is not UTF-8",
		"nodes:\n  - address: a\n    labels: {a: “b: c”, d: e: f}\n": "line 3: typographic quotes",
	} {
		if got := fmt.Sprint(errorsOf(t, text)); !strings.Contains(got, says) {
			t.Errorf("want %q in %s", says, got)
		}
	}
}

func TestHugeInputIsRefusedAtOnce(t *testing.T) {
	laughs := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 40; i++ {
		laughs += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	for text, says := range map[string]string{
		strings.Repeat("#", maxBytes+1):                             "over 8 MiB",
		"nodes:\n" + strings.Repeat("- {address: a}\n", maxNodes+1): "over 5000",
		laughs:                      "aliases",
		"bastion_host: &a {<<: *a}": "aliases",
		"nodes: &a [*a]":            "aliases",
		strings.Repeat("[", 500) + strings.Repeat("]", 500): "too deep",
	} {
		began := time.Now()
		if got := fmt.Sprint(errorsOf(t, text)); !strings.Contains(got, says) || time.Since(began) > 5*time.Second {
			t.Errorf("want %q, got %s after %s", says, got, time.Since(began))
		}
	}
}

func TestKeysWithoutEffectAreReported(t *testing.T) {
	for _, c := range []struct{ text, path, says string }{
		{"kubernetes_versio: 1.32", "kubernetes_versio", "did you mean kubernetes_version?"},
		{"services: {kube-proxy: {extra_args: {v: 1}}}", "services.kube-proxy", "did you mean kubeproxy?"},
		{"services: {kube-api: {secret_encryption_config: {}}}", "services.kube-api.secret_encryption_config", "did you mean secrets_encryption_config?"},
		{"pools: {gpu: {services: {kubelet: {}}}}", "pools.gpu.services", "misplaced key, so it has no effect: did you mean pools.gpu.kubelet?"},
		{"kube-api: {always_pull_images: true}", "kube-api", "misplaced key, so it has no effect: did you mean services.kube-api?"},
		{"services: {sans: [a]}", "services.sans", "authentication.sans"},
		{"services: {etcd: {backup_config: {s3_backup_config: {}}}}", "services.etcd.backup_config.s3_backup_config", "did you mean s3backupconfig?"},
		{"bastion_host: {address: b, user: u, bastion_host: {address: c, user: u, prt: 1}}", "bastion_host.bastion_host.prt", "did you mean port?"},
		{"cluster_name: a\ncluster_name: b", "cluster_name", "repeats the key of line 3"},
		{"services: {kube-api: {pod_security_policy: false}}", "services.kube-api.pod_security_policy", "obsolete"},
		{"enable_cri_dockerd: true", "enable_cri_dockerd", "obsolete"},
		{"ingress: {options: {use-geoip: true}}", "ingress.options.use-geoip", "no counterpart"},
		{"system_images: {kubernetes: rancher/hyperkube:v1, etcd: rancher/etcd:v3}\nkubernetes_version: 1.30", "system_images", "kubernetes, etcd"},
		{"services: {kubelet: {extra_binds: [/lib/modules]}}", "services.kubelet.extra_binds[0]", "/lib/modules:/lib/modules"},
		{"---\ncluster_name: b", "", "second document"},
	} {
		line := 3
		if c.path == "cluster_name" {
			line = 4
		}
		wantOne(t, mustParse(t, oneNode+c.text).Warnings(), line, c.path, c.says)
		_, err := Reader{Strict: true}.Parse("f", []byte(oneNode+c.text))
		if invalid, ok := errors.AsType[*InvalidError](err); !ok || invalid.Problems[0].Path != c.path {
			t.Errorf("%s is no error when strict: %v", c.path, err)
		}
	}
}

// RKE's parser let both halves of a repeated block take effect.
func TestARepeatedBlockAddsUp(t *testing.T) {
	c := mustParse(t, oneNode+"services: {kube-api: {always_pull_images: true}}\nservices: {kubelet: {fail_swap_on: true}}")
	if !c.Services.KubeAPI.AlwaysPullImages || !c.Services.Kubelet.FailSwapOn {
		t.Errorf("got %+v", c.Services)
	}
}

func TestAProviderKeepsOnlyItsOwnLoginsOffTheHosts(t *testing.T) {
	c := &Config{}
	c.Services.Kubelet.CredentialProviders = []CredentialProvider{{MatchImages: []string{"*.example.com", "r.example/a"}}}
	for url, want := range map[string]bool{"a.example.com/x": true, "a.b.example.com": false, "r.example/a": true, "r.example/b": false, "r.example": false} {
		if c.Provided(Registry{URL: url}) != want {
			t.Errorf("%s: want %t", url, want)
		}
	}
}

func TestWhatCannotBeDroppedIsRefused(t *testing.T) {
	for _, c := range []struct{ text, path, says string }{
		{"network: {plugin: weave}", "network.plugin", "Weave"},
		{"ingress: {provider: traefik, options: {whitelist-source-range: 10.0.0.0/8}}", "ingress.options.whitelist-source-range", "guards access"},
		{"dns: {upstreamnameservers: ['192.0.2.1 }']}", "dns.upstreamnameservers[0]", "IP or IP:PORT"},
		{"network: {aci_network_provider: {system_id: a}}", "network.aci_network_provider", "ACI"},
		{"services: {kubelet: {win_extra_args: {v: 1}}}", "services.kubelet.win_extra_args", "Windows"},
		{"services: {kube-api: {pod_security_policy: yes}}", "services.kube-api.pod_security_policy", "pod_security_configuration"},
		{"cloud_provider: {name: aws}", "cloud_provider.name", "external"},
		{"rotate_encryption_key: true", "rotate_encryption_key", "encrypt rotate-key"},
		{"restore: {restore: true}", "restore", "not supported"},
		{"authentication: {strategy: x509|webhook, webhook: {config_file: /a/path}}", "authentication.webhook.config_file", "not a path"},
		{"services: {kube-api: {extra_args: {insecure-port: 0}}}", "services.kube-api.extra_args.insecure-port", "removed"},
		{"kubernetes_version: 1.35\nservices: {kubelet: {extra_args: {pod-infra-container-image: a}}}",
			"services.kubelet.extra_args.pod-infra-container-image", "1.35"},
	} {
		wantOne(t, errorsOf(t, oneNode+c.text), 3+strings.Count(c.text, "\n"), c.path, c.says)
	}
}

func TestARemovedFlagDependsOnTheRunningVersion(t *testing.T) {
	c := mustParse(t, oneNode+"services: {kube-api: {extra_args: {cloud-provider: external}}}")
	if c.CheckFlags(Version{32, 1}) != nil || c.CheckFlags(Version{33, 1}) == nil {
		t.Error("the flag left in 1.33")
	}
}

// `rke config` spells out every key that it knows, with an empty value.
func TestEveryKeyLeftEmptyLoadsCleanly(t *testing.T) {
	var spell func(keys []Key, indent string) string
	spell = func(keys []Key, indent string) (text string) {
		for _, key := range keys {
			switch {
			case strings.Contains("nodes auth options pod_security_policy wave_node", key.Name) || strings.HasSuffix(key.Name, "_image"):
			case key.Name == "replicas" || key.Name == "max_age" || key.Name == "max_backup":
				text += indent + key.Name + ": null\n" // 0 is a value there: see TestAnExplicitZero
			case key.Type == "block":
				text += indent + key.Name + ":\n" + spell(key.Keys, indent+"  ")
			default:
				text += indent + key.Name + ": " + map[string]string{"string": `""`, "integer": "0", "list": "[]", "map": "{}", "": "false"}[key.Type] + "\n"
			}
		}
		return text
	}
	c, err := Reader{Strict: true}.Parse("f", []byte(oneNode+spell(Keys(), "")))
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(asJSON(t, mustParse(t, oneNode)), asJSON(t, c)); diff != "" {
		t.Error(diff)
	}
}

func TestShownHidesSecrets(t *testing.T) {
	c := mustParse(t, oneNode+`bastion_host: {address: b, user: u, ssh_key: hunter2}
cloud_provider: {name: external, customCloudProvider: hunter2}
services:
  containerd: {extra_env: ["HTTPS_PROXY=http://me:hunter2@proxy"], config_patch: 'password = "hunter2"'}
  kube-api:
    extra_env: [AWS_SECRET_ACCESS_KEY=hunter2, ZONE=north]
    extra_args: {some-token: hunter2}
    secrets_encryption_config: {custom_config: {resources: [{providers: [{aescbc: {keys: [{secret: hunter2}]}}]}]}}`)
	if shown := asJSON(t, c); strings.Contains(shown, "hunter2") || !strings.Contains(shown, "ZONE=north") {
		t.Error(shown)
	}
	if c.Services.KubeAPI.ExtraArgs["some-token"] != "hunter2" || c.Services.KubeAPI.ExtraEnv[0] != "AWS_SECRET_ACCESS_KEY=hunter2" {
		t.Error("showing changed the configuration")
	}
}

func TestAUserMayComeFromSSHConfig(t *testing.T) {
	text := []byte("nodes: [{address: a, role: [etcd, controlplane]}, {address: b, role: [worker]}]")
	_, err := Reader{SSHUser: func(address string) string { return map[string]string{"a": "me"}[address] }}.Parse("f", text)
	invalid, _ := errors.AsType[*InvalidError](err)
	wantOne(t, invalid.Problems, 1, "nodes[1].user", "is missing")
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		clean, "a: &a {b: *a}", "<<: [1]", "nodes: [{taints: [{}], bastion_host: {bastion_host: {user: a}}}]", "\xff\xfea\x00",
		oneNode + "services: {kubelet: {config: {a: [1.5, .inf, ~]}}, etcd: {extra_binds: [/a], extra_args: {data-dir: /a}, backup_config: {a: b}}}",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := Parse("f", data)
		if invalid, ok := errors.AsType[*InvalidError](err); err != nil && (!ok || len(invalid.Problems) == 0) || err == nil && c == nil {
			t.Fatalf("got %v, %v", c, err)
		}
		if c != nil {
			asJSON(t, c)
		}
	})
}
