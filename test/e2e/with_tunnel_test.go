//go:build lab

package e2e

import (
	"testing"
	"time"
)

// Hosted control planes and edge nodes share a cluster here. TestHosted and TestEdge have their rarer cases.
// Its file sorts last, so that `make test` has compiled Konnectivity by now.
func TestHostedAndEdge(t *testing.T) {
	t.Setenv("LAB_TUNNEL", "1")
	lab(t, "up", "4")
	t.Cleanup(func() { lab(t, "down") })
	c, s := newCluster(t, "ecw"), steps{t}
	hosted := c.hostedIn(t, "one", "{replicas: 1, service_type: NodePort, advertise_address: 10.77.0.11, "+
		"etcd: {replicas: 1, node_selector: {kubernetes.io/hostname: h1}, storage: {type: hostPath}}}")
	s.do("a cluster with an edge node", func(t *testing.T) {
		behindNAT(t)
		c.set(t, "/nodes/-", edgeNode)
		c.up(t)
		c.settled(t)
	})
	s.do("the API reaches a pod on the edge node through NAT", func(t *testing.T) {
		c.deployWebhook(t, "edge")
		if r := tryOn(1, "timeout 1 bash -c '</dev/tcp/192.168.77.2/10250'"); r.code != 124 {
			t.Fatalf("the router does not drop what is for the edge node:\n%s", r)
		}
		c.reachesPod(t)
		contains(t, c.slipway("status").ok(t), "edge, connected")
	})
	s.do("with no way in, the tunnel carries a static pod and a change to itself", func(t *testing.T) {
		c.set(t, "/nodes/1/bastion_host", "null")
		c.set(t, "/nodes/1/static_pods", `[{apiVersion: v1, kind: Pod, metadata: {name: local}, spec: {containers: [{name: main, image: "`+busybox+`", command: [sleep, "9999"]}]}}]`)
		c.up(t)
		contains(t, c.kubectl("exec", "local-edge", "--", "nslookup", "webhook.default.svc.cluster.local").ok(t), "Address: 10.43.")
		before := on(t, 3, "docker inspect -f {{.Id}} konnectivity-agent")
		c.slipway("cert", "rotate", "--service", "konnectivity-agent").ok(t)
		lacks(t, on(t, 3, "docker inspect -f {{.Id}} konnectivity-agent"), before)
		same(t, "the guard's verdict", "keep", on(t, 3, "readlink /opt/slipway/guard/verdict"))
		contains(t, c.slipway("status").ok(t), "SSH through the tunnel")
	})
	s.long("check tries logs and exec on the edge node, and skips its network", func(t *testing.T) {
		report := c.check(t, oneNodeWithoutAddOns)
		contains(t, report.text, "logs and exec on 2 nodes", "edge: pods on an edge node")
	})
	s.do("an edge node that is offline fails no run", func(t *testing.T) {
		lab(t, "cut", "4")
		defer lab(t, "heal", "4")
		r := c.up(t)
		contains(t, r.stderr, "edge is pending")
		contains(t, r.stdout, "Pending: edge.")
		if testing.Short() {
			return
		}
		c.merge(t, "addon_timeout: 6m")
		c.slipway("plan", "--out", "saved").ok(t)
		c.up(t, "--plan", "saved")
	})
	s.do("a hosted control plane with a worker, and its lock", func(t *testing.T) {
		hosted.shape(t, "- w")
		hosted.merge(t, "services: {etcd: {backup_config: {enabled: true}}}")
		hosted.slipway("plan", "--out", "saved").ok(t)
		hosted.run("", "bash", "-c", `slipway up --plan saved 2>log & pid=$!
			until grep -q 'create etcd' log; do kill -0 $pid || { cat log; exit 1; }; sleep 0.1; done
			slipway up 2>second; wait $pid || { cat log; exit 1; }`).ok(t)
		contains(t, hosted.read(t, "second"), "another run holds it")
		hosted.keepSecret(t)
		hosted.hostedMembers(t, "etcd-0")
	})
	s.do("the hosted API reaches a pod, which has DNS", func(t *testing.T) {
		hosted.deployWebhook(t, "h2")
		hosted.reachesPod(t)
		hosted.dnsFollows(t, "webhook")
	})
	s.long("a saved plan changes the hosted control plane", func(t *testing.T) {
		hosted.merge(t, "services: {kube-api: {extra_args: {event-ttl: 3h}, extra_env: [API_TOKEN=not-for-plans]}}")
		shown := hosted.slipway("plan", "--out", "saved").ok(t)
		t.Log(shown)
		contains(t, shown, "# restart Deployment one/kube-apiserver in the host cluster", "- --event-ttl=3h")
		lacks(t, shown+hosted.read(t, "saved"), "not-for-plans", "PRIVATE KEY", "$API_TOKEN\\\"")
		hosted.up(t, "--plan", "saved")
		hosted.settled(t)
	})
	s.long("check passes with a hosted control plane", func(t *testing.T) { hosted.check(t, oneNodeWithoutAddOns) })
	s.do("the hosted cluster is removed, after a yes", func(t *testing.T) {
		hosted.slipway("remove", "--delete-volumes").fails(t, "the namespace one", "--yes")
		hosted.slipway("remove", "--yes", "--delete-volumes").ok(t)
		eventually(t, time.Minute, func() result { return c.kubectl("-n", "one", "get", "all,secrets,leases", "-o", "name") }, is(""))
		same(t, "etcd's files", "", on(t, 1, "find /var/lib/slipway-hosted -type f"))
		same(t, "the worker's containers", "", on(t, 2, "docker ps -aq"))
	})
}
