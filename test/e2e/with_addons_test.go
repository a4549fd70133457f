//go:build lab

package e2e

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

// serveDNS gives one address for every name.
func serveDNS(t *testing.T, last byte) (address string) {
	conn := must(inLab(func() (net.PacketConn, error) { return net.ListenPacket("udp", "10.77.0.1:0") }))
	t.Cleanup(func() { _ = conn.Close() })
	listener := must(inLab(func() (net.Listener, error) { return net.Listen("tcp", conn.LocalAddr().String()) }))
	t.Cleanup(func() { _ = listener.Close() })
	answer := func(query []byte) []byte {
		var m dnsmessage.Message
		if m.Unpack(query) != nil || len(m.Questions) == 0 {
			return nil
		}
		header := dnsmessage.ResourceHeader{Name: m.Questions[0].Name, Class: dnsmessage.ClassINET}
		m.Response, m.Additionals, m.Answers = true, nil, []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AResource{A: [4]byte{192, 0, 2, last}}}}
		return must(m.Pack())
	}
	go func() {
		for query := make([]byte, 1500); ; {
			n, from, err := conn.ReadFrom(query)
			if err != nil {
				return
			}
			_, _ = conn.WriteTo(answer(query[:n]), from)
		}
	}()
	go func() {
		for query := make([]byte, 1500); ; {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			if n, _ := io.ReadAtLeast(client, query, 14); n > 2 {
				reply := answer(query[2:n])
				_, _ = client.Write(append([]byte{0, byte(len(reply))}, reply...))
			}
			_ = client.Close()
		}
	}()
	return conn.LocalAddr().String()
}

func ingress(host, class string) string {
	return fmt.Sprintf(`---
{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: %s}, spec: {ingressClassName: %s,
  rules: [{host: %[1]s, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}]}}
`, host, class)
}

const (
	widget = `{apiVersion: example.com/v1, kind: Widget, metadata: {name: one, namespace: shop}, spec: {text: "{{ .Kept }} $HOME"}}`
	shop   = `
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`
)

