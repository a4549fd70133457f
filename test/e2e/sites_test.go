//go:build lab

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
)

const (
	// till serves what it has from a ConfigMap, a Secret, a local volume, and another static pod's name.
	till = `
{apiVersion: v1, kind: ConfigMap, metadata: {name: till, namespace: site}, data: {greeting: hello}}
---
{apiVersion: v1, kind: Secret, metadata: {name: till, namespace: site}, stringData: {pin: "4711"}}
---
apiVersion: v1
kind: Pod
metadata: {name: till, namespace: site, labels: {app: till}}
spec:
  terminationGracePeriodSeconds: 0
  containers:
    - name: main
      image: registry.lab/library/eclipse-mosquitto:2.0.21
      command:
        - sh
        - -ec
        - |
          echo >>/data/starts
          until mosquitto_pub -h mqtt.site.svc.cluster.local -q 1 -t sensors/till -m "start $(wc -l </data/starts)"; do sleep 1; done
          echo "$(cat /config/greeting) $(cat /secret/pin) $(wc -l </data/starts)" >/tmp/index.html
          exec httpd -f -p 80 -h /tmp
      ports: [{containerPort: 80, hostPort: 8080}]
      volumeMounts: [{name: config, mountPath: /config}, {name: secret, mountPath: /secret}, {name: data, mountPath: /data}]
  volumes:
    - {name: config, configMap: {name: till}}
    - {name: secret, secret: {secretName: till}}
    - {name: data, hostPath: {path: /var/lib/till, type: DirectoryOrCreate}}
`
	atSite = `
apiVersion: v1
kind: Pod
metadata: {name: NAME, labels: {app: NAME}}
spec:
  nodeSelector: {kubernetes.io/hostname: shop-7}
  tolerations: [{key: node-role.kubernetes.io/edge, operator: Exists} MORE]
  terminationGracePeriodSeconds: 0
  containers: [{name: main, image: ` + busybox + `, command: [sh, -c, "echo ok >/tmp/index.html; exec httpd -f -p 80 -h /tmp"]}]
---
{apiVersion: v1, kind: Service, metadata: {name: NAME}, spec: {selector: {app: NAME}, ports: [{port: 80}]}}
---
`
	subscriber = `
apiVersion: v1
kind: Pod
metadata: {name: subscriber}
spec:
  terminationGracePeriodSeconds: 0
  containers: [{name: main, image: "registry.lab/library/eclipse-mosquitto:2.0.21", command: [mosquitto_sub, -h, mqtt.hub, -q, "1", -v, -t, "sites/#"]}]
`
	// siteAddress is the address of the node at every site.
	siteAddress = "192.168.1.20"
)

// A site is a node's host, and the host that is its router.
type site struct{ node, router int }

// ship moves the node behind the router, which masquerades the node's connections, and lets nothing in.
func (s site) ship(t *testing.T) {
	t.Helper()
	on(t, s.router, `sysctl -q net.ipv4.ip_forward=1; iptables -t nat -A POSTROUTING -s 192.168.1.0/24 -o eth0 -j MASQUERADE
		iptables -I FORWARD -o lan -j DROP; iptables -I FORWARD -o lan -m conntrack --ctstate ESTABLISHED -j ACCEPT; iptables -I FORWARD -i lan -j ACCEPT`)
	on(t, s.node, "echo 'ip link set eth0 down; ip addr flush dev eth0' >>/etc/rc.local")
	lab(t, "kill", fmt.Sprint(s.node))
	s.powerOn(t)
}

func (s site) powerOn(t *testing.T) {
	t.Helper()
	lab(t, "start", fmt.Sprint(s.node))
	s.plugIn(t.Context()).ok(t)
}

// plugIn wires a host that has booted to its router. It fails if the host is wired already.
func (s site) plugIn(ctx context.Context) result {
	const script = `lab on "$2" test -e /run/docker.pid; ! ip -n "$0$2" link show lan 2>/dev/null || exit 1
		ip -n "$0$1" link del lan 2>/dev/null || true
		ip -n "$0$2" link add lan type veth peer name lan netns "$0$1"
		ip -n "$0$1" addr add 192.168.1.1/24 dev lan; ip -n "$0$1" link set lan up
		ip -n "$0$2" addr add ` + siteAddress + `/24 dev lan; ip -n "$0$2" link set lan up; ip -n "$0$2" route add default via 192.168.1.1`
	return execute(ctx, "", "", "sh", "-ec", script, "slipway-"+os.Getenv("LAB_NAME")+"-h", fmt.Sprint(s.router), fmt.Sprint(s.node))
}

