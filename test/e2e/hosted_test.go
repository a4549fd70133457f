//go:build lab

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

// hostedIn writes the file of a cluster whose control plane is in another, with no nodes.
func (c *cluster) hostedIn(t *testing.T, namespace, settings string) *cluster {
	t.Helper()
	hosted := &cluster{dir: filepath.Join(c.dir, namespace)}
	must(0, os.Mkdir(hosted.dir, 0o700))
	hosted.write(t, "cluster.yml", c.read(t, "cluster.yml"))
	hosted.merge(t, fmt.Sprintf(`{nodes: null, cluster_name: %s, services: {etcd: {backup_config: {enabled: false}}},
		hosted: {kubeconfig: ../kube_config_cluster.yml, context: %[2]s, namespace: %[1]s}}`, namespace, os.Getenv("LAB_NAME")))
	hosted.merge(t, "hosted: "+settings)
	return hosted
}

func (c *cluster) hostedMembers(t *testing.T, want string) {
	t.Helper()
	c.healthy(t)
	var status struct{ Etcd []struct{ Name string } }
	must(0, json.Unmarshal([]byte(c.slipway("status", "-o", "json").ok(t)), &status))
	same(t, "etcd's members", want, strings.NewReplacer("{", "", "}", "", "[", "", "]", "").Replace(fmt.Sprint(status.Etcd)))
	c.settled(t)
	c.hasSecret(t)
}

const localVolume = `---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: v%d}, spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], storageClassName: lab, local: {path: /srv/v%[1]d},
 nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [h%d]}]}]}}}}
`

