//go:build lab

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/images"
)

// canalManifest returns Calico's manifest from the archive that LAB_IMAGES names, and skips the test without one.
func canalManifest(t *testing.T) string {
	t.Helper()
	long(t)
	if os.Getenv("LAB_IMAGES") == "" {
		t.Skip("the lab builds no Calico: LAB_IMAGES must name an archive of a cluster with the plugin canal")
	}
	archive := must(images.Open(os.Getenv("LAB_IMAGES")))
	defer archive.Close()
	_, sum := config.CalicoManifest(config.Canal)
	if archive.File(sum) == nil {
		t.Skip("the archive in LAB_IMAGES is not of a cluster with the plugin canal")
	}
	withAddOns(t)
	return string(archive.File(sum))
}

// guarded has a Service that only friends may reach, and on each node a friend and a stranger that keep trying.
// Each notes every try on its host, where the notes outlive the pod.
func guarded() string {
	const vault = `---
apiVersion: apps/v1
kind: Deployment
metadata: {name: vault}
spec:
  replicas: 2
  selector: {matchLabels: {app: vault}}
  template:
    metadata: {labels: {app: vault}}
    spec:
      terminationGracePeriodSeconds: 4
      containers:
        - name: vault
          image: ` + busybox + `
          command: [sh, -c, "echo gold >/tmp/index.html; exec httpd -f -h /tmp"]
          readinessProbe: {httpGet: {port: 80}, initialDelaySeconds: 5, periodSeconds: 2, timeoutSeconds: 3}
---
{apiVersion: v1, kind: Service, metadata: {name: vault}, spec: {clusterIP: 10.43.0.77, selector: {app: vault}, ports: [{port: 80}]}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: vault}
spec: {podSelector: {matchLabels: {app: vault}}, ingress: [{from: [{podSelector: {matchLabels: {app: friend}}}]}]}
`
	const visitor = `---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: WHO}
spec:
  selector: {matchLabels: {app: WHO}}
  template:
    metadata: {labels: {app: WHO}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: main
          image: ` + busybox + `
          command: [sh, -c, "while sleep 0.5; do timeout 3 wget -q -O - http://10.43.0.77 || echo refused; done >>/notes/WHO 2>/dev/null"]
          volumeMounts: [{name: notes, mountPath: /notes}]
      volumes: [{name: notes, hostPath: {path: /srv/notes, type: DirectoryOrCreate}}]
`
	return vault + strings.ReplaceAll(visitor, "WHO", "friend") + strings.ReplaceAll(visitor, "WHO", "stranger")
}

func (c *cluster) deployGuarded(t *testing.T) {
	t.Helper()
	c.apply(t, twoReplicas+guarded())
	for _, workload := range []string{"deployment/web", "deployment/vault", "daemonset/friend", "daemonset/stranger"} {
		c.kubectl("rollout", "status", workload, "--timeout=3m").ok(t)
	}
	c.friendsGetThrough(t)
}

func (c *cluster) friendsGetThrough(t *testing.T) {
	t.Helper()
	for host := 1; host <= c.hosts; host++ {
		eventually(t, time.Minute, func() result { return tryOn(host, "tail -n 4 /srv/notes/friend | xargs") }, is("gold gold gold gold"))
	}
}

// whileGuarded requires the policy to refuse every stranger, and the web Service to answer, while work runs.
// It returns how often a friend was refused.
func (c *cluster) whileGuarded(t *testing.T, work func()) (friendsRefused int) {
	t.Helper()
	notes := func(who string) (all string) {
		for host := 1; host <= c.hosts; host++ {
			all += on(t, host, "cat /srv/notes/"+who+"; : >/srv/notes/"+who) + "\n"
		}
		return all
	}
	notes("friend")
	notes("stranger")
	c.whileServing(t, work)
	c.friendsGetThrough(t)
	friends, strangers := notes("friend"), notes("stranger")
	t.Logf("strangers got through %d times, and were refused %d times; friends %d and %d times", strings.Count(strangers, "gold"),
		strings.Count(strangers, "refused"), strings.Count(friends, "gold"), strings.Count(friends, "refused"))
	if strings.Contains(strangers, "gold") || !strings.Contains(strangers, "refused") {
		t.Error("the policy was not enforced")
	}
	return strings.Count(friends, "refused")
}

