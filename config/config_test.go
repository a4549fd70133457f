package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const oneNode = "nodes:\n  - {address: 192.0.2.1, user: admin, role: [etcd, controlplane, worker]}\n"

func mustParse(t *testing.T, text string) *Config {
	t.Helper()
	c, err := Parse("cluster.yml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func errorsOf(t *testing.T, text string) Problems {
	t.Helper()
	_, err := Parse("cluster.yml", []byte(text))
	invalid, ok := errors.AsType[*InvalidError](err)
	if !ok {
		t.Fatalf("want an InvalidError, got %v", err)
	}
	return invalid.Problems
}

func wantOne(t *testing.T, problems Problems, line int, path, says string) {
	t.Helper()
	if len(problems) != 1 || problems[0].Line != line || problems[0].Path != path || !strings.Contains(problems[0].Message, says) {
		t.Errorf("want one problem at line %d, %s, saying %q; got %q", line, path, says, problems)
	}
}

func TestDefaults(t *testing.T) {
	c := mustParse(t, `
ssh_key_path: /keys/all
nodes:
  - {address: Node-1.Example.com, user: admin, role: [etcd, controlplane]}
  - {address: "2001:DB8::0:1", user: admin, role: [worker], ssh_key_path: /keys/own, port: 2222}
services:
  kube-api: {service_cluster_ip_range: 10.96.0.0/12}`)
	got := []string{
		c.ClusterName, c.Nodes[0].Name, c.Nodes[0].InternalAddress, c.Nodes[0].SSHKeyPath, c.Nodes[0].DockerSocket,
		c.Nodes[1].Name, c.Nodes[1].Address, c.Nodes[1].SSHKeyPath, c.Nodes[1].Port,
		c.Services.Kubelet.ClusterDNSServer, c.Services.KubeController.ServiceClusterIPRange, c.Services.KubeController.ClusterCIDR,
	}
	want := []string{
		"local", "node-1.example.com", "Node-1.Example.com", "/keys/all", "/var/run/docker.sock",
		"2001-0db8-0000-0000-0000-0000-0000-0001", "2001:db8::1", "/keys/own", "2222",
		"10.96.0.10", "10.96.0.0/12", "10.42.0.0/16",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestMistakesComeTogetherWithTheirLines(t *testing.T) {
	var got []string
	for _, p := range errorsOf(t, `kubernetes_version: v1.20.4
nodes:
  - address: 192.0.2.1
    role: [etcd, master]
    port: ssh
  - address: 192.0.2.1
    user: admin
    role: worker
    taints:
      - {key: a, effect: Never}
services:
  kube-controller:
    cluster_cidr: 10.43.0.0/16
`) {
		got = append(got, fmt.Sprint(p.Line, " ", p.Path))
	}
	want := []string{
		"1 kubernetes_version", "2 nodes", "3 nodes[0].user", "4 nodes[0].role[1]", "5 nodes[0].port", "6 nodes[1].address",
		"8 nodes[1].role", "10 nodes[1].taints[0].effect", "13 services.kube-controller.cluster_cidr",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestEachMistake(t *testing.T) {
	for _, c := range []struct{ text, path, says string }{
		{"api_endpoint: lb.example.com:https", "api_endpoint", "NAME:PORT"},
		{"authentication: {sans: ['https://a.example']}", "authentication.sans[0]", "scheme"},
		{"system_images: {etcd: 'Not An Image'}", "system_images.etcd", "not an image"},
		{"private_registries: [{url: r.example, user: me}]", "private_registries[0]", "both user and password"},
		{"private_registries: [{url: r.example, is_default: maybe}]", "private_registries[0].is_default", "true or false"},
		{"services: {kubelet: {cluster_dns_server: 10.9.0.10}}", "services.kubelet.cluster_dns_server", "Service network"},
		{"services: {kubelet: {cluster_dns_server: 10.43.0.1}}", "services.kubelet.cluster_dns_server", "free address"},
		{"services: {kubelet: {cluster_domain: 'a {'}}", "services.kubelet.cluster_domain", "DNS name"},
		{"services: {kubelet: {config: {maxPods: many}}}", "services.kubelet.config.maxPods", "int32"},
		{"services: {kubelet: {extra_args: {--max-pods: 5}}}", "services.kubelet.extra_args.--max-pods", "without leading dashes"},
		{"services: {kubelet: {extra_args: {root-dir: /}}}", "services.kubelet.extra_args.root-dir", "below /"},
		{"services: {kubelet: {extra_args: [a]}}", "services.kubelet.extra_args", "found a list"},
		{"services: {scheduler: {extra_binds: [data]}}", "services.scheduler.extra_binds[0]", "/HOST/PATH"},
		{"services: {scheduler: {extra_env: [NAME]}}", "services.scheduler.extra_env[0]", "NAME=VALUE"},
		{"services: {etcd: {extra_args: {data-dir: /data}}}", "services.etcd.extra_args.data-dir", "would be lost"},
		{"services: {etcd: {extra_args: {force-new-cluster: true}}}", "services.etcd.extra_args.force-new-cluster", "membership"},
		{"services: {containerd: {config_patch: '[plugins'}}", "services.containerd.config_patch", "not valid TOML"},
		{"services: {containerd: {config_patch: 'root = \"/x\"'}}", "services.containerd.config_patch", "data_dir"},
		{`services: {containerd: {config_patch: 'plugins."io.containerd.grpc.v1.cri".registry.configs.r.tls.ca_file = "/x"'}}`, "services.containerd.config_patch", "private_registries"},
		{"services: {kube-controller: {extra_args: {node-cidr-mask-size-ipv6: 64}}}", "services.kube-controller.extra_args.node-cidr-mask-size-ipv6", "IP family"},
		{"services: {kube-controller: {extra_args: {node-cidr-mask-size: 25, node-cidr-mask-size-ipv4: 25}}}", "services.kube-controller.extra_args.node-cidr-mask-size", "not together with"},
		{"services: {kube-api: {service_cluster_ip_range: 'fd43::/112'}, kube-controller: {cluster_cidr: 'fd42::/56', extra_args: {node-cidr-mask-size: 80}}}", "services.kube-controller.cluster_cidr", "/72"},
		{"services: {kube-api: {service_cluster_ip_range: 'fd43::/56'}, kube-controller: {cluster_cidr: 'fd42::/56'}}", "services.kube-api.service_cluster_ip_range", "/64"},
		{"services: {kube-api: {service_cluster_ip_range: 10.128.0.0/11}}\nkubernetes_version: v1.33.4", "services.kube-api.service_cluster_ip_range", "/12"},
		{"dns: {upstreamnameservers: [" + strings.Repeat("192.0.2.1, ", 16) + "]}", "dns.upstreamnameservers", "15"},
		{"services: {containerd: {data_dir: /var/lib/containerd/}}", "services.containerd.data_dir", "Docker's"},
		{"services: {kube-controller: {cluster_cidr: 10.42.0.0/25}}", "services.kube-controller.cluster_cidr", "too small"},
		{"services: {kube-controller: {service_cluster_ip_range: 10.50.0.0/16}}", "services.kube-controller.service_cluster_ip_range", "differs"},
	} {
		t.Run(c.path, func(t *testing.T) { wantOne(t, errorsOf(t, oneNode+c.text), 3, c.path, c.says) })
	}
}

func TestANodesNameFitsItsLabel(t *testing.T) {
	text := "nodes:\n- {user: u, role: [etcd, controlplane, worker], address: " + strings.Repeat("a.", 31)
	mustParse(t, text+"a}")
	wantOne(t, errorsOf(t, text+"aa}"), 2, "nodes[0].hostname_override", "63")
}

func TestKubeletConfigKeepsItsTypes(t *testing.T) {
	c := mustParse(t, oneNode+`services: {kubelet: {config: {maxPods: 5, failSwapOn: no, clusterDomain: "no", maxPod: 1.5}}}`)
	if want := Object(`{"maxPods":5,"failSwapOn":false,"clusterDomain":"no","maxPod":1.5}`); c.Services.Kubelet.Config != want {
		t.Errorf("got %s", c.Services.Kubelet.Config)
	}
	wantOne(t, c.Warnings(), 3, "services.kubelet.config.maxPod", "no such field")
}

func TestVersions(t *testing.T) {
	for text, want := range map[string]string{
		"v1.32.6-rancher1-1": "v1.32.6", "v1.32.6": "v1.32.6", "1.32.6": "v1.32.6", "1.32": "v1.32.13", "1.30": "v1.30.14",
	} {
		c := mustParse(t, oneNode+"kubernetes_version: "+text)
		if v, err := ParseVersion(c.KubernetesVersion); err != nil || v.String() != want {
			t.Errorf("%s: got %s, %v", text, v, err)
		}
	}
	for _, text := range []string{"1.29.9", "1.38", "latest", "2.30", "v1.32.6.1"} {
		if v, err := ParseVersion(text); err == nil {
			t.Errorf("%s: got %s", text, v)
		}
	}
}

func TestImagesAndLogins(t *testing.T) {
	c := mustParse(t, oneNode+`
system_images: {etcd: other.example/etcd:1}
private_registries:
  - {url: r.example/k8s, is_default: true, user: inner, password: p}
  - {url: r.example, user: outer, password: p}
  - {user: hub, password: p}`)
	images := c.Images(Version{34, 3})
	if images.Etcd != "other.example/etcd:1" || images.Kubelet != "r.example/k8s/siderolabs/kubelet:v1.34.3" {
		t.Errorf("got %+v", images)
	}
	for image, user := range map[string]string{
		images.Kubelet: "inner", "r.example/k8s-other/a": "outer", "busybox": "hub", "r.example.evil/a": "", images.Etcd: "",
	} {
		if got := c.RegistryFor(image).User; got != user {
			t.Errorf("%s: got the login %q, want %q", image, got, user)
		}
	}
}

func TestEtcdFoldersFollowBinds(t *testing.T) {
	c := mustParse(t, oneNode+`services: {etcd: {extra_binds: ["/fast:/var/lib/rancher/etcd/wal/"]}}`)
	for inside, want := range map[string]string{
		"/var/lib/rancher/etcd/": "/var/lib/etcd", "/var/lib/rancher/etcd/data": "/var/lib/etcd/data",
		"/var/lib/rancher/etcd/wal/dir": "/fast/dir", "/var/lib/rancher/etcd2": "",
	} {
		if got := c.EtcdHostPath(inside); got != want {
			t.Errorf("%s: got %q, want %q", inside, got, want)
		}
	}
}

func TestSecretsHideThemselves(t *testing.T) {
	c := mustParse(t, oneNode+"private_registries: [{user: me, password: hunter2}]")
	encoded, err := json.Marshal(c)
	if printed := fmt.Sprintf("%v %+v %#v %s", c, c, c, encoded); err != nil || strings.Contains(printed, "hunter2") {
		t.Errorf("%v: %s", err, printed)
	}
	if string(c.PrivateRegistries[0].Password) != "hunter2" {
		t.Error("the secret itself is lost")
	}
}
