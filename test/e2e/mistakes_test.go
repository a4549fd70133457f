//go:build lab

package e2e

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

// refuses runs up, which must fail soon and say these things.
func (c *cluster) refuses(t *testing.T, says ...string) {
	t.Helper()
	r := c.slipway("up")
	r.fails(t, says...)
	if t.Logf("failed in %s", r.took.Round(100*time.Millisecond)); r.took > 30*time.Second {
		t.Errorf("want a failure within 30 s")
	}
}

// The cluster has no worker, so DNS has to run on tainted nodes.
func TestMistakes(t *testing.T) {
	t.Cleanup(func() { on(t, 1, "rm -rf /etc/kubernetes") }) // remove keeps a folder that was there before
	c := newCluster(t, "ec", "c")
	c.run("", "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "wrong").ok(t)
	on(t, 2, "id outsider || useradd --create-home --password '*' outsider")
	onHost := func(t *testing.T, host int, do, undo string) func() {
		on(t, host, do)
		return func() { on(t, host, undo) }
	}
	mistakes := []struct {
		name    string
		make    func(t *testing.T) (undo func())
		says    []string
		newOnly bool
	}{
		{"wrong key", func(t *testing.T) func() { return c.set(t, "/ssh_key_path", "wrong") },
			[]string{"h1: ", "h2: ", "refused the login with the key wrong", "authorized_keys"}, false},
		{"closed SSH port", func(t *testing.T) func() { return c.set(t, "/nodes/1/port", "2222") },
			[]string{"h2: ", "10.77.0.12:2222", "refused", "check the address and port"}, false},
		{"user outside the docker group", func(t *testing.T) func() { return c.set(t, "/nodes/1/user", "outsider") },
			[]string{"h2: ", "cannot open Docker's socket", "usermod -aG docker outsider"}, false},
		{"missing image", func(t *testing.T) func() { return c.set(t, "/system_images/etcd", "registry.lab/etcd:nope") },
			[]string{"h1: ", "registry.lab/etcd:nope", "does not have it", "system_images"}, false},
		{"missing image of a pod", func(t *testing.T) func() {
			return c.set(t, "/system_images/coredns", "registry.lab/coredns/coredns:nope")
		},
			[]string{"h1: ", "coredns:nope", "does not have it", "system_images"}, false},
		{"wrong registry login", func(t *testing.T) func() {
			return c.merge(t, `{system_images: {etcd: "registry.lab:5001/etcd:nope"}, private_registries: [{url: registry.lab, is_default: true}, {url: "registry.lab:5001", user: lab, password: wrong}]}`)
		}, []string{"h1: ", "refuses the login", "private_registries"}, false},
		{"bad API server flag", func(t *testing.T) func() { return c.merge(t, "services: {kube-api: {extra_args: {no-such-flag: 1}}}") },
			[]string{"h1: ", "unknown flag: --no-such-flag", "extra_args under services.kube-api"}, false},
		{"bad kubelet flag", func(t *testing.T) func() { return c.merge(t, "services: {kubelet: {extra_args: {max-pods: many}}}") },
			[]string{"h1: ", "--max-pods", "extra_args under services.kubelet"}, false},
		{"bad etcd flag", func(t *testing.T) func() { return c.merge(t, "services: {etcd: {extra_args: {no-such-flag: 1}}}") },
			[]string{"h1: ", "no-such-flag", "extra_args under services.etcd"}, false},
		{"port closed between hosts", func(t *testing.T) func() {
			return onHost(t, 1, "iptables -I INPUT -i eth0 -p tcp --dport 2379 -j DROP", "iptables -D INPUT -i eth0 -p tcp --dport 2379 -j DROP")
		}, []string{"port 2379/tcp of h1", "from h2", "firewall"}, true},
		{"port in use", func(t *testing.T) func() {
			return onHost(t, 2, "docker run -d --name squatter --network host "+busybox+" httpd -f -p 6443; until ss -ltn | grep -q :6443; do :; done", "docker rm -f squatter")
		}, []string{"h2: ", "6443/tcp", "stop it"}, true},
		{"mounts that do not propagate", func(t *testing.T) func() {
			return onHost(t, 2, "mkdir -p /var/lib/kubelet; mount -t tmpfs --make-private none /var/lib/kubelet", "umount /var/lib/kubelet")
		}, []string{"h2: ", "mount --make-rshared /var/lib/kubelet"}, true},
		{"images on a file system that cannot hold them", func(t *testing.T) func() {
			return c.merge(t, "services: {containerd: {data_dir: /data/containerd}}") // a lab host's root is an overlay
		}, []string{"h1: ", "h2: ", "/data/containerd is on a file system of type overlay", "services.containerd.data_dir"}, true},
		{"unfit hosts, in one report", func(t *testing.T) func() {
			undoFirst := onHost(t, 1, "mkdir -p /var/lib/etcd; mount -t tmpfs -o size=100m none /var/lib/etcd; "+
				"ip route add 10.43.8.0/24 dev eth0; cp /etc/resolv.conf /tmp/; echo nameserver 127.0.0.1 >/etc/resolv.conf",
				"umount /var/lib/etcd; ip route del 10.43.8.0/24; cp /tmp/resolv.conf /etc/")
			undoSecond := onHost(t, 2, "mount -t tmpfs -o noexec none /opt; cp /etc/machine-id /tmp/; "+
				"echo "+on(t, 1, "cat /etc/machine-id")+" >/etc/machine-id", "umount /opt; cp /tmp/machine-id /etc/")
			return func() { undoFirst(); undoSecond() }
		}, []string{
			"h1: check: the disk at /var/lib/etcd has 0.1 GiB free", "h1: check: the host's route to 10.43.8.0/24 on eth0",
			"h1: check: /etc/resolv.conf names a DNS server on the host's loopback", "dns.upstreamnameservers",
			"h2: check: /opt is mounted noexec", "h2: check: the host has the same /etc/machine-id as h1",
		}, true},
		{"one NAT address on every host", func(t *testing.T) func() {
			const addNAT = "cp /etc/hosts /tmp/; echo 127.0.1.1 own.lab >>/etc/hosts; echo 127.0.1.1 other.lab >>/etc/hosts; " +
				"ip link add nat0 up type bridge; ip addr add 10.0.2.15/24 dev nat0; ip route prepend default dev nat0"
			const dropNAT = "ip link del nat0; cp /tmp/hosts /etc/"
			undo := []func(){
				onHost(t, 1, addNAT, dropNAT), onHost(t, 2, addNAT, dropNAT),
				c.set(t, "/nodes/0/internal_address", "own.lab"),
			}
			c.set(t, "/nodes/1/internal_address", "other.lab")
			return func() { undo[0](); undo[1](); undo[2]() }
		}, []string{"h2: check: the node would register the address 10.0.2.15, and so would h1", "also has 10.77.0.12"}, true},
		{"someone else's etcd data", func(t *testing.T) func() {
			return onHost(t, 1, "mkdir -p /var/lib/etcd/member", "rmdir /var/lib/etcd/member")
		}, []string{"h1: ", "another cluster's etcd data"}, true},
		{"changed host key", func(t *testing.T) func() {
			path := filepath.Join(c.run("", "sh", "-c", "echo $HOME").ok(t), ".ssh", "known_hosts")
			known := must(os.ReadFile(path))
			_ = os.WriteFile(path, []byte("10.77.0.11 "+c.read(t, "wrong.pub")), 0o600)
			return func() { _ = os.WriteFile(path, known, 0o600) }
		}, []string{"h1: ", "has changed", "ssh-keygen"}, false},
		// This one parses, so it is found only when the server starts. It comes last, since it gets as far as a state.
		{"API server flag with a bad value", func(t *testing.T) func() {
			return c.merge(t, "services: {kube-api: {extra_args: {enable-admission-plugins: NoSuchPlugin}}}")
		}, []string{"h1: ", "NoSuchPlugin", "services.kube-api"}, false},
	}
	// These are no mistakes, and the cluster works on such hosts: a closed /etc/kubernetes, and dnsmasq.
	c.merge(t, "services: {etcd: {uid: 52034, gid: 52034}}")
	on(t, 1, "mkdir -p /etc/kubernetes; chmod 700 /etc/kubernetes")
	on(t, 2, "mkdir -p /run/dnsmasq; cp /etc/resolv.conf /run/dnsmasq/; echo nameserver 127.0.0.1 >/etc/resolv.conf")
	defer on(t, 2, "mv /run/dnsmasq/resolv.conf /etc/")
	for _, m := range mistakes {
		t.Run("new cluster/"+m.name, func(t *testing.T) {
			if c.has("cluster.slipstate") {
				t.Fatal("a failed check left a state behind")
			}
			defer m.make(t)()
			c.refuses(t, m.says...)
		})
	}
	c.up(t)
	same(t, "the mode of /etc/kubernetes", "700", on(t, 1, "stat -c %a /etc/kubernetes"))
	contains(t, on(t, 2, "cat /etc/kubernetes/kubelet.yaml"), "/run/dnsmasq/resolv.conf")
	c.kubectl("create", "secret", "generic", "precious", "--from-literal=a=b").ok(t)
	state := c.read(t, "cluster.slipstate")
	for _, m := range mistakes {
		if !m.newOnly {
			t.Run("running cluster/"+m.name, func(t *testing.T) {
				defer m.make(t)()
				c.refuses(t, m.says...)
				c.kubectl("get", "secret", "precious").ok(t)
			})
		}
	}
	t.Run("an add-on that keeps exiting", func(t *testing.T) {
		long(t)
		defer c.set(t, "/system_images/coredns", busybox)()
		c.slipway("up").fails(t, "kube-system/coredns-", "keeps exiting")
	})
	t.Run("damaged state", func(t *testing.T) {
		c.write(t, "cluster.slipstate", state[:len(state)/2])
		defer c.write(t, "cluster.slipstate", state)
		c.refuses(t, "damaged")
	})
	c.up(t)
	c.settled(t)
	same(t, "the state", state, c.read(t, "cluster.slipstate"))
}
