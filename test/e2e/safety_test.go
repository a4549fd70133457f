//go:build lab

package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
)

const lastRelease = "e8b7d17"

// buildLastRelease returns that release's program. It skips the test in a checkout that does not have its commit.
func buildLastRelease(t *testing.T, dir string) string {
	t.Helper()
	ctx := context.Background()
	if execute(ctx, "../..", "", "git", "cat-file", "-e", lastRelease).code != 0 {
		t.Skip("the checkout does not have the commit", lastRelease)
	}
	execute(ctx, "../..", "", "sh", "-ec", `git archive "$1" | tar -x -C "$0"; cd "$0"; go build -buildvcs=false -o slipway ./cmd/slipway`, dir, lastRelease).ok(t)
	return filepath.Join(dir, "slipway")
}

// elsewhere is a fresh checkout of the cluster's file: a folder with no state and no kubeconfig.
func (c *cluster) elsewhere(t *testing.T) *cluster {
	other := &cluster{dir: t.TempDir(), hosts: c.hosts}
	other.write(t, "cluster.yml", c.read(t, "cluster.yml"))
	return other
}

// everything is all that a command could have changed.
func (c *cluster) everything(t *testing.T) string {
	t.Helper()
	var files string
	for host := 1; host <= c.hosts; host++ {
		files += on(t, host, "find /opt/slipway /opt/rke /etc/kubernetes /var/lib/slipway/state.json -type f -printf '%p %s %T@\\n' 2>/dev/null | sort")
	}
	objects := c.kubectl("get", "nodes,configmaps,secrets", "-o", "jsonpath={.items[*].metadata.uid} {.items[*].spec.unschedulable}").ok(t)
	return c.containers(t) + files + objects + c.read(t, "cluster.slipstate") + c.read(t, "kube_config_cluster.yml")
}

const ownConfigMap = `addons: "{apiVersion: v1, kind: ConfigMap, metadata: {name: mine}}"`

