//go:build lab

package e2e

import (
	"strings"
	"testing"
	"time"
)

func TestASiteOfAHostedControlPlane(t *testing.T) {
	long(t)
	t.Setenv("LAB_TUNNEL", "1")
	lab(t, "up", "4")
	t.Cleanup(func() { lab(t, "down") })
	host, s := newCluster(t, "ecw"), steps{t}
	c := host.hostedIn(t, "one", "{replicas: 2, service_type: NodePort, advertise_address: 10.77.0.11, "+
		"etcd: {replicas: 1, storage: {type: hostPath}}}")
	throughTunnel := func(t *testing.T) {
		t.Helper()
		eventually(t, time.Minute, func() result { return c.slipway("status") },
			func(out string) bool { return strings.Contains(out, "SSH through the tunnel") })
	}
	s.do("the node is set up on the bench, and shipped", func(t *testing.T) {
		host.up(t)
		behindNAT(t)
		c.write(t, "bare", on(t, 3, footprint))
		c.shape(t, "- w")
		c.set(t, "/nodes/-", edgeNode)
		lacks(t, c.up(t).stderr, "do not ship")
		c.set(t, "/nodes/1/bastion_host", "null")
		throughTunnel(t)
		contains(t, c.slipway("logs", "edge", "kubelet", "--tail", "10000").ok(t), "edge")
		c.run("", "sh", "-ec", `mkdir ../pipeline; cp cluster.yml ../pipeline; : >"$HOME/.ssh/known_hosts"`).ok(t)
		r := c.run("", "sh", "-ec", "cd ../pipeline; slipway status")
		contains(t, r.ok(t), "SSH through the tunnel")
	})
	s.do("forwarding the pod's port is not enough to use the tunnel", func(t *testing.T) {
		keys := c.state(t).PKI.Leaves
		answer := func(leaf string) string {
			c.write(t, "client.pem", keys[leaf].Certificate+keys[leaf].Key)
			return c.run("", "bash", "-c", `kubectl --kubeconfig ../kube_config_cluster.yml -n one port-forward deploy/kube-apiserver 18135:8135 >forwarded 2>&1 & pid=$!
				until grep -q Forwarding forwarded; do kill -0 $pid || exit 1; sleep 0.1; done
				timeout 3 openssl s_client -quiet -connect 127.0.0.1:18135 ${0:+-cert client.pem} </dev/null 2>/dev/null | wc -c
				kill $pid 2>/dev/null; wait $pid; rm forwarded`, leaf).ok(t)
		}
		// A gRPC server speaks first.
		if answer("kube-apiserver-proxy-client") == "0" {
			t.Error("the right key gets no answer")
		}
		for _, leaf := range []string{"", "konnectivity-agent@edge", "kube-node@edge"} {
			same(t, "the bytes for "+leaf, "0", answer(leaf))
		}
	})
	s.do("a kubelet's setting, and a tunnel image that cannot start", func(t *testing.T) {
		c.set(t, "/nodes/1/kubelet", "{config: {maxPods: 30}}")
		lacks(t, c.up(t).stderr, "is pending")
		same(t, "the limit", "30", c.kubectl("get", "node", "edge", "-o", "jsonpath={.status.capacity.pods}").ok(t))
		undo := c.set(t, "/system_images/konnectivity_agent", busybox)
		c.slipway("up", "--limit", "edge").fails(t, "the node rolled it back")
		undo()
		throughTunnel(t)
		defer c.merge(t, "konnectivity: {port: 9132}")()
		c.slipway("up").fails(t, "only the tunnel leads to this node")
	})
	s.do("a rotation of the CAs, which replaces the tunnel's servers", func(t *testing.T) {
		const ca = "cat /etc/kubernetes/ssl/kube-apiserver-requestheader-ca.pem"
		trusted := on(t, 3, ca)
		r := c.slipway("cert", "rotate", "--rotate-ca", "--force")
		contains(t, r.ok(t), "is done")
		lacks(t, r.stderr, "is pending")
		lacks(t, on(t, 3, ca), trusted)
		throughTunnel(t)
	})
	s.do("a restore, which stops the tunnel", func(t *testing.T) {
		c.slipway("etcd", "snapshot-save", "--name", "first").ok(t)
		const kubelet = "docker inspect -f {{.Id}} kubelet"
		before := on(t, 3, kubelet)
		c.slipway("etcd", "snapshot-restore", "--yes", "--name", "first").ok(t)
		lacks(t, on(t, 3, kubelet), before)
		throughTunnel(t)
		c.settled(t)
	})
	s.do("remove cleans the site", func(t *testing.T) {
		c.slipway("remove", "--yes", "--delete-volumes").ok(t)
		eventually(t, 30*time.Second, func() result { return tryOn(3, footprint) }, is(c.read(t, "bare")))
	})
}
