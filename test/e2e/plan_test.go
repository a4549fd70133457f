//go:build lab

package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"
)

// single has one pod, which only the pool gpu takes, and which notes each start on its host.
const single = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: single}
spec:
  selector: {matchLabels: {app: single}}
  template:
    metadata: {labels: {app: single}}
    spec:
      nodeSelector: {pool: gpu}
      terminationGracePeriodSeconds: 1
      containers: [{name: a, image: ` + busybox + `, command: [sleep, "9999"]}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: bystander}
spec:
  selector: {matchLabels: {app: bystander}}
  template:
    metadata: {labels: {app: bystander}}
    spec:
      nodeSelector: {pool: web}
      terminationGracePeriodSeconds: 1
      containers: [{name: a, image: ` + busybox + `, command: [sleep, "9999"]}]
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: strict}, spec: {minAvailable: 1, selector: {matchLabels: {app: single}}}}
`

func TestPlansThatAreApproved(t *testing.T) {
	c, s := newCluster(t, "ecw", "w", "w"), steps{t}
	const motd, own = "/etc/slipway-test/motd", "/etc/own-motd"
	on(t, 3, "echo theirs >"+own)
	t.Cleanup(func() { on(t, 3, "rm -f "+own+"*") })
	c.set(t, "/nodes/1/pool", "gpu")
	c.set(t, "/nodes/2/pool", "web")
	c.merge(t, fmt.Sprintf(`{pools: {gpu: {labels: {pool: gpu}, upgrade_strategy: {drain: true}}, web: {labels: {pool: web}}},
		files: [{path: %s, content: "one\n", mode: "644"}, {path: %s, content: "ours\n", mode: "644", pool: web}]}`, motd, own))
	containersOn := func(host int) string { return on(t, host, "docker ps --no-trunc --format '{{.Names}} {{.ID}}' | sort") }
	pods := func(app string) string {
		return c.kubectl("get", "pods", "-l", "app="+app, "-o", "jsonpath={..uid} {..startedAt}").ok(t)
	}

	s.do("a saved plan makes the cluster", func(t *testing.T) {
		contains(t, c.slipway("plan", "--out", "saved").ok(t), "# add kubelet on h1, h2, h3", "+one")
		events := strings.Split(strings.TrimSpace(c.up(t, "--plan", "saved", "-o", "json").stdout), "\n")
		contains(t, events[len(events)-1], `"event":"result","ok":true`)
		same(t, "the files", "one\nours\ntheirs", strings.TrimSpace(on(t, 3, "cat "+motd+" "+own+" "+own+".before-slipway")))
		c.settled(t)
		c.apply(t, single)
		c.kubectl("wait", "--for=condition=Available", "--timeout=2m", "deployment/single", "deployment/bystander").ok(t)
		c.kubectl("wait", "--for=jsonpath={.status.currentHealthy}=1", "pdb/strict").ok(t)
	})
	s.do("a strict budget stops the run, as the plan says", func(t *testing.T) {
		c.merge(t, "pools: {gpu: {kubelet: {config: {maxPods: 50}, extra_args: {v: 2}}}}")
		planned := c.slipway("plan", "--out", "saved")
		planned.fails(t, "the plan was not saved")
		contains(t, planned.stdout, "Stops the run: the PodDisruptionBudget default/strict allows no eviction, so h2 cannot be drained")
		before := containersOn(2) + pods("single")
		c.refuses(t, "default/strict allows no eviction")
		same(t, "h2 and its pod", before, containersOn(2)+pods("single"))
		c.kubectl("drain", "h2", "--ignore-daemonsets", "--pod-selector=app=single", "--dry-run=server", "--timeout=1s").fails(t, "disruption budget")
		c.kubectl("delete", "pdb", "strict").ok(t)
	})
	s.do("a saved plan is refused after a change to the file, or on a host", func(t *testing.T) {
		shown := c.slipway("plan", "--out", "saved").ok(t)
		t.Log(shown)
		contains(t, shown, "# restart kubelet on h2\n+ --v=2\n", `+  "maxPods": 50,`)
		before := containersOn(2)
		undo := c.merge(t, "pools: {gpu: {kubelet: {config: {maxPods: 60}}}}")
		c.slipway("up", "--plan", "saved").fails(t, "out of date", ": pools", "h2: change /etc/kubernetes/kubelet.yaml")
		undo()
		on(t, 3, "echo by hand >"+motd)
		c.slipway("up", "--plan", "saved").fails(t, "not in the saved plan: h3: change "+motd)
		contains(t, c.slipway("plan").ok(t), "-by hand\n+one\n")
		on(t, 3, "echo one >"+motd)
		same(t, "h2", before, containersOn(2))
	})
	s.do("the impact is what then happens", func(t *testing.T) {
		var saved struct {
			Plan struct{ Impact json.RawMessage }
		}
		must(0, json.Unmarshal([]byte(c.read(t, "saved")), &saved))
		impact := string(must(json.Marshal(saved.Plan.Impact)))
		contains(t, impact, `"restarts":[{"name":"kubelet","hosts":["h2"]}]`, `"drains":["h2"]`, `"blockers":[]`,
			`"down":[{"workload":"Deployment default/single","certain":true`)
		lacks(t, impact, "apiDown", "bystander")

		others, was, onH2 := containersOn(1)+containersOn(3)+pods("bystander"), pods("single"), containersOn(2)
		began := time.Now().Truncate(time.Second)
		c.withoutOutage(t, []int{1}, func() { c.up(t, "--plan", "saved") })
		c.kubectl("wait", "--for=condition=Available", "--timeout=2m", "deployment/single").ok(t)
		same(t, "the other nodes and their pod", others, containersOn(1)+containersOn(3)+pods("bystander"))
		for line := range strings.Lines(containersOn(2)) {
			if replaced := !strings.Contains(onH2, line); replaced != strings.HasPrefix(line, "kubelet ") {
				t.Errorf("replaced: %t: %s", replaced, line)
			}
		}
		// The Deployment has become available again only if it was not.
		since := c.kubectl("get", "deployment/single", "-o", `jsonpath={.status.conditions[?(@.type=="Available")].lastTransitionTime}`).ok(t)
		back := must(time.Parse(time.RFC3339, since))
		if back.Before(began) || pods("single") == was {
			t.Errorf("the workload was never down: it is available since %s", since)
		}
		t.Logf("the workload was back %s after the run began", back.Sub(began))
		same(t, "the pods that the nodes take", "110 50 110", c.nodeFields(t, "{.status.capacity.pods}"))
	})
	s.do("a limit leaves the other nodes pending, and only Slipway's own files are deleted", func(t *testing.T) {
		c.merge(t, fmt.Sprintf(`files: [{path: %s, content: "two\n", mode: "644", restart: [kube-proxy]}]`, motd))
		before := containersOn(1) + containersOn(2)
		c.up(t, "--limit", "web")
		same(t, "the other nodes", before, containersOn(1)+containersOn(2))
		same(t, "the files", "one two", strings.TrimSpace(on(t, 2, "cat "+motd))+" "+strings.TrimSpace(on(t, 3, "cat "+motd)))
		if status := c.slipway("status").ok(t); strings.Count(status, "pending: kube-proxy") != 2 {
			t.Error(status)
		}
		c.merge(t, "files: null")
		c.up(t)
		same(t, "what is left", own, strings.TrimSpace(on(t, 3, "ls "+own+" "+motd+" 2>/dev/null || true")))
		c.settled(t)
	})
}
