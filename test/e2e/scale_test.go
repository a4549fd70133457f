//go:build lab && bench

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestBenchTwelveHosts(t *testing.T) {
	t.Setenv("LAB_KUBERNETES", "1.33")
	lab(t, "build")
	t.Setenv("LAB_KUBERNETES", "1.34")
	c, f := newCluster(t, strings.Fields("ecw ecw ecw w w w w w w w w w")...), newFigures(t)
	c.merge(t, "{kubernetes_version: v1.33.4, upgrade_strategy: {max_unavailable_worker: 3}}")
	f.time(t, c, "new cluster, 12 hosts, with pulls", "up", "--timings")
	c.keepSecret(t)
	c.set(t, "/kubernetes_version", "v1.34.3")
	f.time(t, c, "upgrade, 12 hosts, with pulls", "up", "--timings")
	same(t, "the nodes", strings.TrimSpace(strings.Repeat("v1.34.3:True ", 12)), c.kubectl("get", "nodes", "-o",
		`jsonpath={range .items[*]}{.status.nodeInfo.kubeletVersion}:{.status.conditions[?(@.type=="Ready")].status} {end}`).ok(t))
	c.hasSecret(t)
	c.settled(t)
}

// weigh runs Slipway, and notes its seconds and its peak of memory.
func (f *figures) weigh(t *testing.T, c *cluster, name string, args ...string) (output string) {
	t.Helper()
	return f.weighProgram(t, c, name, append([]string{"slipway"}, args...)...)
}

func (f *figures) weighProgram(t *testing.T, c *cluster, name string, argv ...string) (output string) {
	t.Helper()
	calm()
	var said strings.Builder
	cmd := exec.Command("lab", append([]string{"run"}, argv...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = c.dir, &said, &said
	began, ended := time.Now(), make(chan error)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() { ended <- cmd.Wait() }()
	// A child's own account of its peak includes its parent's.
	peak, highWater := 0, regexp.MustCompile(`VmHWM:\s*(\d+)`)
	for {
		select {
		case err := <-ended:
			if err != nil {
				t.Fatal(name, err, said.String())
			}
			logTimings(t, name, said.String())
			f.add(name+", seconds", time.Since(began).Seconds())
			f.add(name+", MiB", float64(peak)/1024)
			return said.String()
		case <-time.After(20 * time.Millisecond):
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
			if m := highWater.FindSubmatch(status); m != nil {
				peak = must(strconv.Atoi(string(m[1])))
			}
		}
	}
}

// A fleet has one real host, which is the control plane and the bastion. The workers are simulated.
type fleet struct {
	*cluster
	program string
	nodes   []string
}

func newFleet(t *testing.T, program string) *fleet {
	c := newCluster(t, "ecw")
	// The simulated kubelets send no heartbeats.
	c.merge(t, fmt.Sprintf(`{bastion_host: {address: 127.0.0.1, port: %d, user: admin}, services: {
		kube-controller: {cluster_cidr: 10.128.0.0/11, extra_args: {node-monitor-grace-period: 24h, kube-api-qps: 500, kube-api-burst: 500}}}}`,
		distant(t, 1, 50*time.Millisecond)))
	c.run("", program, "up").ok(t)
	simulate(t, c)
	return &fleet{c, program, []string{"{address: 10.77.0.11, hostname_override: h1, user: admin, role: [etcd, controlplane, worker]}"}}
}

// growTo adds workers, and then measures runs with nothing to change.
func (c *fleet) growTo(t *testing.T, f *figures, size int, suffix string) {
	for i := len(c.nodes); i < size; i++ {
		c.nodes = append(c.nodes, fmt.Sprintf("{address: 10.78.%d.%d, port: %d, hostname_override: s%04d, user: admin, role: [worker]}", i/250, i%250+1, simulatedPort, i))
	}
	c.set(t, "/nodes", "["+strings.Join(c.nodes, ", ")+"]")
	f.weighProgram(t, c.cluster, fmt.Sprintf("grow to %d hosts%s", size, suffix), c.program, "up", "--timings")
	for range runs() {
		contains(t, f.weighProgram(t, c.cluster, fmt.Sprintf("up, no change, %d hosts%s", size, suffix), c.program, "up", "--timings"), "Nothing to do")
	}
	same(t, "the number of nodes", strconv.Itoa(size), strconv.Itoa(len(strings.Fields(c.kubectl("get", "nodes", "-o", "name").ok(t)))))
}

func TestBenchSimulatedHosts(t *testing.T) {
	f, old := newFigures(t), buildLastRelease(t, t.TempDir())
	f.against["up, no change, 1000 hosts, seconds"] = "up, no change, 1000 hosts, last release, seconds"
	f.against["up, no change, 5000 hosts, seconds"] = "up, no change, 1000 hosts, seconds"
	t.Run("the last release", func(t *testing.T) { newFleet(t, old).growTo(t, f, 1000, ", last release") })
	t.Run("this checkout", func(t *testing.T) {
		c := newFleet(t, "slipway")
		c.growTo(t, f, 1000, "")
		flat := c.read(t, "cluster.yml")
		comparePools(t, c.cluster, f, slices.Clone(c.nodes))
		c.write(t, "cluster.yml", flat)
		c.growTo(t, f, 5000, "")
	})
}

// comparePools plans with and without pools, by turns. The pools repeat settings that the nodes have already.
func comparePools(t *testing.T, c *cluster, f *figures, nodes []string) {
	c.write(t, "flat.yml", c.read(t, "cluster.yml"))
	for i := 1; i < len(nodes); i++ {
		nodes[i] = strings.Replace(nodes[i], "user: admin, role: [worker]", "pool: "+[]string{"a", "b"}[i%2], 1)
	}
	const pool = `{user: admin, role: [worker], kubelet: {config: {imageGCHighThresholdPercent: 100}},
		containerd: {config_patch: "version = 2"}, upgrade_strategy: {max_unavailable_worker: 5%}}`
	c.set(t, "/nodes", "["+strings.Join(nodes, ", ")+"]")
	c.set(t, "/pools", "{a: "+pool+", b: "+pool+"}")
	c.write(t, "pools.yml", c.read(t, "cluster.yml"))
	for range runs() {
		for _, file := range []string{"flat.yml", "pools.yml"} {
			c.write(t, "cluster.yml", c.read(t, file))
			lacks(t, c.up(t).stderr, "replace")
			contains(t, f.weigh(t, c, "plan, 1000 hosts, "+file, "plan"), "Nothing to do")
		}
	}
}
