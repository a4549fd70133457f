//go:build lab

package e2e

import (
	"archive/zip"
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// onHostsOfItsOwn is for a cluster that RKE makes, since nothing cleans its hosts. They are not started yet.
func onHostsOfItsOwn(t *testing.T, hosts int) *cluster {
	t.Helper()
	t.Setenv("LAB_KUBERNETES", "1.30")
	lab(t, "down")
	t.Cleanup(func() {
		if !t.Failed() || os.Getenv("LAB_KEEP") == "" {
			lab(t, "down")
		}
	})
	return &cluster{dir: t.TempDir(), hosts: hosts}
}

func newRKECluster(t *testing.T, roles ...string) *cluster {
	t.Helper()
	c := onHostsOfItsOwn(t, len(roles))
	execute(context.Background(), c.dir, "", append([]string{"lab", "rke"}, roles...)...).ok(t)
	return c
}

// asRKE is what must be the same on the hosts after a rollback.
func (c *cluster) asRKE(t *testing.T) string {
	t.Helper()
	var all strings.Builder
	for host := 1; host <= c.hosts; host++ {
		all.WriteString(on(t, host, `docker ps -aq | xargs docker inspect -f "$(hostname) {{.Name}} {{.Id}} {{.State.Status}} {{.HostConfig.RestartPolicy.Name}}" | grep -v /k8s_ | sort
			find /etc/kubernetes -type f | sort | xargs sha256sum; find /etc/kubernetes -printf '%p %m %U\n' | sort
			ls -d /opt/slipway /var/lib/slipway /run/slipway 2>/dev/null || true`) + "\n")
	}
	return all.String()
}

func (c *cluster) adopt(t *testing.T, args ...string) result {
	t.Helper()
	r := c.slipway(append([]string{"adopt"}, args...)...)
	r.ok(t)
	t.Logf("adopt %s took %s", strings.Join(args, " "), r.took.Round(100*time.Millisecond))
	return r
}

func (c *cluster) nodeFields(t *testing.T, fields string) string {
	t.Helper()
	return c.kubectl("get", "nodes", "-o", "jsonpath={range .items[*]}"+fields+" {end}").ok(t)
}

// runsPodsIn requires every host to have pods, leases and host ports under the one runtime alone.
func (c *cluster) runsPodsIn(t *testing.T, runtime string) {
	t.Helper()
	same(t, "the runtimes", strings.TrimSpace(strings.Repeat(runtime+" ", c.hosts)),
		c.run("", "sh", "-c", `kubectl --kubeconfig kube_config_cluster.yml get nodes -o jsonpath='{.items[*].status.nodeInfo.containerRuntimeVersion}' | sed 's#://[^ ]*##g'`).ok(t))
	sandboxes := map[string]string{
		"docker":     `! pgrep -f 'namespace k8s[.]io' && docker ps -q --no-trunc -f label=io.kubernetes.docker.type`,
		"containerd": `[ -z "$(docker ps -aq -f label=io.kubernetes.docker.type)" ] && docker exec containerd ctr tasks ls -q`,
	}[runtime]
	for host := 1; host <= c.hosts; host++ {
		eventually(t, time.Minute, func() result {
			return tryOn(host, `live=$(`+sandboxes+`)
				for id in $(awk 'FNR == 1' /var/lib/cni/networks/cbr0/10.* | tr -d '\r') $(iptables-save | grep -oP 'id: \\"\K[0-9a-f]+'); do
					echo "$live" | grep -q "$id" || echo "$id has a lease or a rule, and does not run"
				done`)
		}, is(""))
	}
}

func (c *cluster) port80(host int) result {
	return tryOn(1, fmt.Sprintf(`docker run --rm --network host %s wget -q -T 2 -O - --header 'Host: shop' http://10.77.0.%d`, busybox, 10+host))
}

// snapshotAsRKE packs etcd's data and the state as RKE does.
func (c *cluster) snapshotAsRKE(t *testing.T, name string) {
	t.Helper()
	on(t, 1, `docker exec etcd etcdctl --endpoints https://10.77.0.11:2379 --cacert /etc/kubernetes/ssl/kube-ca.pem \
		--cert /etc/kubernetes/ssl/kube-node.pem --key /etc/kubernetes/ssl/kube-node-key.pem snapshot save /var/lib/rancher/etcd/saved`)
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	must(must(archive.Create("/backup/" + name)).Write([]byte(tryOn(1, "cat /var/lib/etcd/saved; rm /var/lib/etcd/saved").stdout)))
	must(must(archive.Create("/etc/kubernetes/" + name + ".rkestate")).Write([]byte(c.read(t, "cluster.rkestate"))))
	must(0, archive.Close())
	execute(context.Background(), "", packed.String(), "lab", "on", "1", "sh", "-c", "cat >/opt/rke/etcd-snapshots/"+name+".zip").ok(t)
}

const troublemakers = `---
{apiVersion: v1, kind: Namespace, metadata: {name: cattle-system}}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: share}, spec: {capacity: {storage: 1Mi}, accessModes: [ReadWriteMany], nfs: {server: 10.77.0.1, path: /}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: cattle-cluster-agent-1, namespace: cattle-system},
  spec: {nodeName: h4, terminationGracePeriodSeconds: 0, containers: [{name: a, image: ` + busybox + `, command: [sleep, "999"]}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: builder}, spec: {nodeName: h4, terminationGracePeriodSeconds: 0, containers: [{name: a, image: ` + busybox + `, command: [sleep, "999"]}],
  volumes: [{name: a, hostPath: {path: /var/run/docker.sock}}, {name: b, hostPath: {path: /var/lib/docker/containers}}]}}
`

func TestAdoptAndFinish(t *testing.T) {
	c, s := newRKECluster(t, "ec", "w"), steps{t}
	c.keepSecret(t)
	c.apply(t, lowPort)
	c.kubectl("rollout", "status", "deployment/low", "--timeout=2m").ok(t)
	asRKE, underDocker := c.asRKE(t), c.podDefaults(t)
	s.do("up stops, and the check changes nothing", func(t *testing.T) {
		c.slipway("up").fails(t, "cluster.rkestate", "slipway adopt --check")
		c.checkFindsWhatWouldStopIt(t)
		c.checkWorksWithoutTheFiles(t)
		same(t, "the hosts", asRKE, c.asRKE(t))
	})
	s.do("an adoption that was killed is rolled back", func(t *testing.T) {
		c.killAt(t, "h1: take over kube-apiserver", 0, "adopt")
		c.adopt(t, "--rollback", "--yes")
		same(t, "the hosts", asRKE, c.asRKE(t))
	})
	s.do("adopt", func(t *testing.T) {
		c.adopt(t)
		same(t, "ready pods", "1", c.kubectl("get", "deployment/low", "-o", "jsonpath={.status.readyReplicas}").ok(t))
		same(t, "a pod's defaults", underDocker, c.podDefaults(t))
		c.hasSecret(t)
		c.runsPodsIn(t, "containerd")
		eventually(t, time.Minute, func() result { return c.port80(2) }, is("nginx"))
	})
	s.do("finish", func(t *testing.T) {
		c.slipway("adopt", "--finish").fails(t, "nothing was changed", "--yes")
		c.adopt(t, "--finish", "--yes")
		c.members(t, "h1", "h1 h2")
		contains(t, c.slipway("status").ok(t), "Left from RKE", "slipway adopt --addon ingress", "cert rotate --rotate-ca",
			"cert rotate --service-account", `kubernetes_version to "1.31"`)
		lacks(t, on(t, 1, "docker ps -a --format {{.Names}}")+on(t, 2, "docker ps -a --format {{.Names}}"), "-rke", "sidekick")
	})
}

func TestAdopt(t *testing.T) {
	long(t)
	withAddOns(t)
	t.Setenv("LAB_KUBERNETES", "1.31")
	lab(t, "build")
	c, s, servers := newRKECluster(t, "ecw", "ecw", "ecw", "w"), steps{t}, []int{1, 2, 3}
	rkeState, kubeconfig := c.read(t, "cluster.rkestate"), c.read(t, "kube_config_cluster.yml")
	const adopt, identity = "adopt --ignore local-images", "{.metadata.name}/{.metadata.uid}/{.spec.podCIDR}/{.spec.taints}/{.spec.unschedulable}/{.metadata.labels}"
	var token, nodes, asRKE string
	stillWorks := func(t *testing.T) {
		t.Helper()
		c.hasSecret(t)
		same(t, "RKE's state", rkeState, c.read(t, "cluster.rkestate"))
		same(t, "the nodes", nodes, c.nodeFields(t, identity))
		c.write(t, "old", kubeconfig)
		c.run("", "kubectl", "--kubeconfig", "old", "get", "nodes").ok(t)
		contains(t, c.run("", "kubectl", "--server=https://10.77.0.12:6443", "--insecure-skip-tls-verify", "--token="+token, "auth", "whoami").ok(t), "default:default")
		for host := 1; host <= c.hosts; host++ {
			eventually(t, time.Minute, func() result { return c.port80(host) }, is("nginx"))
		}
		contains(t, c.kubectl("-n", "ingress-nginx", "logs", "daemonset/nginx-ingress-controller").ok(t), "serving")
	}
	s.do("a cluster at work", func(t *testing.T) {
		// No registry has this image, and the workload has no disruption budget.
		for host := 1; host <= c.hosts; host++ {
			on(t, host, "docker pull -q "+busybox+" && docker commit $(docker create --name once "+busybox+") local/web:1 && docker rm once")
		}
		c.apply(t, strings.Replace(twoReplicas, busybox, "local/web:1", 1))
		c.kubectl("delete", "pdb", "web").ok(t)
		c.kubectl("rollout", "status", "deployment/web", "--timeout=2m").ok(t)
		c.keepSecret(t)
		c.merge(t, `addons: "{apiVersion: v1, kind: ConfigMap, metadata: {name: same}, data: {a: b}}\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: edited}, data: {a: b}}"`)
		c.kubectl("create", "configmap", "same", "--from-literal=a=b").ok(t)
		c.kubectl("create", "configmap", "edited", "--from-literal=a=c").ok(t)
		c.kubectl("label", "node", "h2", "by=hand").ok(t)
		c.kubectl("taint", "node", "h2", "by=hand:PreferNoSchedule").ok(t)
		token, nodes, asRKE = c.kubectl("create", "token", "default", "--duration=3h").ok(t), c.nodeFields(t, identity), c.asRKE(t)
		stillWorks(t)
	})
	s.do("up stops, and the check says what blocks", func(t *testing.T) {
		c.slipway("up").fails(t, "cluster.rkestate", "slipway adopt --check")
		c.apply(t, troublemakers)
		undo := c.merge(t, "{kubernetes_version: v1.31.4, prefix_path: /opt/rke, services: {kube-controller: {cluster_cidr: 10.50.0.0/16}}}")
		for _, r := range []result{c.slipway("adopt", "--check"), c.slipway("adopt")} {
			r.fails(t, "nothing was changed")
			contains(t, r.stdout, "etcd-h1, etcd-h2, etcd-h3", "the issuer rke and the audience unknown", "RKE's nginx", "local/web:1 is only in Docker",
				"Docker as their runtime: default/builder", "Docker's folder: default/builder", "Rancher server", "no mount.nfs on h1, h2, h3, h4",
				"node_drain_input.force", "RKE ran v1.30.3", "prefix_path", "--cluster-cidr=10.42.0.0/16", "ConfigMap edited is not as")
			lacks(t, r.stdout, "ConfigMap same")
		}
		undo()
		c.run(troublemakers, "kubectl", "--kubeconfig", "kube_config_cluster.yml", "delete", "--wait=false", "-f", "-").ok(t)
		eventually(t, time.Minute, func() result { return c.slipway("adopt", "--check", "--ignore", "local-images") }, anything)
		same(t, "the hosts", asRKE, c.asRKE(t))
		if c.has("cluster.slipstate") {
			t.Error("a state was written")
		}
	})
	s.do("the state is found without its file", func(t *testing.T) {
		source := func(want string) {
			contains(t, c.adopt(t, "--check", "--ignore", "local-images", "-o", "json").stdout, want)
		}
		c.snapshotAsRKE(t, "nightly")
		c.delete(t, "cluster.rkestate")
		for _, command := range []string{"up", "status", "cert list", "logs h1 kubelet"} {
			c.slipway(strings.Fields(command)...).fails(t, "h1: ", "slipway adopt --check")
		}
		source("the Secret full-cluster-state")
		c.kubectl("-n", "kube-system", "delete", "secret", "full-cluster-state").ok(t)
		source("the snapshot nightly.zip on h1")
		c.write(t, "cluster.rkestate", rkeState[:100])
		c.kubectl("-n", "kube-system", "create", "configmap", "full-cluster-state", "--from-literal=full-cluster-state="+rkeState).ok(t)
		source("the ConfigMap full-cluster-state")
		c.write(t, "cluster.rkestate", rkeState)
		c.kubectl("-n", "kube-system", "create", "secret", "generic", "full-cluster-state", "--from-file=full-cluster-state=cluster.rkestate").ok(t)
	})
	s.do("a component that fails gives way to RKE's again", func(t *testing.T) {
		defer c.merge(t, "services: {kube-api: {extra_args: {enable-admission-plugins: NoSuchPlugin}}}")()
		c.withoutOutage(t, servers, func() {
			c.slipway(strings.Fields(adopt)...).fails(t, "h1: take over kube-apiserver", "NoSuchPlugin", "RKE's container was put back")
		})
		contains(t, on(t, 1, "docker inspect -f '{{.Config.Image}} {{.State.Status}}' kube-apiserver"), "hyperkube", "running")
	})
	s.do("rollback from half way", func(t *testing.T) {
		c.whileServing(t, func() {
			c.withoutOutage(t, servers, func() {
				c.killAt(t, "h3: take over kube-apiserver", 300*time.Millisecond, adopt)
				c.slipway("up").fails(t, "an adoption was interrupted")
				c.killAt(t, "h2: give back etcd", 300*time.Millisecond, "adopt --rollback --yes")
				c.adopt(t, "--rollback", "--yes")
			})
		})
		same(t, "the hosts", asRKE, c.asRKE(t))
		c.runsPodsIn(t, "docker")
		stillWorks(t)
		c.slipway("up").fails(t, "slipway adopt --check")
	})
	s.do("adoption with no outage, though it is killed", func(t *testing.T) {
		c.whileServing(t, func() {
			c.withoutOutage(t, servers, func() {
				c.killAt(t, "h1: take over etcd", 300*time.Millisecond, adopt)
				c.killAt(t, "h2: drain the node", 3*time.Second, adopt)
				c.killAt(t, "h4: take over kubelet", time.Second, adopt)
				c.adopt(t)
			})
		})
		c.runsPodsIn(t, "containerd")
		stillWorks(t)
		c.settled(t)
		same(t, "the kubeconfig", kubeconfig, c.read(t, "kube_config_cluster.yml"))
		same(t, "RKE's containers", "exited no", on(t, 1, `docker ps -aq -f name=-rke | xargs docker inspect -f '{{.State.Status}} {{.HostConfig.RestartPolicy.Name}}' | sort -u`))
		contains(t, on(t, 1, "docker inspect kube-apiserver; ls /opt/rke/etcd-snapshots"), "--kubelet-certificate-authority", "before-adoption-")
		eventually(t, 2*time.Minute, func() result { return c.kubectl("top", "node", "h4") }, anything)
		c.slipway("cert", "rotate", "--rotate-ca").fails(t, "adopt --finish")
		c.slipway("encrypt", "rotate-key").fails(t, "adopt --finish")
		c.slipway("adopt", "--addon", "dns").fails(t, "adopt --finish")
	})
	s.do("finish", func(t *testing.T) {
		c.write(t, "node.pem", on(t, 4, "cd /var/lib/slipway/kept/etc/kubernetes/ssl; cat kube-node.pem kube-node-key.pem"))
		asNode := func() (secrets, etcd result) {
			return c.run("", "kubectl", "--server=https://10.77.0.11:6443", "--insecure-skip-tls-verify", "--client-certificate=node.pem", "--client-key=node.pem", "get", "secrets", "-A"),
				execute(context.Background(), "", c.read(t, "node.pem"), "lab", "on", "1", "sh", "-c", `cat >/var/lib/etcd/n.pem; trap 'rm /var/lib/etcd/n.pem' EXIT
					docker exec -e ETCDCTL_CERT=/var/lib/rancher/etcd/n.pem -e ETCDCTL_KEY=/var/lib/rancher/etcd/n.pem etcd etcdctl --command-timeout=2s member list`)
		}
		secrets, etcd := asNode()
		contains(t, secrets.ok(t)+etcd.ok(t), "precious", "etcd-h3")
		c.withoutOutage(t, servers, func() {
			c.killAt(t, "h2: replace etcd", 300*time.Millisecond, "adopt --finish --yes")
			c.slipway("adopt", "--rollback").fails(t, "no way back")
			contains(t, c.adopt(t, "--finish", "--yes").stdout, "cert rotate --rotate-ca", "cert rotate --service-account")
		})
		secrets, etcd = asNode()
		secrets.fails(t, "forbidden")
		etcd.fails(t, "deadline exceeded")
		c.members(t, "h1 h2 h3", "h1 h2 h3 h4")
		stillWorks(t)
		lacks(t, c.kubectl("-n", "kube-system", "get", "clusterrolebindings,secrets,configmaps,serviceaccounts", "-o", "name").ok(t), "job-deployer", "full-cluster-state")
		for host := 1; host <= c.hosts; host++ {
			lacks(t, on(t, host, "docker ps -a --format {{.Names}}; ls /etc/kubernetes/ssl /var/lib/slipway"), "-rke", "sidekick", "kube-etcd-10-", "kept", "requestheader-ca-key")
		}
		on(t, 1, "cd /etc/kubernetes/ssl; ! cmp -s kube-apiserver-key.pem kube-service-account-token-key.pem")
	})
	s.do("a node added later gets RKE's add-ons", func(t *testing.T) {
		lab(t, "up", "5")
		undo := c.set(t, "/nodes/-", "{address: 10.77.0.15, hostname_override: h5, user: admin, role: [worker]}")
		c.up(t)
		eventually(t, time.Minute, func() result { return c.port80(5) }, is("nginx"))
		c.kubectl("run", "visitor", "--image="+busybox, `--overrides={"spec": {"nodeName": "h5", "terminationGracePeriodSeconds": 0}}`, "--", "sleep", "999").ok(t)
		eventually(t, time.Minute, func() result {
			return c.kubectl("exec", "visitor", "--", "wget", "-q", "-T", "2", "-O", "-", "http://web")
		}, is("ok"))
		c.kubectl("delete", "pod", "visitor").ok(t)
		undo()
		c.up(t, "--yes")
		lacks(t, on(t, 5, footprint), "cbr0", "flannel.", "conflist", "CNI-")
		lab(t, "kill", "5")
	})
	s.do("upgrade to 1.31", func(t *testing.T) {
		c.set(t, "/kubernetes_version", "v1.31.4")
		contains(t, c.slipway("plan").stderr, "leaves RKE's flannel behind", "leaves RKE's nginx behind")
		c.up(t)
		same(t, "the versions", "v1.31.4 v1.31.4 v1.31.4 v1.31.4", c.nodeFields(t, "{.status.nodeInfo.kubeletVersion}"))
		c.hasSecret(t)
	})
}

func TestRKEAddOnsGiveWay(t *testing.T) {
	long(t)
	withAddOns(t)
	c, s := newRKECluster(t, "ecw", "w"), steps{t}
	s.do("adopt", func(t *testing.T) {
		// An archive has no place for this kind of name, and the image must not be pulled again.
		var digest string
		for host := 1; host <= c.hosts; host++ {
			digest = on(t, host, "docker pull -q "+busybox+" >/dev/null; docker inspect -f '{{index .RepoDigests 0}}' "+busybox)
		}
		c.apply(t, strings.Replace(twoReplicas, busybox, digest+"\n          imagePullPolicy: Never", 1))
		c.kubectl("rollout", "status", "deployment/web", "--timeout=2m").ok(t)
		// It tolerates the cordon, so it is back on h2 under Docker, and must read under containerd the key that it wrote there.
		c.kubectl("-n", "kube-system", "patch", "deployment/metrics-server", "-p", `{"spec": {"template": {"spec": {"nodeSelector": {"kubernetes.io/hostname": "h2"}}}}}`).ok(t)
		c.kubectl("-n", "kube-system", "rollout", "status", "deployment/metrics-server", "--timeout=2m").ok(t)
		c.adopt(t)
		c.kubectl("rollout", "status", "deployment/web", "--timeout=2m").ok(t)
		eventually(t, 2*time.Minute, func() result { return c.kubectl("top", "node", "h2") }, anything)
		c.adopt(t, "--finish", "--yes")
	})
	s.do("the add-ons become Slipway's", func(t *testing.T) {
		c.apply(t, ingress("shop", "nginx"))
		const annotation = "nginx.ingress.kubernetes.io/"
		c.kubectl("annotate", "ingress", "shop", annotation+"denylist-source-range=192.0.2.0/24", annotation+"mirror-host=copy", annotation+"ssl-redirect=false").ok(t)
		c.merge(t, "ingress: {provider: traefik}")
		c.slipway("up").fails(t, "Ingress default/shop is guarded by denylist-source-range", "ignore these annotations of Ingress default/shop: mirror-host\n")
		c.kubectl("annotate", "ingress", "shop", annotation+"denylist-source-range-").ok(t)
		c.killAt(t, "replace ingress-nginx's pods", 2*time.Second, "up --yes")
		c.whileServing(t, func() { c.adopt(t, "--yes", "--addon", "network,dns,monitoring") })
		c.settled(t)
		for host := 1; host <= c.hosts; host++ {
			same(t, "port 80", "ok", c.port80(host).ok(t))
			same(t, "the CNI configuration", "10-slipway.conflist", on(t, host, "ls /etc/cni/net.d"))
		}
		c.kubectl("label", "ingress", "shop", "webhook=true").ok(t)
		lacks(t, c.kubectl("get", "-A", "deployments,daemonsets,configmaps", "-o", "yaml").ok(t),
			"coredns-autoscaler", "nginx-ingress-controller", "install-cni", "config-volume", "kubelet-insecure-tls", "rke-network-plugin", "name: kube-router")
		c.kubectl("get", "ingressclass", "nginx").ok(t)
		// New pods must not be given the addresses that the old ones still have.
		c.kubectl("scale", "deployment/web", "--replicas=10").ok(t)
		c.kubectl("rollout", "status", "deployment/web", "--timeout=2m").ok(t)
		same(t, "addresses given twice", "", c.run("", "sh", "-c", `kubectl --kubeconfig kube_config_cluster.yml get pods -A -o jsonpath='{.items[*].status.podIP}' | xargs -n 1 | grep ^10.42 | sort | uniq -d`).ok(t))
		c.kubectl("exec", "deployment/web", "--", "nslookup", "-type=a", "web.default.svc.cluster.local").ok(t)
		eventually(t, 2*time.Minute, func() result { return c.kubectl("top", "node", "h2") }, anything)
	})
}

func TestAdoptThroughPowerCuts(t *testing.T) {
	long(t)
	c, s := newRKECluster(t, "ec", "w"), steps{t}
	c.keepSecret(t)
	c.snapshotAsRKE(t, "nightly")
	asRKE := c.asRKE(t)
	cutAt := func(t *testing.T, step, host string) {
		c.interrupt(t, step, "sleep 0.5; lab kill "+host+"; kill -9 $pid", "adopt")
		lab(t, "start", host)
	}
	s.do("keys that RKE has changed since are not written over", func(t *testing.T) {
		c.killAt(t, "h1: create containerd", 0, "adopt")
		on(t, 1, "echo '# newer' >>/etc/kubernetes/ssl/encryption.yaml")
		c.slipway("adopt").fails(t, "something has changed /etc/kubernetes/ssl/encryption.yaml")
		c.adopt(t, "--rollback", "--yes")
		on(t, 1, "grep newer /etc/kubernetes/ssl/encryption.yaml; sed -i /newer/d /etc/kubernetes/ssl/encryption.yaml")
		same(t, "the hosts", asRKE, c.asRKE(t))
	})
	s.do("a rerun finishes it", func(t *testing.T) {
		cutAt(t, "h1: take over etcd", "1")
		cutAt(t, "h2: take over kubelet", "2")
		c.delete(t, "cluster.slipstate")
		c.adopt(t)
		c.hasSecret(t)
		c.settled(t)
		eventually(t, time.Minute, func() result { return c.port80(2) }, is("nginx"))
	})
	s.do("rollback from the end", func(t *testing.T) {
		c.kubectl("create", "secret", "generic", "newer", "--from-literal=a=b").ok(t)
		// With this, Slipway writes one more of RKE's files.
		undo := c.merge(t, "services: {kube-api: {event_rate_limit: {enabled: true}}}")
		c.up(t)
		undo()
		c.adopt(t, "--rollback", "--yes")
		same(t, "the hosts", asRKE, c.asRKE(t))
		c.kubectl("get", "secret", "newer").ok(t)
		eventually(t, time.Minute, func() result { return c.port80(2) }, is("nginx"))
	})
	s.do("dead, it comes back from RKE's snapshot", func(t *testing.T) {
		on(t, 1, "docker stop etcd; rm -r /var/lib/etcd/member")
		c.slipway("adopt").fails(t, "nothing was changed")
		c.slipway("etcd", "snapshot-restore", "--yes", "--name", "nightly").ok(t)
		c.hasSecret(t)
		c.kubectl("get", "secret", "newer").fails(t, "not found")
		c.kubectl("-n", "kube-system", "get", "secret", "full-cluster-state").fails(t, "not found")
		eventually(t, 2*time.Minute, func() result { return c.port80(2) }, is("nginx"))
		lacks(t, on(t, 2, "docker ps -a --format {{.Names}}"), "k8s_", "nginx-proxy", "sidekick")
		c.up(t)
		c.settled(t)
	})
}

func TestSnapshotOfTheRealRKE(t *testing.T) {
	long(t)
	samples := must(filepath.Abs("../../../shared/rke/cluster"))
	if _, err := os.Stat(samples + "/one-off.zip"); err != nil {
		t.Skip("the files of a real RKE cluster are not here")
	}
	t.Setenv("LAB_KUBERNETES", "1.30")
	lab(t, "down")
	t.Cleanup(func() { lab(t, "down") })
	c := newCluster(t, "ecw")
	c.merge(t, "network: {plugin: none}")
	contains(t, c.slipway("etcd", "snapshot-restore", "--yes", "--name", samples+"/one-off.zip").ok(t), "Ready once it has your pod network")
	// RKE's own kubeconfig, sent to the lab's host.
	contains(t, c.run("", "kubectl", "--kubeconfig", samples+"/kube_config_cluster.yml", "--server=https://10.77.0.11:6443", "get", "secrets,configmaps").ok(t), "canary", "from-user-addon")
	contains(t, on(t, 1, "docker exec etcd etcdctl get /registry/secrets/default/canary | tr -cd '[:print:]'"), "k8s:enc:aescbc:v1:k-ftjk2:")
	lacks(t, c.kubectl("get", "-A", "secrets,clusterrolebindings", "-o", "name").ok(t), "full-cluster-state", "job-deployer")
	same(t, "the nodes", "h1", c.nodeFields(t, "{.metadata.name}"))
	// A restore must work while the bucket is down, so it leaves the check of the backups to `up`.
	ran := c.up(t).stderr
	contains(t, ran, "Check the backups")
	lacks(t, ran, "replace", "create")
	c.settled(t)
}