func TestSafeInAPipeline(t *testing.T) {
	c, s := newCluster(t, "ecw", "w", "w", "w"), steps{t}
	c.shape(t, "ecw w w")
	c.merge(t, ownConfigMap)
	s.do("the last release's cluster, state and snapshot", func(t *testing.T) {
		old := buildLastRelease(t, t.TempDir())
		c.run("", old, "up").ok(t)
		c.keepSecret(t)
		c.run("", old, "etcd", "snapshot-save", "--name", "old").ok(t)
		wrong := c.elsewhere(t)
		wrong.merge(t, "cluster_name: staging")
		wrong.refuses(t, `"staging"`, `hold the cluster "`+os.Getenv("LAB_NAME"))

		var planned struct {
			Stages []struct {
				Steps []struct{ Action, Subject, Reason string }
			}
		}
		must(0, json.Unmarshal([]byte(c.slipway("plan", "-o", "json").ok(t)), &planned))
		named := regexp.MustCompile(`^(await|check|save (the state|a snapshot)|write (\S*cluster\.json|state)[\w., ]*\(|` +
			`replace (etcd \(changed: (--experimental-[a-z-]*check[a-z-]*(, )?)+\)|etcd-rolling-snapshots|` +
			`kube-controller-manager \(changed: --kube-api-burst, --kube-api-qps, --node-monitor-period\)|containerd, kubelet \(changed: namespaces; changed: namespaces\)))`)
		for _, stage := range planned.Stages {
			for _, step := range stage.Steps {
				if line := step.Action + " " + step.Subject + " (" + step.Reason + ")"; !named.MatchString(line) {
					t.Errorf("CHANGELOG.md does not name this: %s", line)
				}
			}
		}
		pods := c.podStarts(t)
		c.up(t)
		c.settled(t)
		same(t, "the pods", pods, c.podStarts(t))
		contains(t, on(t, 2, "cat /opt/slipway/cluster.json"), `"node":"h2"`)
		c.kubectl("delete", "secret", "precious").ok(t)
		c.slipway("etcd", "snapshot-restore", "--yes", "--name", "old").ok(t)
		c.hasSecret(t)
		c.kubectl("delete", "secret", "precious").ok(t)
	})
	s.do("up", func(t *testing.T) {
		c.up(t)
		c.keepSecret(t)
		c.slipway("etcd", "snapshot-save", "--name", "one", "--output", "one.zip").ok(t)
	})
	s.do("with no terminal, no command destroys anything", c.checkNothingIsDestroyed)
	s.do("a fresh checkout has nothing to change, and an older one is told so", func(t *testing.T) {
		contains(t, c.elsewhere(t).slipway("plan", "--detailed-exitcode").ok(t), "The cluster is up to date")
		older := c.elsewhere(t)
		older.up(t)
		undo := c.merge(t, `addons: "{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: ConfigMap, metadata: {name: mine}}, {apiVersion: v1, kind: ConfigMap, metadata: {name: theirs}}]}"`)
		c.up(t)
		older.slipway("up").fails(t, "older than the cluster", "delete ConfigMap theirs")
		undo()
		c.up(t, "--yes")
	})
	s.do("a cluster is renamed only when asked", func(t *testing.T) {
		undo := c.merge(t, "cluster_name: renamed")
		c.refuses(t, "--rename")
		c.up(t, "--rename")
		c.settled(t)
		undo()
		c.up(t, "--rename")
	})
	s.do("a machine keeps its node under another address", func(t *testing.T) {
		undo := c.set(t, "/nodes/2/address", `"::ffff:10.77.0.13"`)
		defer undo()
		c.set(t, "/nodes/2/internal_address", "10.77.0.13")
		containers := on(t, 3, "docker ps -q --filter name=containerd")
		c.up(t)
		same(t, "h3's runtime", containers, on(t, 3, "docker ps -q --filter name=containerd"))
	})
	s.do("pods get the host's namespaces", func(t *testing.T) {
		c.up(t)
		c.apply(t, `{apiVersion: v1, kind: Pod, metadata: {name: host}, spec: {nodeName: h2, hostIPC: true, hostNetwork: true,
			terminationGracePeriodSeconds: 0, containers: [{name: main, image: "`+busybox+`", command: [sleep, "9999"]}]}}`)
		c.awaitPods(t, "host")
		same(t, "the namespaces", on(t, 2, "readlink /proc/1/ns/ipc /proc/1/ns/uts"),
			c.kubectl("exec", "host", "--", "sh", "-c", "readlink /proc/self/ns/ipc; readlink /proc/self/ns/uts").ok(t))
		c.kubectl("delete", "pod", "host").ok(t)
	})
	s.do("status is healthy only if pods can work", c.checkStatusIsTrue)
	s.long("a host whose Docker has stopped, or hangs, is a host that is down", func(t *testing.T) {
		for _, fault := range [][3]string{
			{"mv /var/run/docker.sock /var/run/away.sock", "mv /var/run/away.sock /var/run/docker.sock", "no Docker is running"},
			{"pkill -STOP -x dockerd", "pkill -CONT -x dockerd", "its Docker does not answer"},
		} {
			on(t, 3, fault[0])
			status, up := c.slipway("status"), c.slipway("up")
			on(t, 3, fault[1])
			status.failsWith(t, "h3 cannot be reached: "+fault[2])
			up.fails(t, fault[2], "only what is safe")
			if lacks(t, up.stderr, "docker group"); max(status.took, up.took) > 20*time.Second {
				t.Errorf("status took %s, and up %s", status.took, up.took)
			}
		}
	})
	s.do("a deleted node registers again, with its pods' range", func(t *testing.T) {
		podRange := func() string { return c.kubectl("get", "node", "h3", "-o", "jsonpath={.spec.podCIDR}").ok(t) }
		before := podRange()
		c.kubectl("delete", "node", "h3").ok(t)
		c.up(t)
		same(t, "the range", before, podRange())
		c.healthy(t)
	})
	s.long("a copy is a copy", c.checkCopies)
	s.long("a controller manager that exits once it leads fails up and status", func(t *testing.T) {
		undo := c.merge(t, "services: {kube-controller: {extra_args: {cluster-signing-cert-file: /etc/kubernetes/ssl/none.pem, leader-elect-lease-duration: 5s, leader-elect-renew-deadline: 3s, leader-elect-retry-period: 1s}}}")
		c.killAt(t, "await a leader", 0)
		c.unhealthy(t, "h1: kube-controller-manager")
		eventually(t, 2*time.Minute, func() result {
			return tryOn(1, "[ $(docker inspect -f {{.RestartCount}} kube-controller-manager) -ge 3 ]")
		}, anything)
		c.slipway("status").failsWith(t, "h1: kube-controller-manager")
		c.slipway("up").fails(t, "kube-controller-manager keeps exiting", "none.pem")
		undo()
	})
}