// Its file sorts late, so that `make test` has compiled the add-ons by now.
func TestAddOns(t *testing.T) {
	withAddOns(t)
	c, s := newCluster(t, "ecw", "w"), steps{t}
	bare := on(t, 2, footprint+"; ip -o addr show dev lo; ipset list -n")
	visit := func(script string) func() result {
		return func() result { return c.kubectl("exec", "visitor", "--", "sh", "-c", script) }
	}
	const reaches, isBlocked = "wget -q -T 2 -O - http://web", "nslookup -type=a web.default.svc.cluster.local && ! wget -q -T 2 -O - http://web"
	s.do("up, with host-gw and a DNS cache", func(t *testing.T) {
		c.merge(t, fmt.Sprintf(`{network: {mtu: 1300, options: {flannel_backend_type: host-gw, flannel_iface: eth0}},
			dns: {reversecidrs: [10.43.0.0/24], upstreamnameservers: [%q], stubdomains: {corp.example: [%q]}, nodelocal: {ip_address: 169.254.20.10}, linear_autoscaler_params: {nodes_per_replica: 0.7}},
			ingress: {provider: nginx, options: {proxy-body-size: 8m, use-forwarded-headers: "true", use-geoip: "true"}, extra_args: {accesslog: ""},
				extra_envs: [{name: TZ, value: UTC}], extra_volumes: [{name: v, emptyDir: {}}], extra_volume_mounts: [{name: v, mountPath: /v}]}}`, serveDNS(s.t, 1), serveDNS(s.t, 2)))
		contains(t, c.up(t).stderr, "ingress-nginx is retired", "options.use-geoip")
		c.settled(t)
		c.apply(t, twoReplicas+"---"+visitor)
		c.awaitPods(t, "visitor")
		same(t, "the MTU", "1300", visit("cat /sys/class/net/eth0/mtu")().ok(t))
		contains(t, visit("nslookup -type=a a.example. ; nslookup -type=a a.corp.example.")().ok(t), "169.254.20.10", "192.0.2.1\n", "192.0.2.2")
		same(t, "DNS replicas", "3", c.kubectl("get", "deployment", "-n", "kube-system", "coredns", "-o", "jsonpath={.status.readyReplicas}").ok(t))
		// Of two Services, only the one in reversecidrs is known by its address.
		c.apply(t, "{apiVersion: v1, kind: Service, metadata: {name: inside}, spec: {clusterIP: 10.43.0.9, ports: [{port: 80}]}}")
		c.apply(t, "{apiVersion: v1, kind: Service, metadata: {name: outside}, spec: {clusterIP: 10.43.255.9, ports: [{port: 80}]}}")
		eventually(t, time.Minute, visit("nslookup -type=a outside.default.svc.cluster.local && nslookup 10.43.0.9 | grep inside.default"), anything)
		lacks(t, visit("nslookup 10.43.255.9")().stdout, "outside")
		defer c.merge(t, "network: {options: {flannel_backend_type: vxlan}}")()
		c.refuses(t, "backend changes")
	})
	s.do("only one DNS pod may be evicted at a time", func(t *testing.T) {
		c.kubectl("wait", "-n", "kube-system", "pdb/coredns", "--for=jsonpath={.status.disruptionsAllowed}=1").ok(t)
		c.kubectl("cordon", "h1", "h2").ok(t)
		defer c.kubectl("uncordon", "h1", "h2")
		pods := strings.Fields(c.kubectl("get", "pods", "-n", "kube-system", "-l", "k8s-app=kube-dns", "-o", "jsonpath={.items[*].metadata.name}").ok(t))
		evict := func(pod string) result {
			c.write(t, "eviction", fmt.Sprintf(`{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": %q}}`, pod))
			return c.kubectl("create", "--raw", "/api/v1/namespaces/kube-system/pods/"+pod+"/eviction", "-f", "eviction")
		}
		evict(pods[0]).ok(t)
		evict(pods[1]).fails(t, "disruption budget")
	})
	s.do("metrics, and all that follows, under new CAs", func(t *testing.T) {
		c.slipway("cert", "rotate", "--rotate-ca", "--force").ok(t)
		eventually(t, time.Minute, func() result { return c.kubectl("top", "nodes", "--no-headers") }, regexp.MustCompile(`^h1 +\d+m .*\nh2 +\d+m`).MatchString)
	})
	s.do("ingress", func(t *testing.T) {
		c.apply(t, ingress("a", "nginx")+ingress("b", "traefik")+ingress("c", "null"))
		for _, host := range []string{"a", "b", "c"} {
			for _, url := range []string{"http://10.77.0.12", "https://10.77.0.11"} {
				eventually(t, time.Minute, func() result { return c.run("", "curl", "-sfk", "--noproxy", "*", "-H", "Host: "+host, url) }, is("ok"))
			}
		}
		same(t, "the extra variable and volume", "UTC", c.kubectl("exec", "-n", "kube-system", "daemonset/traefik", "--", "sh", "-c", "touch /v/a && echo $TZ").ok(t))
		contains(t, c.kubectl("logs", "-n", "kube-system", "-l", "k8s-app=traefik").ok(t), `"GET / HTTP/1.1" 200`)

		const placed = "node_selector: {kubernetes.io/hostname: h2}, tolerations: [{key: kept, value: apart, effect: NoSchedule}]"
		c.set(t, "/nodes/1/taints", "[{key: kept, value: apart, effect: NoSchedule}]")
		c.up(t)
		c.merge(t, fmt.Sprintf("{ingress: {network_mode: hostNetwork, http_port: 81, https_port: 444, %s}, dns: {%[1]s}, monitoring: {%[1]s}}", placed))
		c.up(t)
		eventually(t, time.Minute, func() result {
			return c.kubectl("get", "pods", "-n", "kube-system", "-l", "k8s-app in (traefik, kube-dns, metrics-server)", "-o", "jsonpath={.items[*].spec.nodeName}")
		}, is("h2 h2 h2 h2 h2"))
		eventually(t, time.Minute, func() result {
			return c.run("", "curl", "-sf", "--noproxy", "*", "-H", "Host: a", "http://10.77.0.12:81")
		}, is("ok"))
		c.set(t, "/nodes/1/taints", "[]")
		c.up(t)
	})
	s.long("a stopped Traefik shows in status", func(t *testing.T) {
		c.healthy(t)
		on(t, 2, "pkill -STOP -x traefik")
		defer tryOn(2, "pkill -CONT -x traefik")
		c.unhealthy(t, "the add-on DaemonSet kube-system/traefik is not ready", "on h2")
	})
	s.do("NetworkPolicy", func(t *testing.T) {
		// A rule that is written again gets a new handle, in whatever form it is written.
		const ownRule = "nft -a list chain ip filter THEIRS | grep dport | sed 's/counter packets [0-9]* bytes [0-9]*//'"
		on(t, 2, "iptables -N THEIRS; iptables -A THEIRS -p tcp --dport 2000:3000 -j ACCEPT")
		before := on(t, 2, ownRule)
		defer func() {
			same(t, "the host's own rule", before, on(t, 2, ownRule))
			on(t, 2, "iptables -F THEIRS; iptables -X THEIRS")
		}()
		if c.kubectl("exec", "-n", "kube-system", "daemonset/kube-router", "--", "iptables", "--version").ok(t) == on(t, 2, "iptables --version") {
			t.Fatal("the image has the host's iptables")
		}
		eventually(t, time.Minute, visit(reaches), is("ok"))
		c.apply(t, "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: deny}, spec: {podSelector: {}, policyTypes: [Ingress]}}")
		eventually(t, time.Minute, visit(isBlocked), anything)
		c.apply(t, "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: allow}, spec: {podSelector: {}, ingress: [{from: [{podSelector: {}}]}]}}")
		eventually(t, time.Minute, visit(reaches), is("ok"))
		c.kubectl("delete", "networkpolicy", "allow").ok(t)
		eventually(t, time.Minute, visit(isBlocked), anything)
		// The chains of earlier rounds go.
		eventually(t, time.Minute, func() result { return tryOn(2, "iptables-save | grep -c '^:KUBE-NWPLCY-[A-Z0-9]\\{16\\}'") }, is("1"))
		undo := c.merge(t, "network: {policy: false}")
		c.up(t, "--yes")
		visit(reaches + " && " + reaches)().ok(t)
		lacks(t, on(t, 2, "iptables-save"), "KUBE-ROUTER", "NWPLCY", "0x20000")
		undo()
		c.up(t)
	})
	s.do("the user's manifests", func(t *testing.T) {
		url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, shop) }), nil).URL
		c.kubectl("create", "configmap", "theirs").ok(t)
		c.run("", "sh", "-ec", `mkdir -p more/deep; for name in ours theirs; do echo "{apiVersion: v1, kind: ConfigMap, metadata: {name: $name}, data: {a: b}}" >more/deep/$name.yml; done`).ok(t)
		c.merge(t, fmt.Sprintf(`{addons: %q, addons_include: [more, "%s#sha256=%064d"]}`, widget, url, 0))
		c.refuses(t, "addons_include[1]", "SHA-256")
		c.set(t, "/addons_include", fmt.Sprintf(`[more, "%s#sha256=%x"]`, url, sha256.Sum256([]byte(shop))))
		c.up(t)
		c.settled(t)
		same(t, "the text", "{{ .Kept }} $HOME", c.kubectl("get", "widget", "-n", "shop", "one", "-o", "jsonpath={.spec.text}").ok(t))

		c.merge(t, "{addons: null, addons_include: null}")
		planned := c.slipway("plan")
		contains(t, planned.ok(t), "delete ConfigMap ours", "delete Widget shop/one")
		contains(t, planned.stderr, "Namespace shop, CustomResourceDefinition widgets.example.com are no longer in cluster.yml", "--prune-data")
		c.up(t, "--yes")
		c.settled(t)
		c.kubectl("get", "configmap/theirs", "namespace/shop", "crd/widgets.example.com").ok(t)
		c.kubectl("get", "configmap", "ours").fails(t, "not found")
		c.up(t, "--prune-data", "--yes")
		c.kubectl("wait", "--for=delete", "namespace/shop", "crd/widgets.example.com").ok(t)
	})
	s.long("a failure names the object or the pod", func(t *testing.T) {
		c.set(t, "/addons", `"{apiVersion: v1, kind: Service, metadata: {name: bad}, spec: {ports: [{port: 0}]}}"`)
		c.slipway("up").fails(t, "Service bad", "must be between 1 and 65535")
		c.set(t, "/addons", `"{apiVersion: v1, kind: Service, metadata: {name: bad}, spec: {prots: []}}"`)
		c.slipway("up").fails(t, "Service bad", "prots")
		c.set(t, "/addons", fmt.Sprintf("%q", strings.ReplaceAll(worker, busybox, "registry.lab/none:1")))
		for range 2 {
			c.slipway("up").fails(t, "Deployment worker", "pod default/worker-", "none:1")
		}
		c.merge(t, "addons: null")
		c.up(t, "--yes")
	})
	s.do("a chart is installed, upgraded and removed", func(t *testing.T) {
		repository := serve(t, http.FileServer(http.Dir(filepath.Join(c.dir, "repository"))), nil).URL
		c.run("", "mkdir", "-p", "chart/templates").ok(t)
		c.write(t, "chart/Chart.yaml", "{apiVersion: v2, name: greeter, version: 1.0.0}")
		c.write(t, "chart/templates/all.yaml", worker+"---\napiVersion: v1\nkind: Secret\nmetadata: {name: precious}\nstringData: {a: '{{ .Values.greeting }} {{ .Chart.Version }}'}\n")
		c.run("", "sh", "-ec", "helm package chart -d repository; helm package chart --version 1.1.0 -d repository; helm repo index repository").ok(t)
		helm := func() string { return c.run("", "helm", "--kubeconfig", "kube_config_cluster.yml", "list", "-A").ok(t) }
		for _, want := range [][3]string{{"greeter, repository: " + repository, "1.0.0", "hello"}, {"greeter, repository: " + repository, "1.1.0", "hello"}, {"./chart", "1.0.0", "{{hi}}"}} {
			c.merge(t, fmt.Sprintf("helm_charts: [{name: hi, namespace: greetings, chart: %s, version: %s, values: {greeting: %q}}]", want[0], want[1], want[2]))
			c.up(t)
			listed := helm()
			contains(t, listed, "greetings", "deployed", "greeter-"+want[1])
			same(t, "the value", want[2]+" "+want[1], c.kubectl("get", "secret", "-n", "greetings", "precious", "-o", "go-template={{.data.a | base64decode}}").ok(t))
			contains(t, c.up(t).stdout, "Nothing to do")
			same(t, "the release", listed, helm())
		}
		c.merge(t, "helm_charts: [{name: hi, namespace: greetings, chart: greeter, repository: "+repository+", values: {greeting: again}}]")
		c.up(t)
		contains(t, helm(), "greeter-1.0.0")
		c.merge(t, "helm_charts: null")
		c.slipway("up").fails(t, "uninstall release greetings/hi", "--yes")
		c.up(t, "--yes")
		lacks(t, helm()+c.kubectl("get", "secrets", "-n", "greetings").ok(t), "greeter", "precious")
		c.settled(t)
	})
	s.do("remove", func(t *testing.T) {
		c.slipway("remove", "--force").ok(t)
		same(t, "the host", bare, on(t, 2, footprint+"; ip -o addr show dev lo; ipset list -n"))
	})
}

