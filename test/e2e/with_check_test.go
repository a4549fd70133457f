//go:build lab

package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"
)

// The outcome of each check, in order: its name, after ! if it fails, or after - if it is skipped.
const (
	allPass              = "pods logs-exec pod-network full-size-packets services dns ingress network-policy volume"
	oneNodeWithoutAddOns = "pods logs-exec -pod-network -full-size-packets services dns -ingress -network-policy volume"
)

func failing(check string) string { return strings.Replace(allPass, check, "!"+check, 1) }

type checkReport struct {
	text   string
	Checks []struct {
		Name, Status string
		Problems     []struct{ From, To, Port, Cause, Fix string }
	}
}

// check runs `slipway check`, and requires these outcomes within a minute. If all pass, no namespace may be left.
func (c *cluster) check(t *testing.T, want string) checkReport {
	t.Helper()
	r := c.slipway("check", "-o", "json")
	t.Log(r)
	report := checkReport{text: r.stdout}
	if err := json.Unmarshal([]byte(r.stdout), &report); err != nil {
		t.Fatal(err)
	}
	var outcomes []string
	for _, check := range report.Checks {
		outcomes = append(outcomes, map[string]string{"failed": "!", "skipped": "-"}[check.Status]+check.Name)
	}
	if got := strings.Join(outcomes, " "); got != want {
		t.Fatalf("got  %s\nwant %s", got, want)
	}
	if r.took > time.Minute {
		t.Errorf("the check took %s", r.took)
	}
	if strings.Contains(want, "!") {
		r.fails(t)
	} else {
		r.ok(t)
		c.hasNoCheckLeft(t)
	}
	return report
}

// names requires that a check's first problem is of this connection, and says these things.
func (r checkReport) names(t *testing.T, check, from, to, port string, says ...string) {
	t.Helper()
	for _, result := range r.Checks {
		if result.Name == check {
			p := result.Problems[0]
			same(t, "the connection", fmt.Sprintln(from, to, port), fmt.Sprintln(p.From, p.To, p.Port))
			contains(t, p.Cause+"\n"+p.Fix, says...)
		}
	}
}

func (c *cluster) hasNoCheckLeft(t *testing.T) {
	t.Helper()
	lacks(t, c.kubectl("get", "namespaces", "-o", "name").ok(t), "slipway-check")
}

// dropOnH3 has host 3 drop the arriving packets that match, until the test ends.
func dropOnH3(t *testing.T, match string) {
	t.Helper()
	t.Cleanup(func() { on(t, 3, "nft delete table ip fault") })
	on(t, 3, `nft add table ip fault
		nft add chain ip fault arriving '{ type filter hook prerouting priority -300; }'
		nft add rule ip fault arriving '`+match+` drop'`)
}

// signalCheck sends a signal to a check as soon as its pods run.
func (c *cluster) signalCheck(signal string) result {
	return c.run("", "bash", "-c", `set -m; : >log; slipway check 2>>log & pid=$!
		until grep -q 'running the checks' log; do kill -0 $pid || break; sleep 0.02; done
		kill -$0 $pid; wait $pid; code=$?; cat log >&2; exit $code`, signal)
}

