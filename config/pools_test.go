package config

import (
	"fmt"
	"strings"
	"testing"
)

const pooled = `services:
  kubelet: {extra_args: {v: 1, a: 1}, extra_args_array: {b: [1]}, config: {maxPods: 100, evictionHard: {x: "1"}}}
  containerd: {config_patch: "a = 1"}
pools:
  gpu:
    role: [worker]
    user: gpu
    ssh_key: inline
    labels: {gpu: "yes", zone: a}
    taints: [{key: gpu, value: pool, effect: NoSchedule}, {key: other, effect: NoSchedule}]
    kubelet: {extra_args: {v: 2, b: 2}, config: {evictionHard: {y: "2"}}, fail_swap_on: true}
    containerd: {config_patch: "[plugins.\"io.containerd.grpc.v1.cri\"]\nenable_selinux = false"}
    upgrade_strategy: {max_unavailable_worker: 50%, drain: true}
nodes:
  - {address: 192.0.2.1, user: admin, role: [etcd, controlplane]}
  - {address: 192.0.2.2, pool: gpu}
  - address: 192.0.2.3
    pool: gpu
    ssh_key_path: own
    labels: {zone: b}
    taints: [{key: gpu, value: own, effect: NoSchedule}]
    kubelet: {config: {maxPods: 10}, fail_swap_on: false}
`

func TestANodeHasItsPoolsSettingsUnlessItHasItsOwn(t *testing.T) {
	c := mustParse(t, pooled)
	for i, want := range []string{
		`admin [etcd controlplane] map[] [] false | map[a:1 v:1] map[b:[1]] {"maxPods":100,"evictionHard":{"x":"1"}} false | false 1`,
		`gpu [worker] map[gpu:yes zone:a] [{gpu pool NoSchedule} {other  NoSchedule}] true | map[a:1 b:2 v:2] map[] {"evictionHard":{"x":"1","y":"2"},"maxPods":100} true | true 5`,
		`gpu [worker] map[gpu:yes zone:b] [{gpu own NoSchedule} {other  NoSchedule}] false | map[a:1 b:2 v:2] map[] {"evictionHard":{"x":"1","y":"2"},"maxPods":10} false | true 5`,
	} {
		n := c.Nodes[i]
		s := c.For(n).Services
		got := fmt.Sprintf("%s %v %v %v %t | %v %v %s %t | %t %d", n.User, n.Roles, n.Labels, n.Taints, n.SSHKey != "",
			s.Kubelet.ExtraArgs, s.Kubelet.ExtraArgsArray, s.Kubelet.Config, s.Kubelet.FailSwapOn,
			s.Containerd.PatchedSELinux() != nil, c.StrategyFor(n).AtOnce(Worker, 10))
		if got != want {
			t.Errorf("%s:\n got %s\nwant %s", n.Name, got, want)
		}
	}
}

func TestASharedFileKeepsItsPools(t *testing.T) {
	shared, err := mustParse(t, pooled).Shareable()
	if err != nil || !strings.Contains(shared, "  - address: 192.0.2.2\n    pool: gpu\n  - ") {
		t.Fatalf("%v:\n%s", err, shared)
	}
	if again, err := mustParse(t, shared).Shareable(); err != nil || again != shared {
		t.Errorf("%v:\n%s", err, again)
	}
}

func TestAPoolsMistakeIsReportedOnce(t *testing.T) {
	const nodes = oneNode + "  - {address: 192.0.2.2, user: u, pool: p}\n  - {address: 192.0.2.3, user: u, pool: p}\npools:\n  p:\n    role: [worker]\n    "
	for line, path := range map[string]string{
		"labels: {a: not valid}": "labels.a",
		"port: ssh":              "port",
		"kubelet: {extra_args: {root-dir: /other}}":           "kubelet.extra_args.root-dir",
		"kubelet: {extra_args: {hostname-override: a}}":       "kubelet.extra_args.hostname-override",
		"kubelet: {extra_args: {network-plugin: cni}}":        "kubelet.extra_args.network-plugin",
		"kubelet: {config: {maxPods: many}}":                  "kubelet.config.maxPods",
		"containerd: {config_patch: 'not toml'}":              "containerd.config_patch",
		"upgrade_strategy: {max_unavailable_worker: several}": "upgrade_strategy.max_unavailable_worker",
	} {
		wantOne(t, errorsOf(t, nodes+line), 8, "pools.p."+path, "")
	}
	wantOne(t, mustParse(t, nodes+"lables: {}").Warnings(), 8, "pools.p.lables", "did you mean labels?")
	wantOne(t, errorsOf(t, oneNode+"  - {address: 192.0.2.2, pool: gup}\npools: {gpu: }"), 3, "nodes[1].pool", "use one of gpu")
	wantOne(t, errorsOf(t, oneNode+"  - {address: a, user: u, role: [worker]}\npools: {a: }"), 4, "pools.a", "a node has the same name")
}

func TestFilesAreChecked(t *testing.T) {
	for entries, want := range map[string]string{
		"{path: etc/a, content: a}":                        "is not the absolute path",
		"{path: /etc/../a, content: a}":                    "is not the absolute path",
		"{path: /etc/dir/, content: a}":                    "is not the absolute path",
		"{path: /opt/slipway/files, content: a}":           "belongs to Slipway",
		"{path: /a}":                                       "exactly one of",
		"{path: /a, content: a, source: b}":                "exactly one of",
		"{path: /a, content: a, mode: rw}":                 "is not a mode",
		"{path: /a, content: a, mode: 4755}":               "is not a mode",
		"{path: /a, content_env: A, mode: 644}":            "lets every user of the host read a secret",
		"{path: /a, content: a, pool: p}":                  "there is no pool",
		"{path: /a, content: a, restart: [kube-api]}":      "kube-apiserver",
		"{path: /a, content: a}, {path: /a/b, content: b}": "already gets /a",
	} {
		if got := errorsOf(t, oneNode+"files: ["+entries+"]"); len(got) != 1 || !strings.Contains(got[0].Message, want) {
			t.Errorf("%s: want %q, got %v", entries, want, got)
		}
	}
	c := mustParse(t, pooled+"files: [{path: /a, content: gpu, pool: gpu}, {path: /a, content: etcd, role: [etcd], mode: 0o644}]")
	if etcd, gpu := c.FilesOn(c.Nodes[0]), c.FilesOn(c.Nodes[1]); etcd[0].Data() != "etcd" || etcd[0].IsSecret() || gpu[0].Data() != "gpu" || !gpu[0].IsSecret() {
		t.Errorf("got %v and %v", etcd, gpu)
	}
}
