//go:build lab

package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

// lowPort is a workload that runs as nobody and listens on port 80, as Docker allows.
const lowPort = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: low}
spec:
  selector: {matchLabels: {app: low}}
  template:
    metadata: {labels: {app: low}}
    spec:
      terminationGracePeriodSeconds: 0
      securityContext: {runAsUser: 65534}
      containers:
        - name: low
          image: ` + busybox + `
          command: [httpd, -f]
          readinessProbe: {tcpSocket: {port: 80}, periodSeconds: 1}
`

// podDefaults is what the runtime gives a pod that asks for nothing.
func (c *cluster) podDefaults(t *testing.T) string {
	t.Helper()
	const read = `pid=$(pgrep -u 65534 -x httpd)
		grep -E '^(CapBnd|NoNewPrivs|Seccomp|Umask):' /proc/$pid/status
		cat /proc/$pid/limits
		nsenter -t $pid -n cat /proc/sys/net/ipv4/ip_unprivileged_port_start /proc/sys/net/ipv4/ping_group_range
		grep ' /dev/shm ' /proc/$pid/mounts | grep -o 'size=[0-9]*'`
	return on(t, 2, read)
}

// checkFindsWhatWouldStopIt needs the workload lowPort.
func (c *cluster) checkFindsWhatWouldStopIt(t *testing.T) {
	contains(t, c.adopt(t, "--check").stdout, "Will be down:", "Deployment default/low, for about")
	c.kubectl("create", "pdb", "low", "--selector=app=low", "--min-available=1").ok(t)
	c.kubectl("wait", "pdb/low", "--for=jsonpath={.status.currentHealthy}=1").ok(t)
	undo := c.merge(t, "system_images: {kubelet: registry.lab/not/pushed:1}")
	refused := c.slipway("adopt")
	refused.fails(t, "nothing was changed")
	contains(t, refused.stdout, "PodDisruptionBudget default/low allows no eviction", "these images of Slipway's", "registry.lab/not/pushed:1")
	undo()
	c.kubectl("delete", "pdb", "low").ok(t)
}

// checkWorksWithoutTheFiles starts from other folders: one with Terraform's state, one with nothing, and one with a
// state that says that the cluster is old.
func (c *cluster) checkWorksWithoutTheFiles(t *testing.T) {
	file, state := c.read(t, "cluster.yml"), c.read(t, "cluster.rkestate")
	terraform := string(must(json.Marshal(map[string]any{"version": 4, "resources": []any{map[string]any{
		"mode": "managed", "type": "rke_cluster", "name": "main",
		"instances": []any{map[string]any{"attributes": map[string]any{"rke_cluster_yaml": file, "rke_state": state}}},
	}}})))
	elsewhere := &cluster{dir: t.TempDir()}
	contains(t, elsewhere.run(terraform, "slipway", "adopt", "--check", "--tfstate", "-").ok(t), "terraform state rm 'rke_cluster.main'", "Nothing blocks")
	elsewhere.run(terraform, "slipway", "adopt", "--tfstate", "-").fails(t, "terraform state rm", "nothing was changed", "--yes")

	// The state names none of the lab's own tags, so the check goes as far as the images.
	elsewhere = &cluster{dir: t.TempDir()}
	key := strings.Fields(file[strings.Index(file, "ssh_key_path:"):])[1]
	found := elsewhere.slipway("adopt", "--check", "--from-host", "admin@10.77.0.12", "--ssh-key", key)
	found.fails(t, "wrote cluster.yml from RKE's state in the Secret full-cluster-state")
	contains(t, found.stdout, "the members etcd-h1", "these images of Slipway's")
	same(t, "the number of blockers", "1", fmt.Sprint(strings.Count(found.stdout[strings.Index(found.stdout, "Blocks:"):], "\n  - ")))

	elsewhere = &cluster{dir: t.TempDir()}
	older := strings.NewReplacer("v1.30.3-rancher1-1", "v1.28.9-rancher1-1")
	elsewhere.write(t, "cluster.yml", older.Replace(file))
	elsewhere.write(t, "cluster.rkestate", older.Replace(state))
	old := elsewhere.slipway("adopt", "--check")
	old.fails(t, "nothing was changed")
	contains(t, old.stdout, "2. rke v1.6.3, kubernetes_version: v1.30.5-rancher1-1", "Deployment default/low", "is newer than cluster.rkestate")
}

func TestAdoptionFailsWhileAWorkloadIsDown(t *testing.T) {
	long(t)
	c, s := newRKECluster(t, "ecw", "w"), steps{t}
	// Only Docker makes this file.
	c.apply(t, strings.NewReplacer("echo ok >", "[ -e /.dockerenv ] && echo ok >").Replace(twoReplicas))
	c.kubectl("delete", "pdb", "web").ok(t)
	c.kubectl("rollout", "status", "deployment/web", "--timeout=2m").ok(t)
	c.awaitWeb(t)
	s.do("the run stops, and the workload keeps a pod", func(t *testing.T) {
		c.whileServing(t, func() {
			c.slipway("adopt").fails(t, "Deployment default/web", "is not ready", "--ignore workloads")
		})
		c.slipway("status").fails(t)
	})
	s.do("a rollback brings the workload back", func(t *testing.T) {
		c.adopt(t, "--rollback", "--yes")
		same(t, "ready pods", "2", c.kubectl("get", "deployment/web", "-o", "jsonpath={.status.readyReplicas}").ok(t))
	})
	s.do("the user may go on without it", func(t *testing.T) {
		c.merge(t, "upgrade_strategy: {node_drain_input: {timeout: 20}}")
		c.adopt(t, "--ignore", "workloads")
		c.adopt(t, "--finish", "--yes")
	})
}
