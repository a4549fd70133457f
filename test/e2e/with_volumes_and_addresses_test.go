//go:build lab

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
)

const (
	serviceAddress, apiAddress, ingressAddress = "10.77.0.230", "10.77.0.240", "10.77.0.241"
	issuer                                     = "https://registry.lab:5556/oidc"

	dayTwo = `
load_balancer: {addresses: [10.77.0.230-10.77.0.233], api_address: 10.77.0.240}
storage: {provider: local-path}
ingress: {gateway_api: true}
monitoring: {expose_components: true}
addons: "{apiVersion: v1, kind: Namespace, metadata: {name: team}}"
authentication:
  oidc:
    issuer_url: ` + issuer + `
    client_id: kubernetes
    username_claim: email
    scopes: [email, groups]
    bindings: [{group: readers, cluster_role: view}, {group: writers, cluster_role: edit, namespace: team}]
`
	dayTwoWorkloads = `---
{apiVersion: v1, kind: Service, metadata: {name: balanced}, spec: {type: LoadBalancer, externalTrafficPolicy: Local, selector: {app: web}, ports: [{port: 80}]}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: web}
spec: {gatewayClassName: traefik, listeners: [{name: http, protocol: HTTP, port: 80}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: web}
spec: {parentRefs: [{name: web}], hostnames: [route.example], rules: [{backendRefs: [{name: web, port: 80}]}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      nodeSelector: {kubernetes.io/hostname: LAST}
      terminationGracePeriodSeconds: 0
      securityContext: {runAsUser: 1000}
      containers:
        - {name: db, image: ` + busybox + `, command: [sleep, "86400"], volumeMounts: [{name: data, mountPath: /data}]}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}]
`
	prometheus = `
{apiVersion: v1, kind: ServiceAccount, metadata: {name: prometheus}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: prometheus}
rules: [{apiGroups: [""], resources: [nodes], verbs: [list, watch]}, {nonResourceURLs: [/metrics], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: prometheus}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: prometheus}
subjects: [{kind: ServiceAccount, name: prometheus, namespace: default}]
---
apiVersion: v1
kind: Pod
metadata: {name: prometheus}
spec:
  serviceAccountName: prometheus
  terminationGracePeriodSeconds: 0
  containers:
    - name: main
      image: registry.lab/prometheus/prometheus:latest
      args: [--config.file=/config/prometheus.yml, --storage.tsdb.path=/tmp/data]
      volumeMounts: [{name: config, mountPath: /config}]
  volumes: [{name: config, configMap: {name: prometheus}}]
`
)

// serveOIDC runs the provider until the test ends, or until it is stopped.
func serveOIDC(t *testing.T) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	provider := exec.CommandContext(ctx, "lab", "oidc")
	if err := provider.Start(); err != nil {
		t.Fatal(err)
	}
	stop = func() { cancel(); _ = provider.Wait() }
	t.Cleanup(stop)
	return stop
}

// logIn goes through the code flow, and returns a kubectl that has only the ID token.
func (c *cluster) logIn(t *testing.T, user string) func(args ...string) result {
	t.Helper()
	const flow = `code=$(curl -fsS --cacert "$SSL_CERT_FILE" -o /dev/null -w '%{redirect_url}' "$0/authorize?client_id=kubernetes&response_type=code&state=s&redirect_uri=http://localhost&scope=openid+email+groups&login_hint=$1")
		code=${code#*code=}
		curl -fsS --cacert "$SSL_CERT_FILE" "$0/token" -d "grant_type=authorization_code&client_id=kubernetes&client_secret=lab&code=${code%%&*}"`
	var answer struct {
		Token string `json:"id_token"`
	}
	eventually(t, time.Minute, func() result { return c.run("", "sh", "-ec", flow, issuer, user) },
		func(out string) bool { return json.Unmarshal([]byte(out), &answer) == nil })
	c.write(t, "people.yml", c.slipway("kubeconfig", "--oidc").ok(t))
	return func(args ...string) result {
		return c.run("", append([]string{"kubectl", "--kubeconfig", "people.yml", "--token", answer.Token}, args...)...)
	}
}