// Each step undoes its own fault, so a step that fails does not stop the others.
func TestCheck(t *testing.T) {
	long(t)
	withAddOns(t)
	c := newCluster(t, "ecw", "w", "w")
	c.merge(t, "services: {kube-api: {pod_security_configuration: restricted}}")
	c.up(t)
	t.Run("a healthy cluster passes", func(t *testing.T) {
		r := c.slipway("check")
		t.Log(r)
		contains(t, r.ok(t), "9 passed, 0 failed, 0 skipped", "no default StorageClass")
		c.hasNoCheckLeft(t)
	})
	t.Run("8472/udp is dropped between two hosts", func(t *testing.T) {
		dropOnH3(t, "ip saddr 10.77.0.12 udp dport 8472")
		c.check(t, failing("pod-network")).names(t, "pod-network", "h2", "h3", "8472/udp", "NSX", "vmxnet3")
	})
	t.Run("the path between two hosts loses large packets of the tunnel", func(t *testing.T) {
		dropOnH3(t, "ip saddr 10.77.0.12 udp dport 8472 meta length > 1400")
		report := c.check(t, failing("full-size-packets"))
		report.names(t, "full-size-packets", "h2", "h3", "8472/udp", "MTU of 1450", "set network.mtu to 1350")
	})
	t.Run("10250 is blocked", func(t *testing.T) {
		dropOnH3(t, "iif eth0 tcp dport 10250")
		c.check(t, failing("logs-exec")).names(t, "logs-exec", "h1", "h3", "10250/tcp")
	})
	t.Run("DNS is down", func(t *testing.T) {
		c.kubectl("-n", "kube-system", "scale", "deployment/coredns", "--replicas=0").ok(t)
		defer func() {
			c.kubectl("-n", "kube-system", "scale", "deployment/coredns", "--replicas=2").ok(t)
			c.kubectl("-n", "kube-system", "rollout", "status", "deployment/coredns").ok(t)
		}()
		c.kubectl("-n", "kube-system", "wait", "--for=delete", "pods", "-l", "k8s-app=kube-dns").ok(t)
		c.check(t, failing("dns")).names(t, "dns", "", "", "53/udp", "cluster DNS is down")
	})
	t.Run("an interrupted check leaves nothing", func(t *testing.T) {
		for _, signal := range []string{"INT", "TERM"} {
			r := c.signalCheck(signal)
			t.Log(r)
			r.fails(t, "interrupted")
			c.hasNoCheckLeft(t)
		}
	})
	t.Run("two checks at once pass, and remove what a killed check left", func(t *testing.T) {
		c.signalCheck("KILL")
		contains(t, c.kubectl("get", "namespaces").ok(t), "slipway-check")
		r := c.run("", "bash", "-c", "slipway check & pid=$!; slipway check && wait $pid")
		t.Log(r)
		r.ok(t)
		c.hasNoCheckLeft(t)
	})
	t.Run("network.mtu is larger than the hosts allow", func(t *testing.T) {
		undo := c.merge(t, "network: {mtu: 9000}")
		defer func() {
			undo()
			c.up(t)
		}()
		c.up(t)
		report := c.check(t, failing("full-size-packets"))
		report.names(t, "full-size-packets", "h1", "h2", "", "it is 9000", "set network.mtu to 1450")
	})
	t.Run("a claim of the default StorageClass", c.checkClaim)
	t.Run("a host is down", func(t *testing.T) {
		lab(t, "cut", "3")
		defer lab(t, "heal", "3")
		r := c.slipway("check")
		t.Log(r)
		r.failsWith(t, "h3 cannot be reached", " 1 failed")
	})
	t.Run("the hosts' own MTU is too large", func(t *testing.T) {
		c.healthy(t)
		dropOnH3(t, "ip saddr 10.77.0.11 meta length > 1400")
		r := c.slipway("check")
		t.Log(r)
		r.failsWith(t, "the hosts' MTU is too large", "up to 1400 bytes reach h3")
		lacks(t, r.stdout, "open port")
	})
}

// checkClaim plays the provisioner: once the claim exists, it makes a volume for it.
func (c *cluster) checkClaim(t *testing.T) {
	c.apply(t, `{apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: example.com/test,
		metadata: {name: test, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}}`)
	defer c.kubectl("delete", "storageclass/test", "persistentvolume/test")
	on(t, 2, "mkdir -p /var/tmp/claimed")
	defer on(t, 2, "rm -r /var/tmp/claimed")
	done := make(chan result, 1)
	go func() { done <- c.slipway("check") }()
	claims := func() result { return c.kubectl("get", "pvc", "-A", "-o", "jsonpath={.items[*].metadata.namespace}") }
	eventually(t, time.Minute, claims, func(namespace string) bool { return namespace != "" })
	c.apply(t, `{apiVersion: v1, kind: PersistentVolume, metadata: {name: test}, spec: {storageClassName: test,
		capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], local: {path: /var/tmp/claimed},
		nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [
			{key: kubernetes.io/hostname, operator: In, values: [h2]}]}]}}}}`)
	r := <-done
	t.Log(r)
	contains(t, r.ok(t), "a claim of the StorageClass test")
	contains(t, on(t, 2, "cat /var/tmp/claimed/copy"), "slipway-check-")
}