// The load balancer's address is 10.77.0.100, which the clients know as host 90. Host 1 has it, and its kube-proxy does the rest.
func TestHosted(t *testing.T) {
	long(t)
	t.Setenv("LAB_TUNNEL", "1")
	lab(t, "up", "3")
	t.Cleanup(func() { lab(t, "down") })
	host, s, balancer := newCluster(t, "ecw", "w"), steps{t}, []int{90}
	c := host.hostedIn(t, "one", "{image_pull_secrets: [login], etcd: {storage: {class: lab, size: 1Gi}}}")
	inHost := func(args ...string) result { return host.kubectl(append([]string{"-n", "one"}, args...)...) }
	s.do("a host cluster", func(t *testing.T) {
		host.up(t)
		on(t, 1, "ip addr add 10.77.0.100/32 dev lo")
		for i := range 3 {
			on(t, 1+i%2, fmt.Sprint("mkdir -p /srv/v", i))
			host.apply(t, fmt.Sprintf(localVolume, i, 1+i%2))
		}
		host.kubectl("create", "namespace", "one").ok(t)
		host.kubectl("label", "namespace", "one", "pod-security.kubernetes.io/enforce=restricted").ok(t)
		inHost("create", "secret", "docker-registry", "login", "--docker-server=registry.lab:5001", "--docker-username=lab", "--docker-password=lab-password").ok(t)
	})
	s.do("a load balancer with only a name is not enough", func(t *testing.T) {
		c.run("", "sh", "-c", `slipway up & until kubectl --kubeconfig ../kube_config_cluster.yml -n one patch service kube-apiserver --subresource=status \
			-p '{"status": {"loadBalancer": {"ingress": [{"hostname": "api.example"}]}}}' || ! kill -0 $!; do sleep 0.2; done 2>/dev/null; wait $!`).fails(t, "api.example", "hosted.advertise_address")
		inHost("patch", "service", "kube-apiserver", "--subresource=status", "-p", `{"status": {"loadBalancer": {"ingress": [{"ip": "10.77.0.100"}]}}}`).ok(t)
	})
	s.do("up, though it is killed, with a worker", func(t *testing.T) {
		c.shape(t, "- - w")
		c.merge(t, "services: {etcd: {backup_config: {enabled: true}}}")
		c.merge(t, `{authentication: {strategy: x509|token}, system_images: {kube_scheduler: "registry.lab:5001/kube-scheduler:v1.34.3"},
			services: {kube-api: {extra_args: {event-ttl: 7h}}}}`)
		c.interrupt(t, "etcd-1: create etcd", `slipway up 2>second; kill -9 $pid`)
		contains(t, c.read(t, "second"), "another run holds it")
		contains(t, c.up(t).stdout, "https://10.77.0.100:6443")
		c.keepSecret(t)
		c.hostedMembers(t, "etcd-0 etcd-1 etcd-2")
		contains(t, c.slipway("status").ok(t), "connected", "kube-scheduler-")
		pods := inHost("get", "pods", "-o", "yaml").ok(t)
		contains(t, pods, "--event-ttl=7h")
		lacks(t, pods, "kube-api-access", "PRIVATE KEY")
		contains(t, pods, "podAntiAffinity", "--peer-client-cert-auth=true", "--cipher-suites=TLS_ECDHE")
		inHost("wait", "pdb/etcd", "--for=jsonpath={.status.disruptionsAllowed}=1").ok(t)
		c.write(t, "robot", c.slipway("kubeconfig", "--static-token").ok(t))
		contains(t, c.run("", "kubectl", "--kubeconfig", "robot", "auth", "whoami").ok(t), "static-token")
	})
	s.do("snapshots follow the schedule", func(t *testing.T) {
		inHost("exec", "etcd-1", "-c", "helper", "--", "touch", "-d", "2020-01-01 00:00", "/var/lib/slipway/snapshots/clock").ok(t)
		// The pod's containers share their processes, and the helper ends with its own endless sleep.
		const wakeSchedule = `for pid in $(pidof sleep); do grep -q 2147483647 /proc/$pid/cmdline || kill $pid; done`
		inHost("exec", "etcd-1", "-c", "helper", "--", "sh", "-c", wakeSchedule).ok(t)
		eventually(t, 2*time.Minute, func() result { return c.slipway("etcd", "snapshot-list") }, func(list string) bool {
			return strings.Contains(list, "_etcd-1_etcd") && strings.Contains(list, "backup-check-") != strings.Contains(list, "initial-")
		})
		name := regexp.MustCompile(`\S+_etcd-1_etcd`).FindString(c.slipway("etcd", "snapshot-list").ok(t))
		contains(t, c.slipway("etcd", "snapshot-restore", "--dry-run", "--name", name).ok(t), "swap etcd's data")
		c.healthy(t)
	})
	s.do("with no terminal, nothing is destroyed", func(t *testing.T) {
		c.slipway("remove", "--delete-volumes").fails(t, "the namespace one", "--yes")
		defer c.merge(t, "hosted: {etcd: {replicas: 1}}")()
		c.slipway("up").fails(t, "etcd-2: delete etcd's data and snapshots", "--yes")
	})
	s.do("Ctrl-C ends a tunnel that is in use", func(t *testing.T) {
		c.run("", "timeout", "60", "bash", "-ec", `slipway tunnel --kubeconfig through & pid=$!
			until [ -s through ]; do kill -0 $pid; sleep 0.1; done
			kubectl --kubeconfig through get nodes --watch >watched 2>&1 & watcher=$!
			until grep -q h3 watched; do sleep 0.1; done
			kill -TERM $pid; wait $pid; kill $watcher 2>/dev/null || true`).ok(t)
	})
	s.do("a pod has DNS and the API, and the API reaches it", func(t *testing.T) {
		c.deployWebhook(t, "h3")
		c.reachesPod(t)
		c.dnsFollows(t, "webhook")
	})
	s.do("deleting a member and an API server loses nothing", func(t *testing.T) {
		c.withoutOutage(t, balancer, func() {
			inHost("delete", "pod", "etcd-0", inHost("get", "pods", "-l", "app.kubernetes.io/name=kube-apiserver", "-o", "jsonpath={.items[0].metadata.name}").ok(t)).ok(t)
			eventually(t, 2*time.Minute, func() result { return c.slipway("status") }, anything)
		})
		c.hostedMembers(t, "etcd-0 etcd-1 etcd-2")
		c.reachesPod(t)
	})
	s.do("every key is rotated", func(t *testing.T) {
		c.merge(t, "hosted: {replicas: 1}")
		c.up(t)
		before := c.certificates(t)
		c.withoutOutage(t, balancer, func() { c.slipway("cert", "rotate", "--rotate-ca", "--force").ok(t) })
		contains(t, changed(before, c.certificates(t)), "konnectivity-server kube-admin kube-apiserver ", "kube-ca ", "kube-etcd kube-etcd-ca")
		c.reachesPod(t)
		c.hostedMembers(t, "etcd-0 etcd-1 etcd-2")
	})
	s.do("a snapshot is restored, and a lost state recovered", func(t *testing.T) {
		c.slipway("etcd", "snapshot-save", "--name", "first").ok(t)
		contains(t, c.slipway("etcd", "snapshot-list").ok(t), "etcd-0, etcd-1, etcd-2")
		c.kubectl("delete", "secret", "precious").ok(t)
		c.delete(t, "cluster.slipstate", "kube_config_cluster.yml")
		c.slipway("util", "get-kubeconfig").ok(t)
		c.slipway("etcd", "snapshot-restore", "--yes", "--name", "first").ok(t)
		c.hostedMembers(t, "etcd-0 etcd-1 etcd-2")
		c.reachesPod(t)
	})
	two := host.hostedIn(t, "two", "{replicas: 1, service_type: NodePort, etcd: {replicas: 1, storage: {type: emptyDir}}}")
	s.do("a second one, with NodePort and emptyDir, refuses the first's credentials", func(t *testing.T) {
		t.Setenv("LAB_KUBERNETES", "1.33")
		lab(t, "build")
		t.Setenv("LAB_KUBERNETES", "1.34")
		lab(t, "up", "3")
		two.merge(t, "{kubernetes_version: v1.33.4, authentication: {strategy: x509|token}, services: {etcd: {backup_config: null}}}")
		contains(t, two.up(t).stderr, "with emptyDir")
		two.settled(t)
		two.keepSecret(t)
		port := host.kubectl("-n", "two", "get", "service", "kube-apiserver", "-o", "jsonpath={.spec.ports[0].nodePort}").ok(t)
		same(t, "the kubernetes Service's port", port, two.kubectl("get", "service", "kubernetes", "-o", "jsonpath={.spec.ports[0].targetPort}").ok(t))
		at := func(server string) []string {
			return []string{"--server=" + server, "--insecure-skip-tls-verify", "get", "--raw", "/version"}
		}
		c.kubectl(at("https://10.77.0.100:6443")...).ok(t)
		c.kubectl(at("https://10.77.0.11:"+port)...).fails(t, "logged in")
		c.run("", append([]string{"kubectl", "--kubeconfig", "robot"}, at("https://10.77.0.11:"+port)...)...).fails(t, "logged in")
		two.kubectl(at("https://10.77.0.100:6443")...).fails(t, "logged in")
		// A member's own keys, tried on the other cluster's etcd.
		inHost("exec", "etcd-0", "-c", "etcd", "--", "etcdctl", "member", "list").ok(t)
		if r := inHost("exec", "etcd-0", "-c", "etcd", "--", "/tools/busybox", "env", "ETCDCTL_ENDPOINTS=https://etcd-0.etcd.two.svc:2379",
			"/usr/local/bin/etcdctl", "--insecure-skip-tls-verify", "--command-timeout=2s", "member", "list"); r.code == 0 {
			t.Fatal(r)
		}
		contains(t, host.kubectl("-n", "two", "logs", "etcd-0", "-c", "etcd").ok(t), "rejected connection")
	})
	s.do("remove keeps the volumes, unless told otherwise", func(t *testing.T) {
		c.slipway("remove", "--force").ok(t)
		same(t, "what is left", "persistentvolumeclaim/data-etcd-0 persistentvolumeclaim/data-etcd-1 persistentvolumeclaim/data-etcd-2 secret/login secret/slipway-state",
			strings.Join(strings.Fields(inHost("get", "all,pvc,pdb,secrets,leases", "-o", "name").ok(t)), " "))
		c.merge(t, "{nodes: null, hosted: {advertise_address: 10.77.0.100}}")
		c.up(t, "--yes")
		inHost("patch", "service", "kube-apiserver", "--subresource=status", "-p", `{"status": {"loadBalancer": {"ingress": [{"ip": "10.77.0.100"}]}}}`).ok(t)
		eventually(t, time.Minute, func() result { return c.kubectl("get", "secret", "precious") }, anything)
		c.slipway("remove", "--force", "--delete-volumes").ok(t)
		eventually(t, time.Minute, func() result { return inHost("get", "all,pvc,pdb,secrets,leases", "-o", "name") }, is("secret/login"))
		same(t, "the volumes' files", "", on(t, 1, "find /srv/v? -type f")+on(t, 2, "find /srv/v? -type f"))
		if c.has("cluster.slipstate") {
			t.Error("the state is left")
		}
	})
	s.do("the second is upgraded, and its only member replaced, with its data", func(t *testing.T) {
		two.merge(t, "{kubernetes_version: v1.34.3, services: {etcd: {extra_args: {snapshot-count: 5000}}}}")
		contains(t, two.slipway("plan").ok(t), "save a snapshot", "--snapshot-count")
		two.up(t)
		contains(t, two.slipway("version").ok(t), "v1.34.3")
		two.hostedMembers(t, "etcd-0")
		before := two.certificates(t)
		two.slipway("cert", "rotate").ok(t)
		contains(t, changed(before, two.certificates(t)), "kube-apiserver ", "kube-etcd ")
		two.slipway("encrypt", "rotate-key").ok(t)
		two.hasSecret(t)
		two.slipway("remove", "--force").ok(t)
	})
	s.do("its snapshot comes back on hostPath, whose members grow, are mended and shrink", func(t *testing.T) {
		three := host.hostedIn(t, "three", "{replicas: 1, service_type: NodePort, etcd: {replicas: 1, node_selector: {kubernetes.io/hostname: h2}, storage: {type: hostPath}}}")
		three.slipway("etcd", "snapshot-restore", "--yes", "--name", must(filepath.Glob(two.dir + "/before-upgrade-*.zip"))[0]).ok(t)
		three.merge(t, "hosted: {etcd: {replicas: 3}}")
		three.up(t)
		three.hostedMembers(t, "etcd-0 etcd-1 etcd-2")
		on(t, 2, "rm -r /var/lib/slipway-hosted/three/etcd-1/data/member")
		host.kubectl("-n", "three", "delete", "pod", "etcd-1").ok(t)
		three.up(t)
		three.slipway("etcd", "defrag").ok(t)
		three.merge(t, "hosted: {etcd: {replicas: 1}}")
		three.up(t, "--yes")
		three.hostedMembers(t, "etcd-0")
		same(t, "the members with data", "etcd-0/data/member", on(t, 2, "cd /var/lib/slipway-hosted/three; ls -d */data/member*"))
		defer three.merge(t, "hosted: {namespace: four}")()
		three.slipway("up").fails(t, "does not hold this cluster")
		host.kubectl("get", "namespace", "four").fails(t, "not found")
	})
}