func (c *cluster) checkNothingIsDestroyed(t *testing.T) {
	before := c.everything(t)
	node := func(host int, name, more string) string {
		return fmt.Sprintf("{address: 10.77.0.1%d, hostname_override: %s, user: admin, role: [worker]%s}", host, name, more)
	}
	asked := []string{"nothing was changed", "--yes"}
	foreign := []string{`"staging"`, `hold the cluster "` + os.Getenv("LAB_NAME")}
	for _, test := range []struct {
		command, change string
		set             map[string]string
		noState         bool
		says            []string
	}{
		{command: "up", set: map[string]string{"/nodes/2": ""}, says: append(asked, "h3: delete the node")},
		{command: "up", set: map[string]string{"/nodes/2": node(4, "h4", "")}, says: append(asked, "h3: delete the node")},
		{command: "up", change: "addons: null", says: append(asked, "delete ConfigMap mine")},
		{command: "up", change: "dns: {provider: none}", says: append(asked, "delete Deployment kube-system/coredns")},
		{command: "remove", says: append(asked, "h1: remove containers")},
		{command: "remove", noState: true, says: append(asked, "There is no state here", "3 nodes", "h2 (10.77.0.12)")},
		{command: "etcd snapshot-restore --name one", says: append(asked, "h1: swap etcd's data", " old: it was taken at")},
		{command: "etcd snapshot-remove --name one", says: append(asked, "one.zip")},
		{command: "etcd recover --from h1", says: []string{"has a quorum"}},
		{command: "etcd snapshot-restore --yes --rehearse --name one", says: []string{"needs empty ones"}},
		{command: "adopt --finish", says: []string{"nothing to adopt"}},
		{command: "up --yes", set: map[string]string{"/nodes/2": node(3, "other", "")}, says: []string{"is the node h3", "hostname_override: h3"}},
		{command: "up --yes", set: map[string]string{
			"/nodes/1": node(3, "h2", ", internal_address: 10.77.0.12"), "/nodes/2": node(2, "h3", ", internal_address: 10.77.0.13"),
		}, says: []string{"is h3, not h2"}},
		{command: "up --yes", set: map[string]string{"/nodes/2": node(4, "h3", ", internal_address: 10.77.0.13")}, says: []string{"does not have 10.77.0.13"}},
		{command: "up --yes", change: "{cluster_name: staging, system_images: {helper: " + busybox + "}}", noState: true, says: foreign},
		{command: "remove --force", change: "cluster_name: staging", noState: true, says: foreign},
		{command: "cert rotate", change: "cluster_name: staging", noState: true, says: foreign},
		{command: "cert generate-csr --ask-hosts", change: "cluster_name: staging", noState: true, says: foreign},
		{command: "encrypt rotate-key", change: "cluster_name: staging", noState: true, says: foreign},
		{command: "etcd defrag", change: "cluster_name: staging", noState: true, says: foreign},
		{command: "etcd snapshot-save", change: "cluster_name: staging", noState: true, says: foreign},
		{command: "etcd snapshot-remove --yes --name one", change: "cluster_name: staging", noState: true, says: foreign},
		{command: "etcd snapshot-restore --yes --name one", change: "cluster_name: staging", noState: true, says: foreign},
		{command: "etcd recover --yes --from h1", change: "cluster_name: staging", noState: true, says: foreign},
		{command: "util get-kubeconfig", change: "cluster_name: staging", noState: true, says: foreign},
		{command: "util get-state-file", change: "cluster_name: staging", noState: true, says: foreign},
	} {
		t.Run(test.command, func(t *testing.T) {
			folder := c
			if test.noState {
				folder = c.elsewhere(t)
			}
			defer folder.merge(t, cmp.Or(test.change, "{}"))()
			for pointer, value := range test.set {
				folder.edit(t, must(jsonpatch.DecodePatch([]byte(`[{"op": "remove", "path": "`+pointer+`"}]`))).Apply)
				if value != "" {
					folder.set(t, pointer, value)
				}
			}
			// A yes that is piped in is no terminal either.
			folder.run("y\n", append([]string{"slipway"}, strings.Fields(test.command)...)...).fails(t, test.says...)
		})
	}
	contains(t, c.slipway("remove", "--dry-run").ok(t), "h3  remove containers")
	contains(t, c.slipway("etcd", "snapshot-restore", "--dry-run", "--name", "one").ok(t), "swap etcd's data", "Not known yet")
	same(t, "the cluster", before, c.everything(t))
}

