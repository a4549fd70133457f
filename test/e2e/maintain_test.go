//go:build lab

package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
)

// countBoots returns a function that says how often each host has booted since.
func (c *cluster) countBoots(t *testing.T) func() string {
	count := func(host int) int { return must(strconv.Atoi(on(t, host, "wc -l </var/log/boots"))) }
	var before []int
	for host := 1; host <= c.hosts; host++ {
		before = append(before, count(host))
	}
	return func() string {
		var since []string
		for i, was := range before {
			since = append(since, fmt.Sprint(count(i+1)-was))
		}
		return strings.Join(since, " ")
	}
}

func (c *cluster) cordoned(t *testing.T) string {
	t.Helper()
	return c.kubectl("get", "nodes", "--field-selector", "spec.unschedulable=true", "-o", "jsonpath={.items[*].metadata.name}").ok(t)
}

func TestMaintain(t *testing.T) {
	long(t)
	c, s := newCluster(t, "ecw", "ecw", "ecw", "w"), steps{t}
	maintain := func(args ...string) result { return c.slipway(append([]string{"maintain"}, args...)...) }
	s.do("a cluster with a Service", func(t *testing.T) {
		c.up(t)
		c.apply(t, twoReplicas)
		c.kubectl("rollout", "status", "deployment/web", "--timeout=2m").ok(t)
	})
	s.do("without a yes, or with a gate that fails, nothing happens", func(t *testing.T) {
		t.Log(maintain("--dry-run", "--reboot-if-needed", "--", "apt-get", "upgrade", "-y").ok(t))
		maintain("--", "touch", "/root/touched").fails(t, "needs confirmation", "touch /root/touched", "nothing was changed")
		maintain("--yes", "--gate", "echo not today; false", "--", "touch", "/root/touched").fails(t, "not today")
		on(t, 1, "! test -e /root/touched")
		contains(t, maintain("--reboot-if-needed").ok(t), "no host needs a reboot")
	})
	s.do("a drain lasts until the uncordon", func(t *testing.T) {
		t.Log(c.slipway("node", "drain", "h4", "h3").ok(t))
		lacks(t, c.kubectl("get", "pods", "-o", "wide").ok(t), "h3", "h4")
		c.settled(t)
		same(t, "the cordons", "h3 h4", c.cordoned(t))
		t.Log(c.slipway("node", "uncordon", "h3", "h4").ok(t))
		same(t, "the cordons", "", c.cordoned(t))
	})
	s.do("every host reboots under traffic", func(t *testing.T) {
		boots := c.countBoots(t)
		c.withoutOutage(t, []int{1, 2, 3}, func() {
			c.whileServing(t, func() {
				r := maintain("--yes", "--reboot", "--gate", `kubectl get nodes && echo "[$SLIPWAY_NEXT_HOSTS]" >>gates`,
					"--", "sh", "-c", `printf '%s|' "$(id -u)" "$(hostname)" "$@" | tee /root/ran`, "sh", "two words", "$HOME;'", "")
				t.Log(r)
				contains(t, r.ok(t), "h1, h2, h3, h4")
			})
		})
		same(t, "the boots", "1 1 1 1", boots())
		same(t, "the command", "0|h4|two words|$HOME;'||", on(t, 4, "cat /root/ran"))
		same(t, "the gates", "[h1]\n[h2]\n[h3]\n[h4]\n[]\n", c.read(t, "gates"))
		same(t, "the cordons", "", c.cordoned(t))
		c.healthy(t)
		c.settled(t)
	})
	s.do("a command outlives Docker, and one that fails stops the run", func(t *testing.T) {
		const restartDocker = `kill $(cat /run/docker.pid); while [ -e /run/docker.pid ]; do sleep 0.1; done; setsid dockerd >/dev/null 2>&1 &
			echo again >>/root/runs; test -e /root/fine || { echo broken package; exit 7; }`
		args := []string{"--yes", "--limit", "h1,h4", "--reboot-if-needed", "--", restartDocker}
		boots := c.countBoots(t)
		maintain(args...).fails(t, "h1: ", "exited with code 7", "broken package", "stays cordoned")
		same(t, "the cordons", "h1", c.cordoned(t))
		on(t, 1, "touch /root/fine")
		on(t, 4, "! test -e /root/runs; touch /root/fine /run/reboot-required")
		maintain(args...).ok(t)
		same(t, "the runs", "2 1", on(t, 1, "wc -l </root/runs")+" "+on(t, 4, "wc -l </root/runs"))
		same(t, "the boots", "0 0 0 1", boots())
	})
	s.do("killed while a host reboots, and run again", func(t *testing.T) {
		boots := c.countBoots(t)
		const whenH2GoesDown = `while lab on 2 docker version >/dev/null 2>&1; do sleep 0.1; done; kill -9 $pid`
		c.interrupt(t, "h2: maintain", whenH2GoesDown, "maintain --yes --reboot")
		r := maintain("--yes", "--reboot")
		t.Log(r)
		contains(t, r.ok(t)+r.stderr, "Done already: h1")
		same(t, "the boots", "1 1 1 1", boots())
		same(t, "the cordons", "", c.cordoned(t))
		c.kubectl("-n", "kube-system", "get", "configmap", "slipway-maintenance").fails(t, "NotFound")
	})
	s.do("it stops at a host that does not come back", func(t *testing.T) {
		boots := c.countBoots(t)
		const whenH3GoesDown = `while lab on 3 docker version >/dev/null 2>&1; do sleep 0.1; done; lab kill 3`
		c.interrupt(t, "h3: maintain", whenH3GoesDown, "node reboot --yes --timeout 30s h3 h4").
			fails(t, "h3: ", "has not come back from its reboot")
		same(t, "the cordons", "h3", c.cordoned(t))
		t.Run("with that etcd host down, it refuses", func(t *testing.T) {
			maintain("--yes", "--reboot").fails(t, "not safe", "h3 cannot be reached")
			c.slipway("node", "reboot", "--yes", "h1").fails(t, "not safe", "h3 cannot be reached")
		})
		lab(t, "start", "3")
		c.slipway("node", "reboot", "--yes", "h3", "h4").ok(t)
		same(t, "the boots", "0 0 1 1", boots())
		c.healthy(t)
	})
}
