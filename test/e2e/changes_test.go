//go:build lab

package e2e

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

func (c *cluster) keepSecret(t *testing.T) {
	c.kubectl("create", "secret", "generic", "precious", "--from-literal=a=b").ok(t)
}

func (c *cluster) hasSecret(t *testing.T) {
	t.Helper()
	same(t, "the Secret", "Yg==", c.kubectl("get", "secret", "precious", "-o", "jsonpath={.data.a}").ok(t))
}

func (c *cluster) delete(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		if err := os.Remove(filepath.Join(c.dir, name)); err != nil {
			t.Fatal(err)
		}
	}
}

func TestGrowShrinkAndReplace(t *testing.T) {
	long(t)
	c, s := newCluster(t, "ecw", "ecw", "ecw", "ecw"), steps{t}
	bare := on(t, 2, footprint)
	s.do("a killed first run", func(t *testing.T) {
		c.shape(t, "ecw")
		c.killAt(t, "h1: create etcd", 300*time.Millisecond)
		c.killAt(t, "h1: create kubelet", 0)
		c.up(t)
		c.keepSecret(t)
	})
	s.do("a joiner that never starts leaves etcd writable", func(t *testing.T) {
		c.shape(t, "ecw ecw ecw")
		// The disk has enough bytes to pass the checks, and too few inodes for etcd.
		on(t, 2, "mkdir -p /var/lib/etcd; mount -t tmpfs -o size=20g,nr_inodes=3 none /var/lib/etcd")
		r := c.slipway("up")
		on(t, 2, "docker rm -f etcd; umount /var/lib/etcd; rmdir /var/lib/etcd")
		r.fails(t, "h2: join etcd", "no space left")
		c.kubectl("create", "configmap", "still-writable").ok(t)
	})
	s.do("grow to three, killed while one joins", func(t *testing.T) {
		c.killAt(t, "h3: join etcd", time.Second)
		c.up(t)
		c.members(t, "h1 h2 h3", "h1 h2 h3")
	})
	s.do("a host that is down is not removed, and a worker is still added", func(t *testing.T) {
		lab(t, "cut", "3")
		defer lab(t, "heal", "3")
		before := on(t, 1, "docker ps -q --no-trunc")
		c.shape(t, "ecw ecw ecw e")
		c.refuses(t, "h3: ", "cannot reach SSH", "while the member etcd-h3 is down")
		c.shape(t, "ecw ecw ecw w")
		c.slipway("up").fails(t, "h3: ", "only what is safe")
		contains(t, c.kubectl("get", "nodes").ok(t), "h3 ", "h4     Ready")
		same(t, "h1's containers", before, on(t, 1, "docker ps -q --no-trunc"))
	})
	s.do("a wiped host rejoins", func(t *testing.T) {
		c.write(t, "wipe.yml", strings.Split(c.read(t, "cluster.yml"), "nodes:")[0]+"nodes: [{address: 10.77.0.13, hostname_override: h3, user: admin, role: [etcd, controlplane]}]\n"+
			"private_registries:"+strings.Split(c.read(t, "cluster.yml"), "private_registries:")[1])
		c.slipway("remove", "--force", "--config", "wipe.yml").ok(t)
		c.up(t)
		c.members(t, "h1 h2 h3", "h1 h2 h3 h4")
	})
	s.do("on a terminal, up asks before it removes", func(t *testing.T) {
		c.shape(t, "ecw - - w")
		contains(t, c.onTerminal("n", "slipway up").stdout, "h2: delete the node", "nothing was changed")
		contains(t, c.kubectl("get", "node", "h2").ok(t), " Ready ")
	})
	s.do("shrink to one, of which one is dead, killed while the other leaves", func(t *testing.T) {
		lab(t, "kill", "3")
		c.killAt(t, "h2: remove the etcd member", 0, "up --yes")
		c.up(t, "--yes")
		c.members(t, "h1", "h1 h4")
		// etcd's folder was there before the cluster, for the full disk, and so stays.
		same(t, "the removed host", bare, on(t, 2, "rmdir /var/lib/etcd"+footprint))
		c.hasSecret(t)
	})
	s.do("replace the last, and change roles", func(t *testing.T) {
		c.shape(t, "w - - ecw")
		c.up(t, "--yes")
		c.members(t, "h4", "h1 h4")
		same(t, "what a worker keeps", "", on(t, 1, "find /etc/kubernetes /var/lib/etcd /var/lib/slipway -maxdepth 2 | grep -E 'ca-key|kube-etcd|lib/etcd|state.json' || true"))
		c.shape(t, "- ecw")
		c.up(t, "--yes")
		c.members(t, "h2", "h2")
		contains(t, c.read(t, "kube_config_cluster.yml"), "10.77.0.12")
		c.hasSecret(t)
	})
}