// till asks the node's workload from the site's own network.
func (s site) till() result {
	return tryOn(s.router, `timeout 2 bash -c 'exec 3<>/dev/tcp/`+siteAddress+`/8080; printf "GET / HTTP/1.0\r\n\r\n" >&3; tail -n 1 <&3'`)
}

type siteStatus struct {
	Name                   string
	Pending, ThroughTunnel bool
	LastContact            time.Time
	PendingChanges         []string
}

func (c *cluster) siteStatus(t *testing.T, name string) siteStatus {
	t.Helper()
	var status struct{ Hosts []siteStatus }
	if err := json.Unmarshal([]byte(c.slipway("status", "-o", "json").ok(t)), &status); err != nil {
		t.Fatal(err)
	}
	return status.Hosts[slices.IndexFunc(status.Hosts, func(h siteStatus) bool { return h.Name == name })]
}

// copyExamples takes the manual's files, with the lab's registry and addresses.
func (c *cluster) copyExamples(t *testing.T) {
	inLab := strings.NewReplacer("docker.io/", "registry.lab/", "KEY", "00112233445566778899aabbccddeeff", "hub.example.com", "10.77.0.11")
	for _, name := range []string{"broker.yml", "shop-7.yml", "hub.yml", "sensor.yml"} {
		c.write(t, name, inLab.Replace(string(must(os.ReadFile("../../docs/edge/"+name)))))
	}
	c.write(t, "shop-8.yml", "{apiVersion: v1, kind: Secret, metadata: {name: bridge, namespace: site}, stringData: {none.conf: ''}}")
	c.write(t, "till.yml", till)
}

// The node boots with no DNS server, and gets one later, as from a router that is slower to start.
func TestASiteFindsItsControlPlaneByNameAfterABootWithNoDNS(t *testing.T) {
	long(t)
	t.Setenv("LAB_TUNNEL", "1")
	t.Cleanup(func() { lab(t, "down") })
	c := newCluster(t, "ecw", "w")
	c.run("", "sh", "-c", `printf 'Host cp.example\nHostName 10.77.0.11\n' >"$HOME/.ssh/config"`).ok(t)
	on(t, 2, "cp /etc/hosts /root/hosts; echo 10.77.0.11 cp.example >>/etc/hosts")
	c.set(t, "/nodes/0/address", "cp.example")
	c.set(t, "/nodes/0/internal_address", "10.77.0.11")
	c.set(t, "/nodes/1/edge", "true")
	c.up(t)
	on(t, 2, "cat /root/hosts >/etc/hosts; : >/etc/resolv.conf")
	lab(t, "kill", "2")
	lab(t, "start", "2")
	status := func() result { return c.run("", "sh", "-c", "slipway status || true") }
	lacks(t, status().ok(t), "SSH through the tunnel")
	image := on(t, 2, "docker inspect -f {{.Config.Image}} edge-dns")
	on(t, 1, `printf '.:53 {\nbind 10.77.0.11\nhosts {\n10.77.0.11 cp.example\n}\n}\n' >/root/Corefile
		docker run -d --rm --name dns --network host --user 0 -v /root/Corefile:/Corefile `+image+` -conf /Corefile`)
	on(t, 2, "echo nameserver 10.77.0.11 >/etc/resolv.conf")
	eventually(t, 2*time.Minute, status, func(out string) bool { return strings.Contains(out, "SSH through the tunnel") })
}

