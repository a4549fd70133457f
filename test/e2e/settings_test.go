//go:build lab

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/pki"
)

const tokenWebhook = `mkdir -p /srv/webhook/cgi-bin; cat >/srv/webhook/cgi-bin/review <<'END'
#!/bin/sh
good=false
head -c "$CONTENT_LENGTH" | grep -q '"token":"open-sesame"' && good=true
printf 'Content-Type: application/json\r\n\r\n'
echo '{"apiVersion": "authentication.k8s.io/v1beta1", "kind": "TokenReview", "status": {"authenticated": '$good', "user": {"username": "ali"}}}'
END
chmod +x /srv/webhook/cgi-bin/review
docker run -d --name webhook --network host -v /srv/webhook:/www ` + busybox + ` httpd -f -p 127.0.0.1:9999 -h /www`

func TestSettingsReachTheRunningComponents(t *testing.T) {
	c, s := newCluster(t, "ecw", "w"), steps{t}
	// The host is shared, and these must be seen not to be made.
	on(t, 1, "rm -rf /etc/kubernetes /var/lib/etcd")
	on(t, 1, tokenWebhook)
	t.Cleanup(func() { on(t, 1, "docker rm -f webhook") })
	c.merge(t, `
prefix_path: /var/lib/alt
feature_gates: {ImageVolume: true}
authentication:
  strategy: x509|webhook
  webhook:
    config_file: |
      {clusters: [{name: a, cluster: {server: "http://127.0.0.1:9999/cgi-bin/review"}}], contexts: [{name: a, context: {cluster: a}}], current-context: a}
services:
  etcd: {uid: 52034, gid: 52035}
  kubelet: {fail_swap_on: true}
  kube-controller: {cluster_cidr: "10.42.0.0/16,fd42::/56"}
  kube-api:
    service_cluster_ip_range: "10.43.0.0/16,fd43::/112"
    service_node_port_range: 20000-20010
    always_pull_images: true
    pod_security_configuration: restricted
    event_rate_limit: {enabled: true, configuration: {limits: [{type: Namespace, qps: 1, burst: 3}]}}
    admission_configuration:
      plugins:
        - name: PodNodeSelector
          configuration: {podNodeSelectorPluginConfig: {fenced: "zone=a"}}
    extra_args: {enable-admission-plugins: PodNodeSelector}
    audit_log:
      configuration:
        path: /var/log/own-audit/log.json
        policy: {rules: [{level: RequestResponse, resources: [{resources: [configmaps]}]}]}
    secrets_encryption_config:
      custom_config:
        resources: [{resources: [secrets], providers: [{aescbc: {keys: [{name: mine, secret: MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY=}]}}]}]`)
	s.do("up", func(t *testing.T) {
		c.up(t, "--strict")
		c.settled(t)
	})
	t.Run("pod_security_configuration", func(t *testing.T) {
		c.kubectl("run", "root", "--image", busybox).fails(t, `violates PodSecurity "restricted`)
	})
	s.do("workloads", func(t *testing.T) {
		c.kubectl("label", "namespace", "default", "pod-security.kubernetes.io/enforce=privileged").ok(t)
		c.deploy(t, busybox, 2, 1)
		c.checkWorkloads(t, 2)
	})
	t.Run("dual stack", func(t *testing.T) {
		c.kubectl("patch", "service", "server", "-p", `{"spec": {"ipFamilyPolicy": "RequireDualStack"}}`).ok(t)
		address := c.kubectl("get", "service", "server", "-o", "jsonpath={.spec.clusterIPs[1]}").ok(t)
		contains(t, address, "fd43::")
		eventually(t, time.Minute, func() result {
			return c.kubectl("exec", "client", "--", "timeout", "5", "wget", "-q", "-O", "-", "http://["+address+"]")
		}, is("answer"))
	})
	t.Run("always_pull_images", func(t *testing.T) {
		contains(t, c.kubectl("-n", "kube-system", "get", "pods", "-l", "k8s-app=kube-dns", "-o", "jsonpath={..imagePullPolicy}").ok(t), "Always")
	})
	t.Run("admission_configuration, with NodeRestriction still on", func(t *testing.T) {
		c.apply(t, "{apiVersion: v1, kind: Namespace, metadata: {name: fenced, labels: {pod-security.kubernetes.io/enforce: privileged}}}")
		c.apply(t, "{apiVersion: v1, kind: Pod, metadata: {name: in, namespace: fenced}, spec: {nodeSelector: {zone: a}, containers: [{name: a, image: "+busybox+"}]}}")
		c.kubectl("-n", "fenced", "run", "out", "--image", busybox, "--overrides", `{"spec": {"nodeSelector": {"zone": "b"}}}`).fails(t, "whitelist")
		c.kubectl("--as", "system:node:h2", "--as-group", "system:nodes", "label", "node", "h2", "node-restriction.kubernetes.io/a=b").fails(t, "Forbidden")
	})
	t.Run("event_rate_limit", func(t *testing.T) {
		var events string
		for i := range 30 {
			events += fmt.Sprintf("---\n{apiVersion: v1, kind: Event, metadata: {name: e%d, namespace: fenced}, involvedObject: {namespace: fenced}}\n", i)
		}
		c.tryApply(events).fails(t, "limit reached")
	})
	t.Run("audit_log", func(t *testing.T) {
		c.kubectl("create", "configmap", "watched", "--from-literal=word=in-the-log").ok(t)
		const log = "/var/lib/alt/var/log/own-audit/log.json"
		eventually(t, 10*time.Second, func() result { return tryOn(1, "grep in-the-log "+log) }, anything)
		same(t, "entries outside the policy", "", on(t, 1, `grep -v '"resource":"configmaps"' `+log+" || true"))
	})
	t.Run("custom_config", func(t *testing.T) {
		contains(t, on(t, 1, "docker exec etcd etcdctl get /registry/secrets/default/used"), "k8s:enc:aescbc:v1:mine")
	})
	t.Run("the authentication webhook", func(t *testing.T) {
		whoami := func(token string) result {
			return c.run("", "kubectl", "--server=https://10.77.0.11:6443", "--certificate-authority=ca.pem", "--token="+token, "auth", "whoami")
		}
		c.write(t, "ca.pem", on(t, 1, "cat /var/lib/alt/etc/kubernetes/ssl/kube-ca.pem"))
		contains(t, whoami("open-sesame").ok(t), "ali")
		whoami("open-barley").fails(t, "Unauthorized")
	})
	t.Run("node ports", func(t *testing.T) {
		c.kubectl("create", "service", "nodeport", "low", "--tcp=80", "--node-port=20005").ok(t)
		c.kubectl("create", "service", "nodeport", "high", "--tcp=80", "--node-port=30005").fails(t, "20000-20010")
	})
	t.Run("fail_swap_on and feature_gates", func(t *testing.T) {
		contains(t, c.kubectl("get", "--raw", "/api/v1/nodes/h2/proxy/configz").ok(t), `"failSwapOn":true`, `"ImageVolume":true`)
		if !strings.Contains(c.kubectl("get", "--raw", "/metrics").ok(t), `kubernetes_feature_enabled{name="ImageVolume",stage="BETA"} 1`) {
			t.Error("the gate is off in the API server")
		}
		same(t, "components with the gate", "5", on(t, 1, "pgrep -fc '^/(usr|opt).*--feature-gates=ImageVolume=true'"))
	})
	t.Run("prefix_path, and etcd's user as it changes", func(t *testing.T) {
		const owners = "{ ps -C etcd -o uid=,gid=; find /var/lib/alt/var/lib/etcd -printf '%U %G\\n'; } | awk '{ print $1, $2 }' | sort -u"
		same(t, "etcd's user", "52034 52035", on(t, 1, owners))
		on(t, 1, "test -d /var/lib/alt/var/lib/kubelet/pods; test ! -e /etc/kubernetes; test ! -e /var/lib/etcd")
		c.merge(t, "services: {etcd: {uid: 999, gid: 999}}")
		c.up(t)
		same(t, "etcd's user", "999 999", on(t, 1, owners))
		c.kubectl("get", "configmap", "watched").ok(t)
	})
	t.Run("--update-only", func(t *testing.T) {
		ids := func() string { return on(t, 1, "docker inspect -f {{.Id}} kube-scheduler kube-proxy") }
		before := strings.Fields(ids())
		c.merge(t, "services: {scheduler: {extra_args: {v: 1}}, kubeproxy: {extra_args: {v: 1}}}")
		c.up(t, "--update-only")
		contains(t, ids(), before[0])
		lacks(t, ids(), before[1])
	})
	t.Run("remove", func(t *testing.T) {
		c.slipway("remove", "--force").ok(t)
		same(t, "files left", "/var/lib/alt/var/log/own-audit/log.json", on(t, 1, "find /var/lib/alt -type f"))
	})
}