func (c *cluster) addresses(t *testing.T) string {
	t.Helper()
	return c.kubectl("get", "pods", "-o",
		`jsonpath={range .items[*]}{.metadata.name} {.status.podIP} {.status.containerStatuses[*].containerID}{"\n"}{end}`).ok(t)
}

// moveToFlannel is killed on its second node, and run again. No pod of the user's may notice.
func (c *cluster) moveToFlannel(t *testing.T) {
	t.Helper()
	before := c.addresses(t)
	refused := c.whileGuarded(t, func() {
		c.killAt(t, "h2: replace Canal", 2*time.Second, "up --yes")
		c.up(t, "--yes")
	})
	if refused > 0 {
		t.Errorf("friends were refused %d times", refused)
	}
	same(t, "the pods", before, c.addresses(t))
	c.isOnFlannel(t)
}

func (c *cluster) isOnFlannel(t *testing.T) {
	t.Helper()
	c.settled(t)
	lacks(t, c.kubectl("get", "-A", "crds,daemonsets,deployments,configmaps,clusterroles,clusterrolebindings,serviceaccounts", "-o", "name").ok(t)+
		c.nodeFields(t, "{.metadata.labels}"), "calico", "canal")
	for host := 1; host <= c.hosts; host++ {
		same(t, "the CNI configuration", "10-slipway.conflist", on(t, host, "ls /etc/cni/net.d"))
		// The lab's kube-router writes back every IP set that it has seen, so only their use can be tested.
		lacks(t, on(t, host, "iptables-save; iptables-legacy-save"), "cali-", "cali:", "cali40")
	}
}

// mixPods starts pods on Flannel's bridge beside those that Calico attached, and has each kind call the other.
func (c *cluster) mixPods(t *testing.T) {
	t.Helper()
	old := strings.Fields(c.kubectl("get", "pods", "-l", "app=web", "-o", "jsonpath={.items[*].status.podIP}").ok(t))
	c.whileGuarded(t, func() {
		c.kubectl("scale", "deployment/vault", fmt.Sprint("--replicas=", 2*c.hosts)).ok(t)
		c.kubectl("rollout", "status", "deployment/vault", "--timeout=3m").ok(t)
		for pod := range strings.FieldsSeq(c.kubectl("get", "pods", "-l", "app=vault", "-o", "name").ok(t)) {
			for _, address := range old {
				same(t, "the answer", "ok", c.kubectl("exec", pod, "--", "timeout", "5", "wget", "-q", "-O", "-", "http://"+address).ok(t))
			}
		}
		c.kubectl("rollout", "restart", "daemonset/stranger").ok(t)
		c.kubectl("rollout", "status", "daemonset/stranger", "--timeout=3m").ok(t)
	})
	same(t, "addresses given twice", "", c.run("", "sh", "-c",
		`kubectl --kubeconfig kube_config_cluster.yml get pods -A -o jsonpath='{.items[*].status.podIP}' | xargs -n 1 | grep ^10.42 | sort | uniq -d`).ok(t))
	c.kubectl("scale", "deployment/vault", "--replicas=2").ok(t)
}