func TestUpgrade(t *testing.T) {
	t.Setenv("LAB_KUBERNETES", "1.33")
	lab(t, "build")
	t.Setenv("LAB_KUBERNETES", "1.34")
	c, s, servers := newCluster(t, "ecw", "ecw", "ecw", "w"), steps{t}, []int{1, 2, 3}
	s.do("up at 1.33", func(t *testing.T) {
		c.set(t, "/kubernetes_version", "v1.33.4")
		c.up(t)
		c.keepSecret(t)
		c.apply(t, twoReplicas)
		c.kubectl("rollout", "status", "deployment/web", "--timeout=2m").ok(t)
	})
	s.do("a bad flag stops at the first host, and is rolled back", func(t *testing.T) {
		defer c.merge(t, "services: {kube-api: {extra_args: {enable-admission-plugins: NoSuchPlugin}}}")()
		ids := func() (all string) {
			for _, host := range servers {
				all += on(t, host, "docker inspect -f {{.Id}} kube-apiserver") + on(t, max(host, 2), "docker inspect -f {{.State.StartedAt}} kube-apiserver")
			}
			return all
		}
		before := ids()
		c.withoutOutage(t, servers, func() { c.slipway("up").fails(t, "h1: replace kube-apiserver", "NoSuchPlugin", "put back") })
		same(t, "the API servers", before, ids())
	})
	s.do("a budget that allows no eviction refuses the upgrade", func(t *testing.T) {
		defer c.set(t, "/kubernetes_version", "v1.34.3")()
		setBudget := func(needed, allowed string) {
			c.kubectl("patch", "pdb/web", "-p", `{"spec": {"minAvailable": `+needed+`}}`).ok(t)
			c.kubectl("wait", "pdb/web", "--for=jsonpath={.status.disruptionsAllowed}="+allowed).ok(t)
		}
		setBudget("2", "0")
		before := c.containers(t)
		c.slipway("up").fails(t, "PodDisruptionBudget default/web allows no eviction")
		same(t, "the containers", before, c.containers(t))
		setBudget("1", "1")
	})
	s.do("to 1.34 with no outage", func(t *testing.T) {
		c.kubectl("cordon", "h3").ok(t)
		c.set(t, "/kubernetes_version", "v1.34.3")
		c.merge(t, "services: {etcd: {extra_env: [ROLL=1]}}")
		c.whileServing(t, func() { c.withoutOutage(t, servers, func() { c.up(t) }) })
		same(t, "versions and cordons", "v1.34.3: v1.34.3: v1.34.3:true v1.34.3:",
			c.kubectl("get", "nodes", "-o", `jsonpath={range .items[*]}{.status.nodeInfo.kubeletVersion}:{.spec.unschedulable} {end}`).ok(t))
		contains(t, c.slipway("status").ok(t), "Newest snapshot: before-upgrade-", "kube-apiserver:v1.34.3")
		// The last leader to be replaced handed over to a member that was new already, whose log is still there.
		contains(t, on(t, 1, "docker logs etcd 2>&1")+on(t, 2, "docker logs etcd 2>&1")+on(t, 3, "docker logs etcd 2>&1"), "received MsgTimeoutNow")
		c.kubectl("uncordon", "h3").ok(t)
		c.settled(t)
		defer c.set(t, "/kubernetes_version", "v1.33.4")()
		c.refuses(t, "cannot be downgraded")
	})
	s.long("a power cut while etcd is replaced", func(t *testing.T) {
		c.merge(t, "services: {etcd: {extra_env: [ROLL=2]}}")
		c.interrupt(t, "h2: replace etcd", "lab on 2 sh -c 'until docker inspect etcd-previous; do :; done' >/dev/null 2>&1; lab kill 2; kill -9 $pid")
		c.hasSecret(t)
		lab(t, "start", "2")
		c.up(t)
		c.members(t, "h1 h2 h3", "h1 h2 h3 h4")
	})
	s.long("killed while a node is drained, then a partition", func(t *testing.T) {
		c.merge(t, "{upgrade_strategy: {drain: true}, services: {kubelet: {extra_env: [ROLL=1]}}}")
		c.killAt(t, "h1: drain and replace", 500*time.Millisecond)
		contains(t, c.kubectl("get", "node", "h1").ok(t), "SchedulingDisabled")
		c.merge(t, "{upgrade_strategy: {drain: false}}")
		c.interrupt(t, "h2: replace kubelet", "lab cut 2").fails(t, "h2")
		lab(t, "heal", "2")
		// The lock on h2 frees itself, once it has missed its heartbeats.
		eventually(t, 3*time.Minute, func() result { return c.slipway("up") }, anything)
		lacks(t, c.kubectl("get", "nodes").ok(t), "SchedulingDisabled")
		c.members(t, "h1 h2 h3", "h1 h2 h3 h4")
	})
	s.long("restore the snapshot from before the upgrade, from one good copy", func(t *testing.T) {
		path := on(t, 3, "ls /opt/rke/etcd-snapshots/before-upgrade-* | tail -n 1")
		c.kubectl("delete", "secret", "precious").ok(t)
		on(t, 1, "truncate -s 999 "+path)
		on(t, 2, "rm "+path)
		c.set(t, "/kubernetes_version", "v1.33.4")
		c.slipway("etcd", "snapshot-restore", "--yes", "--name", path).ok(t)
		c.hasSecret(t)
		contains(t, c.slipway("version").ok(t), "v1.33.4")
		on(t, 1, "ls -d /var/lib/etcd/member.before-*/snap/db")
		c.kubectl("create", "configmap", "later").ok(t)
		if revision := c.kubectl("get", "configmap", "later", "-o", "jsonpath={.metadata.resourceVersion}").ok(t); must(strconv.Atoi(revision)) < 1e9 {
			t.Errorf("the revision is %s, so watchers would not resync", revision)
		}
	})
}

