//go:build lab

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

const workloads = `
apiVersion: v1
kind: Secret
metadata: {name: used}
stringData: {word: plain-as-day}
---
apiVersion: v1
kind: Secret
metadata: {name: unused}
stringData: {word: plain-as-day}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: local}
spec:
  capacity: {storage: 1Mi}
  accessModes: [ReadWriteOnce]
  storageClassName: local
  local: {path: /srv/local}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [h%[2]d]}]}]}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: local}
spec: {accessModes: [ReadWriteOnce], storageClassName: local, resources: {requests: {storage: 1Mi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: server, labels: {app: server}}
spec:
  nodeSelector: {kubernetes.io/hostname: h%[2]d}
  # Under SELinux, the files in its hostPath get this level, which it must have again after a reboot.
  securityContext: {seLinuxOptions: {level: "s0:c1,c2"}}
  terminationGracePeriodSeconds: 1
  containers:
    - name: main
      image: %[1]s
      command: [sh, -ec, 'echo sub >/sub/file; echo local >/local/file; echo answer >/tmp/index.html; echo started; exec httpd -f -p 8080 -h /tmp']
      ports: [{containerPort: 8080, hostPort: 18080}]
      readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}
      resources: {limits: {memory: 64Mi, cpu: 500m}, requests: {cpu: 10m}}
      volumeMounts:
        - {name: host, mountPath: /sub, subPath: below}
        - {name: local, mountPath: /local}
        - {name: secret, mountPath: /secret}
  volumes:
    - {name: host, hostPath: {path: /srv/host, type: Directory}}
    - {name: local, persistentVolumeClaim: {claimName: local}}
    - {name: secret, secret: {secretName: used}}
---
apiVersion: v1
kind: Service
metadata: {name: server}
spec: {selector: {app: server}, ports: [{port: 80, targetPort: 8080}]}
---
apiVersion: v1
kind: Pod
metadata: {name: client}
spec:
  nodeSelector: {kubernetes.io/hostname: h%[3]d}
  tolerations: [{operator: Exists}]
  terminationGracePeriodSeconds: 1
  containers: [{name: main, image: %[1]s, command: [sleep, "86400"]}]
`

// deploy starts a server pod with volumes on one host, and a client pod on another.
func (c *cluster) deploy(t *testing.T, image string, server, client int) {
	t.Helper()
	on(t, server, `rm -rf /srv/host /srv/local; mkdir -p /srv/host /srv/local
		[ ! -e /sys/fs/selinux/enforce ] || chcon -t container_file_t /srv/host`)
	// A pod that the scheduler tries while its claim is being bound may not be tried again for five minutes.
	all := fmt.Sprintf(workloads, image, server, client)
	volumes, _, _ := strings.Cut(all, "---\napiVersion: v1\nkind: Pod\n")
	c.apply(t, volumes)
	c.kubectl("wait", "--for=jsonpath={.status.phase}=Bound", "--timeout=5m", "pvc/local").ok(t)
	c.apply(t, all)
	c.awaitPods(t, "server", "client")
}

func (c *cluster) serviceAnswers(t *testing.T, limit time.Duration) {
	t.Helper()
	eventually(t, limit, func() result {
		return c.kubectl("exec", "client", "--", "timeout", "8", "wget", "-q", "-O", "-", "http://server.default.svc.cluster.local")
	}, is("answer"))
}

func (c *cluster) checkWorkloads(t *testing.T, server int) {
	c.serviceAnswers(t, 2*time.Minute)
	contains(t, c.kubectl("logs", "server").ok(t), "started")
	contains(t, c.run("", "bash", "-c", `
		kubectl --kubeconfig kube_config_cluster.yml port-forward server 18081:8080 >/dev/null & trap "kill $!" EXIT
		for try in $(seq 200); do exec 3<>/dev/tcp/127.0.0.1/18081 && break; sleep 0.1; done 2>/dev/null
		printf 'GET / HTTP/1.0\r\n\r\n' >&3; timeout 20 grep -m1 answer <&3`).ok(t), "answer")
	same(t, "the volumes' data", "sub\nlocal", on(t, server, "cat /srv/host/below/file /srv/local/file"))

	for line := range strings.Lines(c.kubectl("get", "pods", "-A", "--no-headers", "-o", "custom-columns=:spec.nodeName,:metadata.name").ok(t)) {
		node, pod := strings.Fields(line)[0], strings.Fields(line)[1]
		eventually(t, 2*time.Minute, func() result {
			return c.kubectl("get", "--raw", "/api/v1/nodes/"+node+"/proxy/metrics/cadvisor")
		}, func(metrics string) bool {
			// A series with an image is a container's own, which cAdvisor knows only through containerd.
			for series := range strings.Lines(metrics) {
				if strings.HasPrefix(series, "container_cpu_usage_seconds_total") &&
					strings.Contains(series, `pod="`+pod+`"`) && strings.Contains(series, `image="registry.lab`) {
					return true
				}
			}
			return false
		})
	}
}