// Calico's images cannot be had here, so BusyBox stands in for them, and the run is cut off once the objects are in.
func TestCalicoManifestsAreAccepted(t *testing.T) {
	for plugin, wanted := range map[string][]string{
		"canal":  {`\"Network\":\"10.52.0.0/16\"`, `"canal_iface": "eth0"`},
		"calico": {`"value": "10.52.0.0/16"`, "interface=^eth0$"},
	} {
		t.Run(plugin, func(t *testing.T) {
			manifest := must(filepath.Abs("../../../shared/upstream/calico-v3.32.1/" + plugin + ".yaml"))
			if _, err := os.Stat(manifest); err != nil {
				t.Skip("there is no copy of Calico's manifest at", manifest)
			}
			c := newCluster(t, "ecw")
			c.merge(t, fmt.Sprintf(`{network: {plugin: %s, manifest: %q, mtu: 1400, options: {%[1]s_iface: eth0}}, services: {kube-controller: {cluster_cidr: 10.52.0.0/16}},
				system_images: {calico_node: %[3]s, calico_cni: %[3]s, calico_controllers: %[3]s}}`, plugin, manifest, busybox))
			c.killAt(t, "await Ready nodes", 0)
			live := c.kubectl("get", "configmaps,daemonsets,deployments", "-n", "kube-system", "-o", "json").ok(t)
			contains(t, live, append(wanted, `"veth_mtu": "1400"`)...)
			lacks(t, live, "quay.io", "docker.io")
			// A kind is served a moment after its definition.
			eventually(t, time.Minute, func() result { return c.kubectl("get", "ippools.crd.projectcalico.org") }, anything)
			lacks(t, c.slipway("plan").ok(t), "it differs", "DaemonSet kube-system/"+plugin+" (it is missing")
			defer c.set(t, "/network", "{plugin: flannel}")()
			if plugin == "canal" {
				c.refuses(t, "begins the move from Canal to Flannel", "--yes")
				c.set(t, "/network", fmt.Sprintf("{plugin: calico, manifest: %q}", filepath.Join(filepath.Dir(manifest), "calico.yaml")))
			}
			c.refuses(t, "network.plugin changes")
		})
	}
}
