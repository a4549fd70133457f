//go:build lab

package e2e

import (
	"encoding/base64"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

// webhook refuses each ConfigMap with a label. HAProxy is the one program in the lab's images that can play it.
const webhook = `
apiVersion: v1
kind: ConfigMap
metadata: {name: webhook}
data:
  haproxy.cfg: |
    global
      maxconn 100
    frontend review
      mode http
      timeout client 30s
      bind :8443 ssl crt /keys/both.pem
      option http-buffer-request
      http-request set-var(txn.uid) req.body,json_query('$.request.uid')
      http-request return status 200 content-type application/json lf-file /config/answer
  answer: '{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": {"uid": "%%[var(txn.uid)]", "allowed": false, "status": {"message": "the webhook says no"}}}'
---
apiVersion: v1
kind: Pod
metadata: {name: webhook, labels: {app: webhook}}
spec:
  nodeSelector: {kubernetes.io/hostname: %[1]s}
  tolerations: [{key: node-role.kubernetes.io/edge, operator: Exists}, {key: node.kubernetes.io/unreachable, operator: Exists}, {key: node.kubernetes.io/not-ready, operator: Exists}]
  terminationGracePeriodSeconds: 0
  containers:
    - name: main
      image: %[2]s
      command: [sh, -c, "echo started; exec haproxy -f /config/haproxy.cfg"]
      volumeMounts: [{name: config, mountPath: /config}, {name: keys, mountPath: /keys}]
  volumes: [{name: config, configMap: {name: webhook}}, {name: keys, secret: {secretName: webhook}}]
---
{apiVersion: v1, kind: Service, metadata: {name: webhook}, spec: {selector: {app: webhook}, ports: [{port: 443, targetPort: 8443}]}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: webhook}
webhooks:
  - name: no.example.com
    objectSelector: {matchLabels: {reviewed: "true"}}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
    clientConfig: {service: {namespace: default, name: webhook}, caBundle: %[3]s}
    admissionReviewVersions: [v1]
    sideEffects: None
`

func (c *cluster) deployWebhook(t *testing.T, node string) {
	t.Helper()
	c.run("", "sh", "-ec", `openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=webhook -addext subjectAltName=DNS:webhook.default.svc -keyout hook.key -out hook.crt
		cat hook.crt hook.key >both.pem`).ok(t)
	c.kubectl("create", "secret", "generic", "webhook", "--from-file=both.pem").ok(t)
	image := regexp.MustCompile(`api_proxy: (\S+)`).FindStringSubmatch(c.read(t, "cluster.yml"))[1]
	c.apply(t, fmt.Sprintf(webhook, node, image, base64.StdEncoding.EncodeToString([]byte(c.read(t, "hook.crt")))))
	c.awaitPods(t, "webhook")
}

// reachesPod requires logs, exec and the webhook to work. The flags are kubectl's.
func (c *cluster) reachesPod(t *testing.T, flags ...string) {
	t.Helper()
	kubectl := func(args ...string) result { return c.kubectl(slices.Concat(flags, args)...) }
	eventually(t, time.Minute, func() result { return kubectl("logs", "webhook") }, func(log string) bool { return strings.Contains(log, "started") })
	eventually(t, 20*time.Second, func() result { return kubectl("exec", "webhook", "--", "hostname") }, is("webhook"))
	c.write(t, "reviewed", "kind: ConfigMap\napiVersion: v1\nmetadata: {name: a, labels: {reviewed: 'true'}}")
	eventually(t, 20*time.Second, func() result {
		r := kubectl("create", "-f", "reviewed")
		return result{command: r.command, stdout: r.stderr}
	}, func(said string) bool { return strings.Contains(said, "the webhook says no") })
}

// edgeNode is host 3, once it is [behindNAT].
const edgeNode = "{address: 192.168.77.2, hostname_override: edge, user: admin, role: [worker], edge: true, bastion_host: {address: 10.77.0.14, user: admin}}"

// behindNAT wires host 3 to host 4 alone, which masquerades its connections and drops every one that is for it.
func behindNAT(t *testing.T) {
	t.Helper()
	namespace := "slipway-" + os.Getenv("LAB_NAME") + "-h"
	execute(t.Context(), "", "", "ip", "-n", namespace+"3", "link", "add", "lan", "type", "veth", "peer", "name", "lan", "netns", namespace+"4").ok(t)
	on(t, 4, `ip addr add 192.168.77.1/24 dev lan; ip link set lan up; sysctl -q net.ipv4.ip_forward=1
		iptables -t nat -A POSTROUTING -s 192.168.77.0/24 -o eth0 -j MASQUERADE
		iptables -I FORWARD -o lan -j DROP; iptables -I FORWARD -o lan -m conntrack --ctstate ESTABLISHED -j ACCEPT; iptables -I FORWARD -i lan -j ACCEPT`)
	on(t, 3, "ip link set eth0 down; ip addr flush dev eth0; ip addr add 192.168.77.2/24 dev lan; ip link set lan up; ip route add default via 192.168.77.1")
	on(t, 1, "ip route add 192.168.77.0/24 via 10.77.0.14")
}

func TestAnEdgeNodeOfTheLastRelease(t *testing.T) {
	long(t)
	old := buildLastRelease(t, t.TempDir())
	t.Setenv("LAB_TUNNEL", "1")
	lab(t, "up", "4")
	t.Cleanup(func() { lab(t, "down") })
	c := newCluster(t, "ecw")
	behindNAT(t)
	c.set(t, "/nodes/-", edgeNode)
	c.run("", old, "up").ok(t)
	c.deployWebhook(t, "edge")
	pod := func() string {
		return c.kubectl("get", "pod", "webhook", "-o", "jsonpath={.status.containerStatuses[*].containerID}").ok(t)
	}
	before := pod()
	lacks(t, c.up(t).stderr, "do not ship", "pending")
	c.set(t, "/nodes/1/bastion_host", "null")
	contains(t, c.slipway("status").ok(t), "SSH through the tunnel")
	c.reachesPod(t)
	same(t, "the pod", before, pod())
	eventually(t, 2*time.Minute, func() result { return c.kubectl("get", "pod", "webhook", "-o", "jsonpath={.status.hostIP}") }, is("10.44.0.1"))
}

func TestEdge(t *testing.T) {
	long(t)
	t.Setenv("LAB_TUNNEL", "1")
	lab(t, "up", "4")
	t.Cleanup(func() { lab(t, "down") })
	c, s := newCluster(t, "ecw", "c"), steps{t}
	second := "--server=https://10.77.0.12:6443"
	isReady := func(t *testing.T, want string) {
		t.Helper()
		c.kubectl("wait", "node/edge", "--for=condition=Ready="+want, "--timeout=90s").ok(t)
	}
	s.do("the tunnel is turned on with no outage", func(t *testing.T) {
		behindNAT(t)
		c.write(t, "bare", on(t, 3, footprint))
		c.merge(t, "authentication: {strategy: x509|token, token: {user: robot, groups: [viewers]}}")
		c.up(t)
		lacks(t, c.containers(t), "konnectivity")
		c.set(t, "/nodes/-", edgeNode)
		undo := c.merge(t, "konnectivity: {port: 10250}")
		c.slipway("up").fails(t, "konnectivity.port", "taken by Kubernetes")
		undo()
		c.merge(t, "konnectivity: {port: 9132, local_port: 9200}")
		contains(t, c.slipway("plan").ok(t), "create konnectivity-server", "Roll kube-apiserver (1 at a time)", "--egress-selector-config-file")
		c.withoutOutage(t, []int{1, 2}, func() { c.up(t) })
		c.settled(t)
	})
	s.do("the static token works", func(t *testing.T) {
		c.write(t, "robot", c.slipway("kubeconfig", "--static-token").ok(t))
		contains(t, c.run("", "kubectl", "--kubeconfig", "robot", "auth", "whoami").ok(t), "robot", "viewers")
		c.run("", "kubectl", "--kubeconfig", "robot", "get", "secrets").fails(t, "forbidden")
	})
	s.do("only its own work runs there, and the API reaches that through NAT", func(t *testing.T) {
		c.apply(t, twoReplicas)
		c.deployWebhook(t, "edge")
		same(t, "its pods", "webhook", c.kubectl("get", "pods", "-A", "--field-selector=spec.nodeName=edge", "-o", "jsonpath={.items[*].metadata.name}").ok(t))
		contains(t, c.kubectl("get", "node", "edge", "-o", "jsonpath={.metadata.labels} {.spec.taints}").ok(t), `"node-role.kubernetes.io/edge":"true"`, `"key":"node-role.kubernetes.io/edge"`)
		if r := tryOn(1, "timeout 2 bash -c '</dev/tcp/192.168.77.2/10250'"); r.code != 124 {
			t.Fatalf("the router does not drop what is for the edge node:\n%s", r)
		}
		c.reachesPod(t)
		c.reachesPod(t, second)
		contains(t, c.kubectl("exec", "webhook", "--", "sh", "-c", "cat /etc/resolv.conf; nc -w 5 10.77.0.1 443 </dev/null").ok(t), "nameserver 10.43.0.10")
		// What is for the other nodes never goes by way of the edge.
		c.kubectl("rollout", "status", "deployment/web", "--timeout=2m").ok(t)
		for range 10 {
			c.kubectl("get", "--raw", "/api/v1/namespaces/default/services/web/proxy/").ok(t)
		}
		contains(t, c.slipway("status").ok(t), "edge, connected")
	})
	s.do("with a control-plane host off", func(t *testing.T) {
		lab(t, "kill", "2")
		c.reachesPod(t)
		// An agent that starts now must not wait for the server that is gone.
		on(t, 3, "docker restart konnectivity-agent")
		c.reachesPod(t)
		lab(t, "start", "2")
		c.reachesPod(t, second)
	})
	s.do("a cut of two minutes fails no run, and restarts no pod", func(t *testing.T) {
		pod := func() string {
			return c.kubectl("get", "pod", "webhook", "-o", "jsonpath={.metadata.uid} {.status.containerStatuses[*]['containerID', 'restartCount']}").ok(t)
		}
		before, over := pod(), time.After(2*time.Minute)
		lab(t, "cut", "4")
		isReady(t, "Unknown")
		c.merge(t, "services: {kubeproxy: {extra_env: [MISSED=1]}}")
		contains(t, c.up(t).stderr, "edge is pending")
		contains(t, c.slipway("status").ok(t), "pending, not connected")
		<-over
		lab(t, "heal", "4")
		isReady(t, "True")
		c.reachesPod(t)
		same(t, "the pod", before, pod())
		c.up(t)
		contains(t, on(t, 3, "docker inspect kube-proxy"), "MISSED=1")
		c.settled(t)
	})
	s.do("one that only the workstation reaches is pending too", func(t *testing.T) {
		on(t, 4, "iptables -I FORWARD -i lan -j DROP")
		defer on(t, 4, "iptables -D FORWARD -i lan -j DROP")
		contains(t, c.up(t).stderr, "edge is pending, and a later run will update it: no link to the control plane")
	})
	s.do("the old CA is not dropped while it is behind", func(t *testing.T) {
		lab(t, "cut", "4")
		contains(t, c.slipway("cert", "rotate", "--rotate-ca").paused(t), "has paused", "edge nodes are offline")
		contains(t, c.slipway("cert", "rotate", "--finish").paused(t), "the old ones are still trusted", "\n  edge\n")
		same(t, "the phase", "switch", c.state(t).Rotations.CA.Phase)
		contains(t, c.slipway("cert", "rotate", "--finish", "--force").ok(t), "is done")
		lab(t, "heal", "4")
		c.up(t)
		c.reachesPod(t)
		c.certificates(t)
	})
	s.do("with the last edge node, the tunnel goes", func(t *testing.T) {
		c.kubectl("delete", "pod", "webhook").ok(t)
		c.shape(t, "ecw c")
		c.up(t, "--yes")
		c.settled(t)
		lacks(t, c.containers(t), "konnectivity")
		same(t, "the edge host", c.read(t, "bare"), on(t, 3, footprint))
		c.kubectl("logs", "deployment/web").ok(t)
	})
}