func (c *cluster) checkSecondUp(t *testing.T, controlPlanes ...int) {
	writes := func() (all string) {
		for _, host := range controlPlanes {
			all += on(t, host, `grep '"userAgent":"slipway"' /var/log/kube-audit/audit-log.json |
				grep -vE '"verb":"(get|list)"|dryRun=All' | wc -l`) + " "
		}
		return all
	}
	objects := func() string {
		return c.kubectl("-n", "kube-system", "get", "deployment,daemonset,configmap,service,serviceaccount,clusterrole,clusterrolebinding",
			"-o", "custom-columns=:kind,:metadata.name,:metadata.resourceVersion").ok(t)
	}
	if strings.Trim(writes(), "0 ") == "" {
		t.Fatal("the audit log does not show even the first run's writes")
	}
	look := func() string { return c.containers(t) + writes() + objects() + c.read(t, "cluster.slipstate") }
	before, since := look(), time.Now()
	contains(t, c.up(t).stdout, "Nothing to do")
	c.settled(t)
	contains(t, c.slipway("up", "--dry-run").ok(t), "Nothing to do")
	if look() != before {
		t.Fatal("a second up changed a container, an object or the state")
	}
	for host := 1; host <= c.hosts; host++ {
		same(t, "created containers", "", on(t, host, fmt.Sprintf(
			"docker events --since %d.%09d --until 0s --filter type=container --filter event=create", since.Unix(), since.Nanosecond())))
	}
}

func (c *cluster) checkLabelsAndTaints(t *testing.T, host int) {
	node, at := fmt.Sprint("h", host), fmt.Sprintf("/nodes/%d/", host-1)
	marks := func() string {
		return c.kubectl("get", "node", node, "-o", `jsonpath={.metadata.labels} {range .spec.taints[*]}{.key}={.value}:{.effect} {end}`).ok(t)
	}
	before := c.containers(t)
	c.kubectl("label", "node", node, "theirs=1").ok(t)
	c.kubectl("taint", "node", node, "theirs=1:PreferNoSchedule").ok(t)

	undo := c.set(t, at+"labels", "{tier: gold, zone: a}")
	c.set(t, at+"taints", "[{key: db, value: one, effect: PreferNoSchedule}, {key: gpu, effect: PreferNoSchedule}]")
	c.up(t)
	contains(t, marks(), `"tier":"gold"`, `"zone":"a"`, "db=one:PreferNoSchedule", "gpu=:PreferNoSchedule")

	c.set(t, at+"labels", "{tier: silver}")
	c.set(t, at+"taints", "[{key: db, value: two, effect: PreferNoSchedule}]")
	contains(t, c.slipway("plan").ok(t), "set label tier=silver", "remove label zone", "remove taint gpu")
	c.up(t)
	contains(t, marks(), `"tier":"silver"`, "db=two:PreferNoSchedule")
	lacks(t, marks(), "zone", "gpu", "db=one")

	undo()
	c.up(t)
	contains(t, marks(), `"theirs":"1"`, "theirs=1:PreferNoSchedule", `"node-role.kubernetes.io/worker":"true"`)
	lacks(t, marks(), "tier", "db=")
	same(t, "containers", before, c.containers(t))
}

func (c *cluster) checkRuntimeReplacement(t *testing.T, host int) {
	processes := func() string {
		return on(t, host, "docker exec containerd ctr tasks list | grep RUNNING | sort")
	}
	ids := func() []string { return strings.Fields(on(t, host, "docker inspect -f {{.Id}} containerd kubelet")) }
	pods, running, old := c.podStarts(t), processes(), ids()
	c.merge(t, "services: {containerd: {extra_env: [ROUND=2]}, kubelet: {config: {maxPods: 77}}}")
	contains(t, c.slipway("plan").ok(t), "replace containerd, kubelet (changed: $ROUND; changed: /etc/kubernetes/kubelet.yaml)")
	c.up(t)
	if now := ids(); now[0] == old[0] || now[1] == old[1] {
		t.Fatal("containerd or the kubelet was not replaced")
	}
	// The new limit shows once the new kubelet has looked at its pods and reported.
	eventually(t, 5*time.Minute, func() result {
		return c.kubectl("get", "node", fmt.Sprint("h", host), "-o", "jsonpath={.status.capacity.pods}")
	}, is("77"))
	c.serviceAnswers(t, 2*time.Minute)
	same(t, "the pods' processes", running, processes())
	same(t, "the pods", pods, c.podStarts(t))
	contains(t, on(t, host, "docker exec containerd ctr containers list"), "library/busybox")
}

