//go:build lab

package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"sigs.k8s.io/yaml"
)

const busybox = "registry.lab/library/busybox:latest"

// A cluster is a folder with a cluster.yml, on the lab's first hosts.
type cluster struct {
	dir   string
	hosts int
}

// newCluster writes the file. Whatever a test then builds from it is removed when the test ends.
func newCluster(t *testing.T, roles ...string) *cluster {
	t.Helper()
	lab(t, "up", strconv.Itoa(len(roles)))
	c := &cluster{dir: t.TempDir(), hosts: len(roles)}
	original := lab(t, append([]string{"config"}, roles...)...) + "\n"
	c.write(t, "cluster.yml", original)
	t.Cleanup(func() {
		lab(t, "up", strconv.Itoa(c.hosts))
		c.write(t, "cleanup.yml", lab(t, append([]string{"config"}, strings.Fields(strings.Repeat("ecw ", c.hosts))...)...))
		c.slipway("remove", "--force", "--config", "cleanup.yml").ok(t)
		for host := 1; host <= c.hosts; host++ {
			on(t, host, "rm -rf /opt/rke")
		}
	})
	return c
}

func (c *cluster) write(t *testing.T, name, content string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(c.dir, name), []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func (c *cluster) read(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(c.dir, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func (c *cluster) has(name string) bool {
	_, err := os.Stat(filepath.Join(c.dir, name))
	return err == nil
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// edit changes cluster.yml, and returns a function that undoes that.
func (c *cluster) edit(t *testing.T, change func(json []byte) ([]byte, error)) (undo func()) {
	t.Helper()
	before := c.read(t, "cluster.yml")
	c.write(t, "cluster.yml", string(must(yaml.JSONToYAML(must(change(must(yaml.YAMLToJSON([]byte(before)))))))))
	return func() { c.write(t, "cluster.yml", before) }
}

// merge lays YAML over cluster.yml. A null deletes a key.
func (c *cluster) merge(t *testing.T, patch string) (undo func()) {
	t.Helper()
	return c.edit(t, func(file []byte) ([]byte, error) {
		return jsonpatch.MergePatch(file, must(yaml.YAMLToJSON([]byte(patch))))
	})
}

// set gives one key, such as /nodes/0/user, a value in YAML.
func (c *cluster) set(t *testing.T, pointer, value string) (undo func()) {
	t.Helper()
	patch := fmt.Sprintf(`[{"op": "add", "path": %q, "value": %s}]`, pointer, must(yaml.YAMLToJSON([]byte(value))))
	return c.edit(t, must(jsonpatch.DecodePatch([]byte(patch))).Apply)
}

func (c *cluster) run(stdin string, argv ...string) result {
	ctx, cancel := context.WithTimeout(context.Background(), 45*time.Minute)
	defer cancel()
	return execute(ctx, c.dir, stdin, append([]string{"lab", "run"}, argv...)...)
}

func (c *cluster) slipway(args ...string) result {
	return c.run("", append([]string{"slipway"}, args...)...)
}

func (c *cluster) up(t *testing.T, args ...string) result {
	t.Helper()
	r := c.slipway(append([]string{"up"}, args...)...)
	r.ok(t)
	t.Logf("up took %s", r.took.Round(100*time.Millisecond))
	return r
}

func (c *cluster) settled(t *testing.T) {
	t.Helper()
	contains(t, c.slipway("plan", "--detailed-exitcode").ok(t), "Nothing to do")
}

// healthy waits for status. After an outage of the API, the add-ons and the controllers need some time to recover.
func (c *cluster) healthy(t *testing.T) {
	t.Helper()
	first := c.slipway("status")
	if first.code == 0 {
		return
	}
	_, problems, _ := strings.Cut(first.stdout, "The cluster is unhealthy:")
	t.Log("not healthy at first:", problems)
	eventually(t, 2*time.Minute, func() result { return c.slipway("status") }, anything)
}

// unhealthy waits for status to say all these things, and to exit with 1.
func (c *cluster) unhealthy(t *testing.T, says ...string) {
	t.Helper()
	eventually(t, 2*time.Minute, func() result { return c.run("", "sh", "-c", "slipway status; [ $? = 1 ]") }, func(out string) bool {
		return !slices.ContainsFunc(says, func(part string) bool { return !strings.Contains(out, part) })
	})
}

// onTerminal runs a command line with a terminal, at which the answer is typed.
func (c *cluster) onTerminal(answer, command string) result {
	return c.run(answer+"\n", "script", "-qec", command, "/dev/null")
}

func (c *cluster) kubectl(args ...string) result {
	return c.run("", append([]string{"kubectl", "--kubeconfig", "kube_config_cluster.yml"}, args...)...)
}

func (c *cluster) tryApply(manifest string) result {
	return c.run(manifest, "kubectl", "--kubeconfig", "kube_config_cluster.yml", "apply", "-f", "-")
}

func (c *cluster) apply(t *testing.T, manifest string) {
	t.Helper()
	// A new namespace's service account comes a moment after it.
	eventually(t, time.Minute, func() result { return c.tryApply(manifest) }, anything)
}

func (c *cluster) awaitPods(t *testing.T, names ...string) {
	t.Helper()
	if r := c.kubectl(append([]string{"wait", "--for=condition=Ready", "--timeout=5m", "pod"}, names...)...); r.code != 0 {
		t.Fatal(r, c.kubectl("describe", "pods"))
	}
}

// containers identifies each container on each host, and each start of it.
func (c *cluster) containers(t *testing.T) string {
	t.Helper()
	var all strings.Builder
	for host := 1; host <= c.hosts; host++ {
		all.WriteString(on(t, host, `docker ps -aq | xargs -r docker inspect -f "$(hostname) {{.Name}} {{.Id}} {{.State.StartedAt}}" | sort`) + "\n")
	}
	return all.String()
}

func (c *cluster) podStarts(t *testing.T) string {
	t.Helper()
	return c.kubectl("get", "pods", "-A", "-o",
		`jsonpath={range .items[*]}{.metadata.name} {.status.containerStatuses[*].containerID} {.status.containerStatuses[*].restartCount}{"\n"}{end}`).ok(t)
}

func same(t *testing.T, what, before, after string) {
	t.Helper()
	if before != after {
		t.Fatalf("%s changed\nbefore:\n%s\nafter:\n%s", what, before, after)
	}
}

// footprint is all of a host that a cluster could leave something in.
const footprint = `
docker ps -a --format '{{.Names}}'; docker volume ls -q
ps -eo comm= | grep -E '^(kube|etcd|containerd-shim|pause|coredns|flanneld|httpd|haproxy)' | sort
awk '{ print $2 }' /proc/mounts | grep -E 'kube|slipway|cni' | sort
ip -br link | awk '{ print $1 }' | sort; ip route
{ iptables-save; ip6tables-save; } | grep -E '^-A|^:[^ ]* -' | sed 's/ \[.*//' | sort
find /etc/kubernetes /etc/cni /opt/cni /opt/slipway /opt/rke /var/lib/etcd /var/lib/kubelet /var/lib/slipway /var/lib/cni \
	/run/slipway /run/netns/* /var/log/pods /etc/sysctl.d 2>/dev/null | sort
find /sys/fs/cgroup -maxdepth 2 -name 'kubepods*' -o -maxdepth 2 -name 'slipway*'`

const removeImages = "docker images -q | sort -u | xargs -r docker rmi -f"