func TestStateAndSeeing(t *testing.T) {
	c, s := newCluster(t, "ecw", "w", "w"), steps{t}
	bare := on(t, 3, footprint)
	c.shape(t, "ecw w")
	c.merge(t, "services: {kube-api: {extra_env: [MY_TOKEN=hunter2]}}")
	s.do("up, through the Go API", func(t *testing.T) {
		execute(t.Context(), "../..", "", "go", "build", "-o", c.dir, "./docs/example").ok(t)
		contains(t, c.run("", "./example", "cluster.yml").ok(t), "Start etcd: 1 steps", "is ready; its kubeconfig is")
		c.members(t, "h1", "h1 h2")
		c.keepSecret(t)
	})
	s.do("a second run is told who holds the lock, and Ctrl-C stops between steps", func(t *testing.T) {
		c.merge(t, "services: {scheduler: {extra_env: [A=1]}, kubeproxy: {extra_env: [A=1]}}")
		r := c.interrupt(t, "h1: replace kube-scheduler", "kill -STOP $pid; slipway up; kill -TERM $pid; kill -CONT $pid")
		r.fails(t, "another run holds the lock: root on ", "h1: replace kube-scheduler (", "interrupted")
		lacks(t, r.stderr, "replace kube-proxy")
		c.up(t)
	})
	s.do("drift is found and repaired", func(t *testing.T) {
		on(t, 2, "docker stop kube-proxy; docker rm -f api-proxy")
		on(t, 1, "echo edited >/etc/kubernetes/audit-policy.yaml; rm /etc/kubernetes/ssl/kube-scheduler-key.pem")
		c.slipway("status").failsWith(t, "h2: kube-proxy is not running")
		r := c.slipway("plan", "--detailed-exitcode", "-o", "json")
		if contains(t, r.stdout, `"action": "start"`, `"subject": "api-proxy"`, "audit-policy.yaml", "kube-scheduler-key.pem"); r.code != 2 {
			t.Fatal(r)
		}
		c.up(t)
		c.settled(t)
	})
	s.do("state and kubeconfig lost, with the API down", func(t *testing.T) {
		state := c.read(t, "cluster.slipstate")
		on(t, 1, "docker rm -f kube-apiserver")
		c.delete(t, "cluster.slipstate", "kube_config_cluster.yml")
		c.up(t)
		same(t, "the state", state, c.read(t, "cluster.slipstate"))
		c.hasSecret(t)

		c.write(t, "cluster.slipstate", "{damaged")
		c.delete(t, "kube_config_cluster.yml")
		c.slipway("util", "get-kubeconfig").ok(t)
		c.hasSecret(t)
		c.slipway("util", "get-state-file").ok(t)
		same(t, "the state", state, c.read(t, "cluster.slipstate"))
	})
	s.do("a stale state", func(t *testing.T) {
		state, file := c.read(t, "cluster.slipstate"), c.read(t, "cluster.yml")
		before := c.containers(t)
		c.shape(t, "ecw w w")
		c.up(t)
		contains(t, c.containers(t), strings.TrimSpace(before))
		newer, newerFile := c.read(t, "cluster.slipstate"), c.read(t, "cluster.yml")
		c.write(t, "cluster.slipstate", state)
		c.write(t, "cluster.yml", file)
		c.refuses(t, "would be removed: h3")
		c.write(t, "cluster.yml", newerFile)
		contains(t, c.up(t).stderr, "is stale")
		same(t, "the state", newer, c.read(t, "cluster.slipstate"))
	})
	s.do("config fetch", func(t *testing.T) {
		r := c.slipway("config", "fetch", "--kubeconfig", "kube_config_cluster.yml")
		lacks(t, r.ok(t), "hunter2")
		c.write(t, "cluster.yml", strings.ReplaceAll(r.stdout, "[hidden]", "hunter2"))
		c.settled(t)
	})
	s.do("status, logs and the support bundle", func(t *testing.T) {
		c.healthy(t)
		contains(t, c.slipway("status", "-o", "prometheus").ok(t), `slipway_etcd_member_leader{cluster="`, `host="h3"} 1`)
		contains(t, c.slipway("logs", "h1", "kube-scheduler").ok(t), "Serving securely")
		contains(t, c.run("", "timeout", "--preserve-status", "2", "slipway", "logs", "h2", "api-proxy", "-f").ok(t), "Loading success")
		c.slipway("support-bundle", "-o", "bundle.tgz").ok(t)
		contains(t, c.run("", "tar", "tzf", "bundle.tgz").ok(t), "status.json", "h1/etcd.log", "h3/facts.json")
		lacks(t, c.run("", "tar", "xzOf", "bundle.tgz").ok(t), "hunter2", "PRIVATE KEY")
	})
	s.do("snapshots", func(t *testing.T) {
		on(t, 1, "rm -rf /opt/rke")
		same(t, "the name", "one", c.slipway("etcd", "snapshot-save", "--name", "one").ok(t))
		before := c.containers(t)
		on(t, 1, "head -c 5000 /opt/rke/etcd-snapshots/one.zip >/opt/rke/etcd-snapshots/short.zip")
		c.slipway("etcd", "snapshot-restore", "--name", "short").fails(t, "cut short")
		c.slipway("etcd", "snapshot-restore", "--name", "two").fails(t, "they have:", "one")
		same(t, "containers", before, c.containers(t))

		state := c.read(t, "cluster.slipstate")
		c.delete(t, "cluster.slipstate")
		on(t, 1, "rm /var/lib/slipway/state.json")
		c.slipway("util", "get-state-file").ok(t)
		same(t, "the state from the snapshot", state, c.read(t, "cluster.slipstate"))
	})
	s.do("a worker is removed", func(t *testing.T) {
		c.shape(t, "ecw w")
		c.up(t, "--yes")
		c.members(t, "h1", "h1 h2")
		same(t, "the removed host", bare, on(t, 3, footprint))
	})
	s.do("an encrypted state", func(t *testing.T) {
		c.run("", "env", "SLIPWAY_STATE_PASSPHRASE=sesame", "slipway", "up").ok(t)
		lacks(t, c.read(t, "cluster.slipstate")+c.read(t, "cluster.slipstate.previous"), "PRIVATE KEY")
		c.refuses(t, "it is encrypted")
		contains(t, c.run("", "env", "SLIPWAY_STATE_PASSPHRASE=sesame", "slipway", "up").ok(t), "Nothing to do")
	})
}

// failsWith is fails, for a command that reports on standard output.
func (r result) failsWith(t *testing.T, says ...string) {
	t.Helper()
	r.fails(t)
	contains(t, r.stdout, says...)
}