// fetch asks from the workstation.
func fetch(client *http.Client, url, host string) result {
	request := must(http.NewRequest(http.MethodGet, url, nil))
	request.Host = host
	response, err := client.Do(request)
	if err != nil {
		return result{command: url, stderr: err.Error(), code: 1}
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return result{command: url, stdout: string(body)}
}

func (c *cluster) answers(t *testing.T, url, host string) {
	t.Helper()
	eventually(t, time.Minute, func() result { return fetch(c.client(), url, host) }, is("ok"))
}

// holderOf is the host that the workstation sends an address's packets to.
func (c *cluster) holderOf(t *testing.T, address string) string {
	t.Helper()
	_, host, _ := strings.Cut(c.run("", "ip", "neigh", "show", address).ok(t), "02:77:00:00:00:0")
	return host[:1]
}

// longestGap asks a URL ten times a second while work runs, and until it has answered again.
func (c *cluster) longestGap(t *testing.T, url string, work func()) time.Duration {
	client, gap, done := c.client(), make(chan time.Duration), make(chan struct{})
	client.Timeout = time.Second
	go func() {
		var longest time.Duration
		for last, over := time.Now(), false; ; {
			select {
			case <-done:
				over = true
			case <-time.After(100 * time.Millisecond):
			}
			answered := strings.TrimSpace(fetch(client, url, "").stdout) == "ok"
			longest = max(longest, time.Since(last))
			if answered {
				last = time.Now()
			}
			if over && (answered || longest > 2*time.Minute) {
				gap <- longest
				return
			}
		}
	}()
	func() { defer close(done); work() }()
	longest := <-gap
	t.Logf("the longest gap of %s was %s", url, longest.Round(100*time.Millisecond))
	return longest
}

// Its file sorts last, so that `make test` has compiled MetalLB by now. With -short, it has two hosts and no upgrade.
func TestDayTwo(t *testing.T) {
	withAddOns(t)
	t.Setenv("LAB_DAY_TWO", "1")
	roles := []string{"ecw", "w"}
	if !testing.Short() {
		roles = []string{"ecw", "ecw", "ecw", "w"}
		t.Setenv("LAB_KUBERNETES", "1.33")
		lab(t, "build")
		t.Setenv("LAB_KUBERNETES", "1.34")
	}
	c, s := newCluster(t, roles...), steps{t}
	last, stopOIDC := fmt.Sprint("h", c.hosts), serveOIDC(t)
	const readyz, allFeatures = "https://" + apiAddress + ":6443/readyz", allPass + " gateway load-balancer oidc metrics"
	published := func(kind, path string, want string) {
		t.Helper()
		eventually(t, time.Minute, func() result { return c.kubectl("get", kind, "-o", "jsonpath={.status."+path+"}") }, is(want))
	}
	t.Cleanup(func() {
		for host := 1; host <= c.hosts; host++ {
			tryOn(host, "rm -rf /opt/local-path-provisioner")
		}
	})
	if !testing.Short() {
		c.set(t, "/kubernetes_version", "v1.33.4")
	}
	without := c.merge(t, dayTwo)
	c.set(t, "/authentication/oidc/ca_cert", fmt.Sprintf("%q", c.run("", "sh", "-c", `cat "$SSL_CERT_FILE"`).ok(t)))

	s.do("addresses that are in use, or on no host's network, are refused", func(t *testing.T) {
		undo := c.set(t, "/load_balancer/addresses", "[10.77.0.1-10.77.0.5]")
		c.slipway("up").fails(t, "another machine answers for 10.77.0.1 (at 02:77:00:00:00:00)")
		c.set(t, "/load_balancer/addresses", "[10.78.0.0/28]")
		c.slipway("up").fails(t, "is on the network of no host", "10.77.0.11/24")
		undo()
	})
	s.do("a new cluster has it all, from an archive", func(t *testing.T) {
		contains(t, c.slipway("images", "list").ok(t), "metallb/speaker", "metallb/controller", "local-path-provisioner")
		c.slipway("images", "save", "-o", "images.tar").ok(t)
		c.run("", "sh", "-ec", `rm -r "$HOME/.cache/slipway"`).ok(t)
		c.up(t, "--images", "images.tar")
		lacks(t, c.kubectl("get", "events", "-A", "--field-selector", "reason=Pulling").ok(t), "Pulling")
		contains(t, c.read(t, "kube_config_cluster.yml"), "https://"+apiAddress+":6443")
		c.settled(t)
		c.apply(t, twoReplicas+strings.ReplaceAll(dayTwoWorkloads, "LAST", last)+ingress("one", "nginx")+ingress("two", "traefik"))
	})
	s.do("a Service, an Ingress and an HTTPRoute answer the workstation", func(t *testing.T) {
		c.answers(t, "http://"+serviceAddress, "")
		c.answers(t, "http://10.77.0.12", "route.example")
		hosts := strings.Join(strings.Fields("10.77.0.11 10.77.0.12 10.77.0.13 10.77.0.14")[:c.hosts], " ")
		published("ingress/one", "loadBalancer.ingress[*].ip", hosts)
		published("ingress/two", "loadBalancer.ingress[*].ip", hosts)
		published("gateway/web", "addresses[*].value", hosts)
	})
	s.do("a claim gets a volume", func(t *testing.T) {
		c.awaitPods(t, "db-0")
		c.kubectl("exec", "db-0", "--", "sh", "-c", "echo precious >/data/row").ok(t)
		same(t, "the mode of the volumes' folder", "700", on(t, c.hosts, "stat -c %a /opt/local-path-provisioner"))
	})
	s.do("a token has its groups' rights, and no more", func(t *testing.T) {
		reader, writer := c.logIn(t, "r:readers,system:masters"), c.logIn(t, "w:writers")
		contains(t, c.read(t, "people.yml"), "oidc-login", "--oidc-issuer-url="+issuer)
		eventually(t, time.Minute, func() result { return reader("get", "pods") }, anything)
		reader("get", "secrets").fails(t, `User "oidc:r@example.com" cannot list`)
		reader("-n", "team", "create", "configmap", "r").fails(t, "forbidden")
		writer("-n", "team", "create", "configmap", "w").ok(t)
		writer("get", "pods").fails(t, "Forbidden")
	})
	s.do("Prometheus has every target up, and no way to etcd's data", func(t *testing.T) {
		for _, name := range []string{"alerts.yml", "alerts_test.yml"} {
			c.write(t, name, string(must(os.ReadFile("../../docs/prometheus/"+name))))
		}
		c.write(t, "prometheus.yml", "global: {scrape_interval: 5s}\n"+string(must(os.ReadFile("../../docs/prometheus/scrape.yml"))))
		c.kubectl("create", "configmap", "prometheus", "--from-file=prometheus.yml,alerts.yml,alerts_test.yml").ok(t)
		c.apply(t, prometheus)
		defer c.kubectl("delete", "pod", "prometheus")
		c.awaitPods(t, "prometheus")
		inPod := func(script string) result { return c.kubectl("exec", "prometheus", "--", "sh", "-ec", script) }
		want := fmt.Sprintf("kube-controller-manager %d kube-etcd %[1]d kube-proxy %d kube-scheduler %[1]d", c.hosts-1, c.hosts)
		eventually(t, time.Minute, func() result {
			return inPod(`promtool query instant http://localhost:9090 'sum by (job) (up)' | awk -F'[" ]' '{ print $2, $5 }' | sort | xargs`)
		}, is(want))
		contains(t, inPod("promtool test rules /config/alerts_test.yml").ok(t), "SUCCESS")
		inPod("wget -O - --post-data '{}' http://10.77.0.11:2381/v3/kv/range").fails(t, "404")
	})
	s.do("check covers each feature", func(t *testing.T) {
		contains(t, c.check(t, allFeatures).text, "StorageClass local-path", "the Ingress's address", "a new Service at 10.77.0.231")
	})
	s.do("a worker is patched and rebooted, and its volume's pod comes back", func(t *testing.T) {
		boots := c.countBoots(t)
		r := c.slipway("maintain", "--yes", "--limit", last, "--reboot", "--", "echo patched $(hostname)")
		r.ok(t)
		contains(t, r.stderr, "Will be down: StatefulSet default/db", "| patched "+last)
		same(t, "the boots", strings.Repeat("0 ", c.hosts-1)+"1", boots())
		same(t, "the data", "precious", c.kubectl("exec", "db-0", "--", "cat", "/data/row").ok(t))
	})
	s.long("an upgrade keeps the volume's data, and the API's address", func(t *testing.T) {
		c.set(t, "/kubernetes_version", "v1.34.3")
		if c.longestGap(t, readyz, func() { c.up(t) }) > 5*time.Second {
			t.Error("the API's address had an outage")
		}
		c.awaitPods(t, "db-0")
		same(t, "the data", "precious", c.kubectl("exec", "db-0", "--", "cat", "/data/row").ok(t))
	})
	s.long("the addresses move after a power cut, and before a reboot", func(t *testing.T) {
		for _, url := range []string{readyz, "http://" + serviceAddress} {
			c.kubectl("scale", "deployment/web", "--replicas=4").ok(t)
			c.kubectl("rollout", "status", "deployment/web").ok(t)
			c.answers(t, url, "")
			holder := c.holderOf(t, strings.FieldsFunc(url, func(r rune) bool { return r == '/' || r == ':' })[1])
			if c.longestGap(t, url, func() { lab(t, "kill", holder) }) > 15*time.Second {
				t.Errorf("%s did not answer within 15 s of the power cut", url)
			}
			lab(t, "start", holder)
			c.healthy(t)
		}
		c.answers(t, readyz, "")
		reboot := func() { c.slipway("node", "reboot", "--yes", "h"+c.holderOf(t, apiAddress)).ok(t) }
		if c.longestGap(t, readyz, reboot) > 5*time.Second {
			t.Error("the API's address had an outage")
		}
	})
	s.long("with the provider down, a change of it causes no outage; an address for the ingress", func(t *testing.T) {
		stopOIDC()
		c.merge(t, "{authentication: {oidc: {groups_prefix: 'people:'}}, load_balancer: {ingress_address: "+ingressAddress+"}}")
		c.withoutOutage(t, []int{230}, func() { c.up(t, "--yes") })
		published("ingress/one", "loadBalancer.ingress[*].ip", ingressAddress)
		c.answers(t, "http://"+ingressAddress, "route.example")
		c.check(t, strings.Replace(allFeatures, "oidc", "!oidc", 1)).names(t, "oidc", "h1", "", "", "cannot check the provider's tokens")
		serveOIDC(t)
		reader := c.logIn(t, "r:readers")
		eventually(t, time.Minute, func() result { return reader("get", "pods") }, anything)
	})
	s.do("removing the volume's node names the volume, and needs a yes", func(t *testing.T) {
		defer c.edit(t, must(jsonpatch.DecodePatch(fmt.Appendf(nil, `[{"op": "remove", "path": "/nodes/%d"}]`, c.hosts-1))).Apply)()
		c.slipway("up").fails(t, "needs confirmation", "default/data-db-0 in /opt/local-path-provisioner/pvc-")
	})
	s.do("turning it all off prunes it, and keeps the users' data", func(t *testing.T) {
		without()
		c.set(t, "/kubernetes_version", "v1.34.3")
		c.up(t, "--yes")
		contains(t, c.read(t, "kube_config_cluster.yml"), "https://10.77.0.11:6443")
		lacks(t, c.kubectl("get", "deployment,daemonset,service,storageclass,gatewayclass,clusterrolebinding,rolebinding", "-A").ok(t),
			"metallb", "api-address", "local-path", "gateway-controller", "slipway:oidc")
		c.kubectl("get", "httproute/web", "pvc/data-db-0").ok(t)
		c.kubectl("delete", "pod", "db-0").ok(t)
		eventually(t, 2*time.Minute, func() result { return c.kubectl("exec", "db-0", "--", "cat", "/data/row") }, is("precious"))
		c.settled(t)
	})
}