func (c *cluster) checkSecurity(t *testing.T, etcd, controlPlane, worker int) {
	for _, name := range []string{"kube-node.pem", "kube-node-key.pem"} {
		c.write(t, name, on(t, worker, "cat /etc/kubernetes/ssl/"+name)+"\n")
	}
	asWorker := func(args ...string) result {
		c.write(t, "ca.pem", on(t, worker, "cat /etc/kubernetes/ssl/kube-ca.pem"))
		return c.run("", append([]string{"kubectl", fmt.Sprintf("--server=https://10.77.0.%d:6443", 10+controlPlane),
			"--certificate-authority=ca.pem", "--client-certificate=kube-node.pem", "--client-key=kube-node-key.pem"}, args...)...)
	}
	asWorker("get", "secret", "used").ok(t)
	asWorker("get", "secret", "unused").fails(t, "Forbidden")
	asWorker("get", "secrets").fails(t, "Forbidden")
	asWorker("label", "node", "h1", "stolen=yes").fails(t, "Forbidden")
	lacks(t, on(t, worker, "find /etc/kubernetes /var/lib/slipway -maxdepth 2"), "ca-key", "etcd", "service-account", "encryption", "state.json", "apiserver")

	// The worker's own certificate goes to where etcdctl is.
	for _, name := range []string{"kube-node.pem", "kube-node-key.pem"} {
		execute(t.Context(), "", c.read(t, name), "lab", "on", fmt.Sprint(etcd), "tee", "/etc/kubernetes/borrowed-"+name).ok(t)
	}
	defer on(t, etcd, "rm /etc/kubernetes/borrowed-*")
	stolen := tryOn(etcd, "docker exec -e ETCDCTL_CERT=/etc/kubernetes/borrowed-kube-node.pem "+
		"-e ETCDCTL_KEY=/etc/kubernetes/borrowed-kube-node-key.pem etcd etcdctl --command-timeout 2s get /registry/secrets/default/unused")
	// The client may see no more than a closed connection, so it is etcd that is asked why.
	stolen.fails(t)
	contains(t, on(t, etcd, "docker logs etcd 2>&1 | grep 'rejected connection'"), "certificate")
	stored := on(t, etcd, "docker exec etcd etcdctl get /registry/secrets/default/unused")
	contains(t, stored, "k8s:enc:secretbox")
	lacks(t, stored, "plain-as-day")

	c.run("", "kubectl", fmt.Sprintf("--server=https://10.77.0.%d:6443", 10+controlPlane), "--certificate-authority=ca.pem",
		"--username=nobody", "--password=none", "get", "--raw", "/version").fails(t, "logged in")
	c.kubectl("get", "--raw", "/debug/pprof/").fails(t, "NotFound")
	same(t, "the modes of keys", "600", on(t, controlPlane, "stat -c %a /etc/kubernetes/ssl/* /var/lib/slipway/state.json | sort -u"))
	contains(t, on(t, controlPlane, "docker inspect -f '{{.HostConfig.LogConfig}}' kube-apiserver"), "max-size")
	contains(t, c.kubectl("get", "--raw", fmt.Sprintf("/api/v1/nodes/h%d/proxy/configz", worker)).ok(t), `"containerLogMaxSize":"10Mi"`, `"enableProfilingHandler":false`)
	on(t, controlPlane, "grep -q audit.k8s.io /var/log/kube-audit/audit-log.json")

	for _, port := range []int{2379, 2380} {
		offer := func(suites string) string {
			return c.run("", "openssl", "s_client", "-connect", fmt.Sprintf("10.77.0.%d:%d", 10+etcd, port), "-tls1_2", "-cipher", suites).stdout
		}
		contains(t, offer("ECDHE+AESGCM"), "Cipher is ECDHE-")
		contains(t, offer("ALL:!AESGCM:!CHACHA20"), "Cipher is (NONE)")
	}
}

func (c *cluster) checkPowerCut(t *testing.T, limit time.Duration) {
	for _, action := range []string{"kill", "start"} {
		for host := 1; host <= c.hosts; host++ {
			lab(t, action, fmt.Sprint(host))
		}
	}
	c.serviceAnswers(t, limit)
	eventually(t, limit, func() result { return c.slipway("plan") }, func(plan string) bool { return strings.Contains(plan, "Nothing to do") })
}
