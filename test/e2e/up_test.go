//go:build lab

package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"
)

func (c *cluster) footprints(t *testing.T) string {
	t.Helper()
	var all strings.Builder
	for host := 1; host <= c.hosts; host++ {
		fmt.Fprintf(&all, "h%d:\n%s\n", host, on(t, host, footprint))
	}
	return all.String()
}

func TestThreeControlPlanesAndAWorker(t *testing.T) {
	newCluster(t, "ecw", "ecw", "ecw", "w").mainScenario(t)
}

func (c *cluster) mainScenario(t *testing.T) {
	s := steps{t}
	on(t, 4, `docker run -d --name theirs `+busybox+` sleep 86400
		mkdir -p /var/lib/etcd/member /opt/rke/etcd-snapshots /opt/cni/bin /etc/cni/net.d /etc/kubernetes/ssl
		touch /opt/rke/etcd-snapshots/old.zip /opt/cni/bin/theirs /etc/cni/net.d/theirs.txt /etc/kubernetes/ssl/oidc.pem
		iptables -N THEIRS; iptables -A INPUT -j THEIRS
		mkdir -p /etc/sysctl.d; echo 128 >/proc/sys/fs/inotify/max_user_instances`)
	t.Cleanup(func() {
		on(t, 4, "docker rm -f theirs; rm -rf /var/lib/etcd /opt/rke /opt/cni/bin/theirs /etc/cni/net.d/theirs.txt /etc/kubernetes/ssl/oidc.pem; iptables -D INPUT -j THEIRS; iptables -X THEIRS")
	})
	bare := c.footprints(t)

	s.do("plan changes nothing", func(t *testing.T) {
		r := c.slipway("plan", "--detailed-exitcode")
		if r.code != 2 || c.has("cluster.slipstate") {
			t.Fatal("want exit code 2 and no state:\n", r)
		}
		contains(t, r.stdout, "h1, h2, h3  create etcd", "# add api-proxy on h4\n")
		same(t, "the hosts", bare, c.footprints(t))
	})
	s.do("up", func(t *testing.T) {
		r := c.slipway("--trace", "up")
		r.ok(t)
		t.Logf("up took %s", r.took)
		lacks(t, r.stdout+r.stderr, "PRIVATE KEY", "8472/udp of h1 (10.77.0.11) does not answer")
		same(t, "Ready", "True True True True",
			c.kubectl("get", "nodes", "-o", `jsonpath={.items[*].status.conditions[?(@.type=="Ready")].status}`).ok(t))
		contains(t, c.slipway("version").ok(t), "Server Version: v1.")
		same(t, "the inotify limit", "8192\nfs.inotify.max_user_instances=8192",
			on(t, 4, "cat /proc/sys/fs/inotify/max_user_instances /etc/sysctl.d/50-slipway-inotify.conf"))
		c.deploy(t, busybox, 4, 2)
	})
	s.do("workloads", func(t *testing.T) { c.checkWorkloads(t, 4) })
	s.do("a second up changes nothing", func(t *testing.T) { c.checkSecondUp(t, 1, 2, 3) })
	s.do("labels and taints", func(t *testing.T) { c.checkLabelsAndTaints(t, 4) })
	s.do("security", func(t *testing.T) { c.checkSecurity(t, 1, 1, 4) })
	s.long("replacing containerd and the kubelet", func(t *testing.T) { c.checkRuntimeReplacement(t, 4) })
	s.long("one control plane off", func(t *testing.T) {
		lab(t, "kill", "1")
		viaH2 := func(args ...string) result {
			return c.kubectl(append([]string{"--server=https://10.77.0.12:6443", "--request-timeout=10s"}, args...)...)
		}
		// Once h1 is noticed to be gone, so would the worker be if it had lost the API.
		ready := `jsonpath={.status.conditions[?(@.type=="Ready")].status}`
		eventually(t, 3*time.Minute, func() result {
			if r := viaH2("get", "node", "h4", "-o", ready); r.code == 0 && r.stdout != "True" {
				t.Fatal("the worker is not Ready:\n", r)
			}
			return viaH2("get", "node", "h1", "-o", ready)
		}, is("Unknown"))
		viaH2("run", "later", "--image", busybox, "--overrides", `{"spec":{"nodeSelector":{"kubernetes.io/hostname":"h4"}}}`, "sleep", "86400").ok(t)
		eventually(t, time.Minute, func() result { return viaH2("get", "pod", "later", "-o", ready) }, is("True"))
		same(t, "the worker's Ready", "True", viaH2("get", "node", "h4", "-o", ready).ok(t))
	})
	s.do("all hosts lose power", func(t *testing.T) { c.checkPowerCut(t, 5*time.Minute) })
	s.do("remove asks first", func(t *testing.T) {
		c.onTerminal("n", "slipway remove").failsWith(t, "h4 (10.77.0.14)", "nothing was changed")
		c.slipway("remove").fails(t, "--force")
		c.kubectl("get", "pod", "server").ok(t)
	})
	s.do("remove keeps the state while a host is unreachable", func(t *testing.T) {
		lab(t, "cut", "2")
		r := c.onTerminal("y", "slipway remove")
		lab(t, "heal", "2")
		r.failsWith(t, "h2: ", "cannot reach SSH", "the state is kept")
		if !c.has("cluster.slipstate") {
			t.Fatal("the state is gone")
		}
	})
	s.do("remove leaves nothing of ours, and all else", func(t *testing.T) {
		c.slipway("remove", "--force").ok(t)
		// A power cut empties the firewall.
		on(t, 4, "iptables -N THEIRS; iptables -A INPUT -j THEIRS; docker start theirs")
		same(t, "the hosts", withoutVeths(bare), withoutVeths(c.footprints(t)))
		same(t, "the volumes' data", "sub\nlocal", on(t, 4, "cat /srv/host/below/file /srv/local/file"))
		if c.has("cluster.slipstate") || c.has("cluster.slipstate.previous") || c.has("kube_config_cluster.yml") {
			t.Fatal("the state or the kubeconfig is still there")
		}
	})
	s.long("up again, in a pool of one", func(t *testing.T) {
		contains(t, c.up(t, "--parallel", "1", "--timings").stderr, "SLOWEST STEP", "Total")
		c.deploy(t, busybox, 4, 2)
		c.serviceAnswers(t, time.Minute)
	})
}