func (c *cluster) checkStatusIsTrue(t *testing.T) {
	c.healthy(t)
	for rule, says := range map[string][]string{
		"-p udp --dport 8472":  {"from h2 to h3", "8472/udp"},
		"-p tcp --dport 10250": {"the kubelet of h3", "10250/tcp"},
	} {
		on(t, 3, "iptables -I INPUT -i eth0 "+rule+" -j DROP")
		r := c.slipway("status")
		on(t, 3, "iptables -D INPUT -i eth0 "+rule+" -j DROP")
		r.failsWith(t, says...)
	}
	undo := c.merge(t, "api_endpoint: 10.77.0.12:9")
	c.slipway("status").failsWith(t, "api_endpoint 10.77.0.12:9 does not answer")
	undo()
	c.kubectl("cordon", "h2").ok(t)
	c.healthy(t)
	contains(t, c.slipway("status").ok(t), "Ready, cordoned")
	c.kubectl("uncordon", "h2").ok(t)
}

// checkCopies restores the cluster's snapshot on host 4, with the original's api_endpoint in the file.
func (c *cluster) checkCopies(t *testing.T) {
	snapshot := filepath.Join(c.dir, "one.zip")
	other := c.elsewhere(t)
	other.shape(t, "- - - ecw")
	other.merge(t, "api_endpoint: 10.77.0.11")
	other.slipway("etcd", "snapshot-restore", "--yes", "--name", snapshot).fails(t, "still answers at api_endpoint", "--rehearse")
	same(t, "the containers on h4", "", on(t, 4, "docker ps -aq"))

	defer func() { other.slipway("remove", "--yes").ok(t) }()
	other.slipway("etcd", "snapshot-restore", "--yes", "--rehearse", "--name", snapshot).ok(t)
	other.hasSecret(t)
	other.settled(t)
	other.slipway("status").ok(t)
	same(t, "the containers on h4", "etcd kube-apiserver slipway-helper", on(t, 4, "docker ps --format '{{.Names}}' | sort | xargs"))
	other.kubectl("--server=https://10.77.0.11:6443", "--insecure-skip-tls-verify", "get", "nodes").fails(t, "logged in")
	token := c.kubectl("create", "token", "default").ok(t)
	c.run("", "kubectl", "--server=https://10.77.0.14:6443", "--insecure-skip-tls-verify", "--token", token, "get", "--raw", "/api").fails(t, "logged in")
	other.slipway("remove", "--yes").ok(t)

	// The original is out of reach for the restore, and then comes back.
	lab(t, "cut", "1")
	r := other.slipway("etcd", "snapshot-restore", "--yes", "--name", snapshot)
	lab(t, "heal", "1")
	r.ok(t)
	contains(t, other.up(t).stderr, "does not lead to these hosts")
	contains(t, other.read(t, "kube_config_cluster.yml"), "https://10.77.0.14:6443")
	other.slipway("status").failsWith(t, "leads to another cluster")
	other.merge(t, "api_endpoint: '10.77.0.14'")
	lacks(t, other.up(t).stderr, "does not lead")
	other.healthy(t)
}