func TestSites(t *testing.T) {
	long(t)
	withAddOns(t)
	t.Setenv("LAB_TUNNEL", "1")
	t.Setenv("LAB_MQTT", "1")
	t.Setenv("LAB_KUBERNETES", "1.33")
	lab(t, "build")
	t.Setenv("LAB_KUBERNETES", "1.34")
	lab(t, "up", "5")
	t.Cleanup(func() {
		if os.Getenv("LAB_KEEP") == "" {
			lab(t, "down")
		}
	})
	c, s := newCluster(t, "ecw"), steps{t}
	seven, eight := site{2, 4}, site{3, 5}
	isReady := func(t *testing.T, want string, nodes ...string) {
		t.Helper()
		c.kubectl(append([]string{"wait", "node", "--for=condition=Ready=" + want, "--timeout=2m"}, nodes...)...).ok(t)
	}
	// Each container of a pod is one task, with a process of its own.
	tasks := func(t *testing.T) string { return on(t, seven.node, "docker exec containerd ctr tasks ls | sort") }
	received := func(t *testing.T, messages ...string) {
		t.Helper()
		eventually(t, time.Minute, func() result { return c.kubectl("logs", "subscriber") }, func(log string) bool {
			return !slices.ContainsFunc(messages, func(m string) bool { return !strings.Contains(log, "sites/shop-7/sensors/"+m) })
		})
	}
	bothThroughTunnel := func(t *testing.T) {
		t.Helper()
		eventually(t, time.Minute, func() result { return c.slipway("status") },
			func(out string) bool { return strings.Count(out, "SSH through the tunnel") == 2 })
	}

	s.do("two nodes are set up on the bench", func(t *testing.T) {
		c.write(t, "bare", on(t, eight.node, footprint))
		c.copyExamples(t)
		c.merge(t, `{kubernetes_version: v1.33.4, ingress: {provider: none}, addons_include: [hub.yml],
			pools: {shops: {edge: true, role: [worker], user: admin, static_pods: [broker.yml, till.yml]}},
			services: {kube-api: {extra_args: {default-unreachable-toleration-seconds: 5}}, kube-controller: {extra_args: {node-monitor-grace-period: 30s}}}}`)
		c.set(t, "/nodes/-", "{address: 10.77.0.12, hostname_override: shop-7, pool: shops, static_pods: [shop-7.yml]}")
		c.set(t, "/nodes/-", "{address: 10.77.0.13, hostname_override: shop-8, pool: shops, static_pods: [shop-8.yml]}")
		lacks(t, c.up(t).stderr, "do not ship")
		c.settled(t)
		c.apply(t, subscriber)
		same(t, "the mode of the Secrets' folder", "700", on(t, seven.node, "stat -c %a /etc/kubernetes/static-pod-data"))
		lacks(t, c.kubectl("-n", "site", "get", "pods", "-o", "yaml").ok(t), "4711")
	})
	s.do("shipped to two sites with one private address, both work", func(t *testing.T) {
		seven.ship(t)
		eight.ship(t)
		on(t, 1, "ip route add 192.168.1.0/24 via 10.77.0.14")
		if r := tryOn(1, "timeout 1 bash -c '</dev/tcp/"+siteAddress+"/22'"); r.code != 124 {
			t.Fatalf("the router does not drop what is for the node:\n%s", r)
		}
		bothThroughTunnel(t)
		c.settled(t)
		c.set(t, "/nodes/1/address", siteAddress)
		c.set(t, "/nodes/2/address", siteAddress)
		lacks(t, c.up(t).stderr, "pending", "replace")
		for _, name := range []string{"shop-7", "shop-8"} {
			contains(t, c.slipway("logs", name, "kubelet", "--tail", "10000").ok(t), name)
			same(t, "the pod's host", "till-"+name, c.kubectl("-n", "site", "exec", "till-"+name, "--", "hostname").ok(t))
			eventually(t, 2*time.Minute, func() result { return c.kubectl("top", "node", name) }, func(out string) bool { return strings.Contains(out, "Mi") })
		}
		t.Log(c.kubectl("top", "node").ok(t), "\n", c.slipway("status").ok(t))
		c.slipway("logs", siteAddress, "kubelet").fails(t, "stands for 2 nodes")
	})
	s.do("a pipeline with no state and no known hosts reaches the sites", func(t *testing.T) {
		c.run("", "sh", "-ec", `mkdir pipeline; cp *.yml pipeline; rm pipeline/kube_config*; : >"$HOME/.ssh/known_hosts"`).ok(t)
		r := c.run("", "sh", "-ec", "cd pipeline; slipway up")
		lacks(t, r.ok(t)+r.stderr, "pending")
	})
	s.do("pods there have the API, DNS and NetworkPolicy", func(t *testing.T) {
		pod := func(name, more string) string { return strings.NewReplacer("NAME", name, "MORE", more).Replace(atSite) }
		c.apply(t, pod("client", "")+pod("server", "")+pod("mobile", ", {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 1}"))
		c.awaitPods(t, "client", "server", "mobile")
		inClient := func(script string) result { return c.kubectl("exec", "client", "--", "sh", "-c", script) }
		const get = "timeout 3 wget -qO- http://server || echo blocked"
		eventually(t, time.Minute, func() result { return inClient(get) }, is("ok"))
		contains(t, inClient(`printf 'GET / HTTP/1.0\r\n\r\n' | nc -w 5 kubernetes.default 443`).ok(t), "HTTP request to an HTTPS server")
		if on(t, seven.node, `iptables -t nat -L SLIPWAY-LOCAL -nvx | awk '/dpt:443/ { print $1 }'`) == "0" {
			t.Error("the kubernetes Service does not lead through the node's proxy")
		}
		const policy = "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: closed, namespace: %s}, spec: {podSelector: {matchLabels: {app: %s}}}}"
		c.apply(t, fmt.Sprintf(policy, "default", "server"))
		eventually(t, time.Minute, func() result { return inClient(get) }, is("blocked"))
	})
	s.do("no policy can come to select a static pod", func(t *testing.T) {
		const policy = "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: closed, namespace: %s}, spec: {podSelector: %s}}"
		apply := func(namespace, selector string) result {
			return c.tryApply(fmt.Sprintf(policy, namespace, selector))
		}
		expression := func(text string) string { return "{matchExpressions: [{" + text + "}]}" }
		selecting := []string{
			"{}", "{matchLabels: {app: till}}", expression("key: app, operator: In, values: [a, till]"),
			expression("key: app, operator: NotIn, values: [a]"), expression("key: b, operator: NotIn, values: [a]"),
			expression("key: app, operator: Exists"), expression("key: b, operator: DoesNotExist"),
		}
		refusesAll := func() {
			for _, selector := range selecting {
				apply("site", selector).fails(t, "the policy selects the static pod site/", "static_pods")
			}
		}
		refusesAll()
		for _, selector := range []string{
			"{matchLabels: {app: till, b: a}}", expression("key: app, operator: In, values: [a]"),
			expression("key: app, operator: NotIn, values: [till, mqtt]"), expression("key: b, operator: Exists"),
			expression("key: app, operator: DoesNotExist"),
		} {
			apply("site", selector).ok(t)
		}
		refusesAll() // now as changes
		apply("kube-public", "{}").ok(t)

		c.kubectl("delete", "validatingadmissionpolicybinding", "slipway-static-pods").ok(t)
		eventually(t, 10*time.Second, func() result { return apply("site", "{matchLabels: {app: till}}") }, anything)
		c.unhealthy(t, "the NetworkPolicy closed selects the static pod site/till on shop-7")
		c.slipway("up").fails(t, "selects the static pod site/till")
		c.kubectl("-n", "site", "label", "networkpolicy", "closed", "a=b").ok(t)
		c.kubectl("-n", "site", "delete", "networkpolicy", "closed").ok(t)
		// An API server takes up to a second to load the binding that up has made again.
		eventually(t, 10*time.Second, func() result {
			return c.run(fmt.Sprintf(policy, "site", "{}"), "sh", "-c", "! kubectl --kubeconfig kube_config_cluster.yml apply --dry-run=server -f -")
		}, anything)
		refusesAll()
	})
	s.do("a pod reads a host's device", func(t *testing.T) {
		// A pseudo-terminal plays the serial device.
		on(t, seven.node, `touch /dev/ttyUSB0; (while sleep 1; do echo 250g; done | setsid script -qc 'mount --bind "$(tty)" /dev/ttyUSB0; sleep 600' /dev/null) >/dev/null 2>&1 &`)
		undo := c.set(t, "/nodes/1/static_pods/-", "sensor.yml")
		c.up(t)
		received(t, "scale 250g")
		undo()
		c.slipway("up").fails(t, "needs confirmation", "delete the static pod site/sensor")
		c.up(t, "--yes")
		c.settled(t)
	})
	s.do("a lost link evicts only the pod that asks for it", func(t *testing.T) {
		lab(t, "cut", fmt.Sprint(seven.router))
		isReady(t, "Unknown", "shop-7")
		leaving := func() result {
			return c.kubectl("get", "pods", "-o", `jsonpath={.items[?(@.metadata.deletionTimestamp)].metadata.name}`)
		}
		eventually(t, time.Minute, func() result { return tryOn(1, "docker logs kube-controller-manager 2>&1") },
			func(log string) bool { return strings.Contains(log, "the pod stays on its edge node") })
		lacks(t, leaving().ok(t), "client", "server")
		contains(t, c.kubectl("get", "pods").ok(t), "client", "server")
		eventually(t, time.Minute, func() result { return c.kubectl("get", "pods") }, func(out string) bool {
			return !strings.Contains(out, "mobile") || strings.Contains(out, "Terminating")
		})
		lab(t, "heal", fmt.Sprint(seven.router))
		isReady(t, "True", "shop-7")
		c.awaitPods(t, "client", "server")
		same(t, "the restarts", "0 0", c.kubectl("get", "pods", "client", "server", "-o", "jsonpath={.items[*].status.containerStatuses[*].restartCount}").ok(t))
		c.kubectl("delete", "pods", "client", "server").ok(t)
	})
	s.do("with no link, the workload is back within a minute of a power cut", func(t *testing.T) {
		lab(t, "cut", fmt.Sprint(seven.router))
		lab(t, "kill", fmt.Sprint(seven.node))
		booted := time.Now()
		seven.powerOn(t)
		eventually(t, time.Minute-time.Since(booted), seven.till, is("hello 4711 3"))
		t.Logf("the workload served %s after the power came on", time.Since(booted).Round(100*time.Millisecond))
		// The message that the workload has published must outlast one more power cut.
		eventually(t, time.Minute, func() result { return tryOn(seven.node, "sync; grep -c 'start 3' /var/lib/mqtt/mosquitto.db") }, anything)
		lab(t, "kill", fmt.Sprint(seven.node))
		seven.powerOn(t)
		eventually(t, time.Minute, seven.till, is("hello 4711 4"))
	})
	s.do("status says when the site was last heard of, and what it is behind on", func(t *testing.T) {
		undo := c.merge(t, "services: {kubeproxy: {extra_env: [MISSED=1]}}")
		defer undo()
		status := c.siteStatus(t, "shop-7")
		if ago := time.Since(status.LastContact); !status.Pending || fmt.Sprint(status.PendingChanges) != "[kube-proxy]" || ago < 10*time.Second || ago > 10*time.Minute {
			t.Errorf("%+v", status)
		}
		c.merge(t, "konnectivity: {port: 9132}")
		c.slipway("up").fails(t, "shop-8: ", "only the tunnel leads to this node")
	})
	s.do("the link heals: no pod restarts, and the messages arrive", func(t *testing.T) {
		before := tasks(t)
		lacks(t, c.kubectl("logs", "subscriber").ok(t), "start 3", "start 4")
		lab(t, "heal", fmt.Sprint(seven.router))
		received(t, "till start 3", "till start 4")
		c.healthy(t)
		bothThroughTunnel(t)
		contains(t, tasks(t), strings.Split(before, "\n")...)
		same(t, "the workload", "hello 4711 4", seven.till().ok(t))
		c.settled(t)
	})
	s.do("through the tunnel: a kubelet's setting, and a static pod's Secret", func(t *testing.T) {
		c.set(t, "/pools/shops/kubelet", "{config: {maxPods: 30}}")
		c.write(t, "till.yml", strings.Replace(till, "4711", "0815", 1))
		lacks(t, c.slipway("plan").ok(t), "0815")
		c.up(t)
		same(t, "the limits", "30 30", c.kubectl("get", "nodes", "shop-7", "shop-8", "-o", "jsonpath={.items[*].status.capacity.pods}").ok(t))
		eventually(t, 20*time.Second, seven.till, is("hello 0815 5"))
		lacks(t, on(t, seven.node, "grep -r . /etc/kubernetes/static-pod-data/site_till"), "4711")
	})
	s.do("a tunnel image that cannot start is rolled back by the node", func(t *testing.T) {
		defer c.set(t, "/system_images/konnectivity_agent", busybox)()
		r := c.slipway("up", "--limit", "shops")
		t.Log(r)
		r.fails(t, "shop-7: ", "the node rolled it back", "/proxy-agent")
		bothThroughTunnel(t)
	})
	s.do("the node undoes a change if the run does not come back", func(t *testing.T) {
		c.settled(t)
		agent := func() result {
			return tryOn(seven.node, "docker inspect -f {{.Id}} konnectivity-agent; docker ps -aqf name=tunnel-guard")
		}
		before := agent().ok(t)
		undo := c.merge(t, "konnectivity: {local_port: 9200}")
		const whenSwapping = `until lab on 2 test -L /opt/slipway/guard/new -a ! -e /opt/slipway/guard/done; do sleep 0.05; done; kill -9 $pid`
		c.interrupt(t, "shop-7: replace api-proxy", whenSwapping, "up --limit shop-7")
		undo()
		eventually(t, 3*time.Minute, agent, is(before))
		same(t, "the verdict", "undo", on(t, seven.node, "readlink /opt/slipway/guard/verdict"))
		bothThroughTunnel(t)
		c.settled(t)
	})
	s.do("through the tunnel: a minor upgrade", func(t *testing.T) {
		c.set(t, "/kubernetes_version", "v1.34.3")
		c.kubectl("delete", "pod", "subscriber").ok(t)
		lacks(t, c.up(t, "--yes").stderr, "pending")
		same(t, "the kubelets", "v1.34.3 v1.34.3 v1.34.3", c.kubectl("get", "nodes", "-o", "jsonpath={.items[*].status.nodeInfo.kubeletVersion}").ok(t))
	})
	s.do("through the tunnel: a rotation of the CAs", func(t *testing.T) {
		trusted := on(t, eight.node, "cat /etc/kubernetes/ssl/kube-apiserver-requestheader-ca.pem")
		r := c.slipway("cert", "rotate", "--rotate-ca", "--force")
		contains(t, r.ok(t), "is done")
		lacks(t, r.stderr, "pending")
		t.Logf("the rotation took %s", r.took.Round(time.Second))
		lacks(t, on(t, eight.node, "cat /etc/kubernetes/ssl/kube-apiserver-requestheader-ca.pem"), trusted)
		c.certificates(t)
		bothThroughTunnel(t)
		eventually(t, 2*time.Minute, func() result { return c.kubectl("top", "pod", "-n", "site", "till-shop-8") }, anything)
	})
	s.do("through the tunnel: a command and a reboot", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go func() {
			for ctx.Err() == nil && eight.plugIn(ctx).code != 0 {
				<-time.After(time.Second)
			}
		}()
		boots := on(t, eight.node, "wc -l </var/log/boots")
		contains(t, c.slipway("maintain", "--yes", "--reboot", "--limit", "shop-8", "--", "hostname").ok(t), "shop-8")
		if on(t, eight.node, "wc -l </var/log/boots") == boots {
			t.Error("the host has not rebooted")
		}
		c.healthy(t)
	})
	s.do("through the tunnel: one node is removed, and then the cluster", func(t *testing.T) {
		withoutNetwork := func(text string) string {
			return strings.Join(slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool {
				return strings.Contains(line, "lan") || strings.Contains(line, "eth0")
			}), "\n")
		}
		isBare := func(t *testing.T, host int) {
			t.Helper()
			eventually(t, 30*time.Second, func() result { return tryOn(host, footprint+"; ip -o addr | grep slipway || true") },
				func(now string) bool { return withoutNetwork(now) == withoutNetwork(c.read(t, "bare")) })
		}
		c.edit(t, must(jsonpatch.DecodePatch([]byte(`[{"op": "remove", "path": "/nodes/2"}]`))).Apply)
		c.up(t, "--yes")
		isBare(t, eight.node)
		c.slipway("remove", "--yes").ok(t)
		isBare(t, seven.node)
	})
}