func TestExternalEtcdAndCloud(t *testing.T) {
	lab(t, "up", "2")
	c := newCluster(t, "cw")
	keys := must(must(pki.New(pki.Policy{}, time.Now())).Ensure(pki.Table([]pki.Host{{Name: "e", Addresses: []string{"10.77.0.12"}, Etcd: true}}, nil), pki.Policy{}, time.Now()))
	ca, server, client := keys.Authorities[pki.EtcdCA].Trust(), keys.Leaves[pki.ID(pki.Etcd, "e")], keys.Leaves[pki.EtcdClient]
	for name, content := range map[string]string{"ca": ca, "cert": server.Certificate, "key": string(server.Key)} {
		execute(t.Context(), "", content, "lab", "on", "2", "tee", "/srv/etcd-"+name).ok(t)
	}
	_, image, _ := strings.Cut(c.read(t, "cluster.yml"), "  etcd: ")
	on(t, 2, "docker run -d --name outside --network host -v /srv:/srv "+strings.Fields(image)[0]+` etcd --client-cert-auth --trusted-ca-file /srv/etcd-ca \
		--cert-file /srv/etcd-cert --key-file /srv/etcd-key --listen-client-urls https://0.0.0.0:2379 --advertise-client-urls https://10.77.0.12:2379`)
	t.Cleanup(func() { on(t, 2, "docker rm -f outside") })
	stored := func() string {
		return on(t, 2, "docker exec outside etcdctl --endpoints https://127.0.0.1:2379 --cacert /srv/etcd-ca --cert /srv/etcd-cert --key /srv/etcd-key get /own/namespaces --prefix --keys-only")
	}
	c.merge(t, fmt.Sprintf(`
authorization: {mode: none}
cloud_provider: {name: external, customCloudProvider: "[Global]\nzone = $(north)"}
services: {etcd: {external_urls: ["https://10.77.0.12:2379"], path: /own, ca_cert: %q, cert: %q, key: %q}}`, ca, client.Certificate, string(client.Key)))
	c.up(t)
	c.settled(t)
	contains(t, stored(), "/own/namespaces/default")
	c.kubectl("--as", "stranger", "get", "secrets").ok(t)
	contains(t, c.kubectl("get", "node", "h1", "-o", "jsonpath={.spec.taints}").ok(t), "node.cloudprovider.kubernetes.io/uninitialized")
	same(t, "cloud-config", "[Global]\nzone = $(north)", on(t, 1, "cat /etc/kubernetes/cloud-config"))

	r := c.slipway("remove", "--force")
	r.ok(t)
	contains(t, r.stderr, "the cluster's keys are kept")
	contains(t, stored(), "/own/namespaces/default")
}