func TestCanal(t *testing.T) {
	manifest := canalManifest(t)
	t.Setenv("LAB_KUBERNETES", "1.33")
	lab(t, "build")
	t.Setenv("LAB_KUBERNETES", "1.34")
	c, s := newCluster(t, "ecw", "w"), steps{t}
	if !strings.Contains(c.read(t, "cluster.yml"), "calico_node:") {
		t.Skip("the lab uses an archive only for its own minor: save it with kubernetes_version 1.34")
	}
	c.write(t, "canal.yaml", manifest)
	c.merge(t, "{kubernetes_version: v1.33.4, network: {plugin: canal, manifest: canal.yaml}, ingress: {provider: none}, monitoring: {provider: none}}")
	const more = "; ipset list -n; ls -d /var/lib/calico /var/log/calico /run/calico /run/nodeagent 2>/dev/null || true"
	bare := on(t, 2, footprint+more)
	s.do("a new cluster", func(t *testing.T) {
		c.up(t)
		c.settled(t)
		c.deployGuarded(t)
		same(t, "a pod's MTU", "1450", c.kubectl("exec", "deployment/web", "--", "cat", "/sys/class/net/eth0/mtu").ok(t))
		c.slipway("check").ok(t)
	})
	s.do("an upgrade", func(t *testing.T) {
		c.set(t, "/kubernetes_version", "v1.34.3")
		c.whileGuarded(t, func() { c.up(t) })
	})
	s.do("a node is added and removed", func(t *testing.T) {
		lab(t, "up", "3")
		bare := on(t, 3, footprint+more)
		undo := c.set(t, "/nodes/-", "{address: 10.77.0.13, hostname_override: h3, user: admin, role: [worker]}")
		c.up(t)
		eventually(t, 2*time.Minute, func() result { return tryOn(3, "tail -n 1 /srv/notes/friend") }, is("gold"))
		undo()
		c.up(t, "--yes")
		same(t, "the removed host", bare, on(t, 3, footprint+more))
	})
	s.do("Calico's own policies keep it from moving", func(t *testing.T) {
		c.slipway("etcd", "snapshot-save", "--name", "with-canal").ok(t)
		c.apply(t, "{apiVersion: crd.projectcalico.org/v1, kind: GlobalNetworkPolicy, metadata: {name: default.mine}, spec: {selector: has(nothing)}}")
		c.set(t, "/network", "{plugin: flannel}")
		c.slipway("up", "--yes").fails(t, "globalnetworkpolicies.crd.projectcalico.org default.mine", "to keep Canal")
		c.kubectl("delete", "globalnetworkpolicies.crd.projectcalico.org", "default.mine").ok(t)
		c.slipway("up").fails(t, "nothing was changed", "--yes")
	})
	s.do("a node that cannot move goes back to Canal", func(t *testing.T) {
		defer c.merge(t, "{addon_timeout: 40s, system_images: {kube_router: "+busybox+"}}")()
		refused := c.whileGuarded(t, func() { c.slipway("up", "--yes").fails(t, "h1: ", "kube-router", "the node runs Canal again") })
		if refused > 0 {
			t.Errorf("friends were refused %d times", refused)
		}
	})
	s.do("the move to Flannel", c.moveToFlannel)
	s.do("old and new pods", func(t *testing.T) {
		c.mixPods(t)
		c.slipway("check").ok(t)
	})
	s.do("a snapshot from before the move", func(t *testing.T) {
		restored := c.slipway("etcd", "snapshot-restore", "--yes", "--name", "with-canal")
		restored.ok(t)
		contains(t, restored.stderr, "from before the move to Flannel")
		c.up(t)
		c.isOnFlannel(t)
		c.friendsGetThrough(t)
		c.whileGuarded(t, func() { c.slipway("check").ok(t) })
		on(t, 1, "rm -r /opt/rke")
	})
	s.do("a reboot", func(t *testing.T) {
		lab(t, "kill", "2")
		lab(t, "start", "2")
		on(t, 2, ": >/srv/notes/friend")
		eventually(t, 3*time.Minute, func() result { return tryOn(2, "tail -n 1 /srv/notes/friend") }, is("gold"))
		c.healthy(t)
	})
	s.do("remove", func(t *testing.T) {
		c.slipway("remove", "--force").ok(t)
		same(t, "the host", withoutVeths(bare), withoutVeths(on(t, 2, footprint+more)))
	})
}