// withoutVeths drops what a reboot renames: the number of a link's peer, and the name of a Docker container's link.
func withoutVeths(footprint string) string {
	return regexp.MustCompile(`(veth\w+|eth0)@if\d+`).ReplaceAllString(footprint, "veth")
}

func TestSeparateRoles(t *testing.T) {
	long(t)
	c, s := newCluster(t, "e", "c", "w"), steps{t}
	// This cluster's images, and its pods', need a login.
	c.write(t, "cluster.yml", strings.ReplaceAll(c.read(t, "cluster.yml"), "registry.lab", "registry.lab:5001"))
	c.merge(t, `
private_registries: [{url: "registry.lab:5001", is_default: true, user: lab, password: lab-password}]
authentication: {sans: [api.example.com]}
services:
  kube-api:
    extra_args: {event-ttl: 2h}
    extra_args_array: {api-audiences: ["https://kubernetes.default.svc.cluster.local", "it's $(two) words"]}
    extra_binds: ["/srv:/seen:ro"]
    extra_env: ["GREETING=a b; c"]`)
	on(t, 3, "iptables -N THEIRS; iptables -A INPUT -j THEIRS; mkdir -p /etc/cni/net.d")
	bare := c.footprints(t)
	private := strings.Replace(busybox, "registry.lab", "registry.lab:5001", 1)

	s.do("up", func(t *testing.T) {
		on(t, 2, "iptables -I INPUT -p udp --dport 8472 -j DROP")
		r := c.up(t)
		on(t, 2, "iptables -D INPUT -p udp --dport 8472 -j DROP")
		contains(t, r.stderr, "port 8472/udp of h2 (10.77.0.12) does not answer h3")
		lacks(t, r.stderr, "lab-password", "8472/udp of h1 (10.77.0.11) does not answer")
		same(t, "taints", "node-role.kubernetes.io/etcd:NoExecute node-role.kubernetes.io/controlplane:NoSchedule :", c.kubectl("get", "nodes", "-o",
			`jsonpath={range .items[*]}{.spec.taints[*].key}:{.spec.taints[*].effect} {end}`).ok(t))
		contains(t, on(t, 2, "docker inspect -f '{{.Args}} {{.Config.Env}} {{.HostConfig.Binds}}' kube-apiserver"),
			"--event-ttl=2h", "--api-audiences=it's $(two) words", "GREETING=a b; c", "/srv:/seen:ro")
		c.kubectl("--tls-server-name=api.example.com", "get", "nodes").ok(t)
		c.deploy(t, private, 3, 1)
	})
	s.do("workloads", func(t *testing.T) { c.checkWorkloads(t, 3) })
	s.do("a second up changes nothing", func(t *testing.T) { c.checkSecondUp(t, 2) })
	s.do("labels and taints", func(t *testing.T) { c.checkLabelsAndTaints(t, 3) })
	s.do("security", func(t *testing.T) { c.checkSecurity(t, 1, 2, 3) })
	s.do("replacing containerd and the kubelet", func(t *testing.T) { c.checkRuntimeReplacement(t, 3) })
	s.do("remove, and up with no reboot", func(t *testing.T) {
		c.slipway("remove", "--force").ok(t)
		same(t, "the hosts", bare, c.footprints(t))
		c.up(t)
		c.deploy(t, private, 3, 1)
		c.serviceAnswers(t, time.Minute)
	})
	s.do("all hosts lose power", func(t *testing.T) { c.checkPowerCut(t, 5*time.Minute) })
}