func TestIPv6Only(t *testing.T) {
	c := newCluster(t, "ecw", "w")
	c.write(t, "cluster.yml", strings.ReplaceAll(c.read(t, "cluster.yml"), "10.77.0.", "fd77::"))
	// Only the registry is still reached over IPv4.
	for host := 1; host <= 2; host++ {
		on(t, host, "iptables -I INPUT -i eth0 -m conntrack --ctstate NEW -j DROP")
		t.Cleanup(func() { on(t, host, "iptables -D INPUT -i eth0 -m conntrack --ctstate NEW -j DROP") })
	}
	c.merge(t, `services: {kube-controller: {cluster_cidr: "fd42::/64"}, kube-api: {service_cluster_ip_range: "fd43::/112"}}`)
	lacks(t, c.up(t).stderr, "does not answer")
	contains(t, c.read(t, "kube_config_cluster.yml"), "https://[fd77::11]:6443")
	c.deploy(t, busybox, 2, 1)
	c.checkWorkloads(t, 2)
	c.settled(t)
}

func TestLocal(t *testing.T) {
	c := newCluster(t, "ecw")
	c.merge(t, "{nodes: null, network: {plugin: none}, dns: {provider: none}}")
	execute(t.Context(), "", string(must(os.ReadFile(must(exec.LookPath("slipway"))))), "lab", "on", "1", "sh", "-c", "cat >/srv/slipway; chmod 755 /srv/slipway").ok(t)
	execute(t.Context(), "", c.read(t, "cluster.yml"), "lab", "on", "1", "tee", "/home/admin/cluster.yml").ok(t)
	asAdmin := func(args string) string { return on(t, 1, "su admin -c 'cd; /srv/slipway "+args+"'") }
	contains(t, asAdmin("up --local"), "once it has your pod network")
	contains(t, asAdmin("plan --local"), "Nothing to do")
	c.write(t, "kube_config_cluster.yml", on(t, 1, "cat /home/admin/kube_config_cluster.yml"))
	same(t, "nodes and pods", "node/localhost", c.kubectl("--server=https://10.77.0.11:6443", "get", "nodes,pods", "-A", "-o", "name").ok(t))
	asAdmin("remove --local --force")
	same(t, "containers", "", on(t, 1, "docker ps -aq"))
}
