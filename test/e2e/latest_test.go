//go:build lab && latest

package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/config"
)

// runsTheTable requires every part that the lab compiles to be at the version that the table has for v.
func (c *cluster) runsTheTable(t *testing.T, v config.Version) {
	t.Helper()
	images := new(config.Config).Images(v)
	tag := func(image string) string { return image[strings.LastIndex(image, ":v")+2:] }
	for host := 1; host <= 3; host++ {
		contains(t, on(t, host, "docker exec etcd etcdctl endpoint status -w json"), `"version":"`+tag(images.Etcd)+`"`)
		contains(t, c.kubectl("--server", fmt.Sprintf("https://10.77.0.%d:6443", 10+host), "get", "--raw", "/version").ok(t), v.String())
		contains(t, c.kubectl("get", "node", fmt.Sprint("h", host), "-o", "wide").ok(t), v.String(), "containerd://2.3.")
	}
	contains(t, c.kubectl("logs", "-n", "kube-system", "deployment/coredns").ok(t), "CoreDNS-"+tag(images.CoreDNS))
}

func TestDefaultVersion(t *testing.T) {
	t.Setenv("LAB_KUBERNETES", fmt.Sprint("1.", config.DefaultVersion().Minor))
	c := newCluster(t, "ecw", "ecw", "ecw", "w")
	c.merge(t, "kubernetes_version: null")
	c.mainScenario(t)
	c.runsTheTable(t, config.DefaultVersion())
}

func TestUpgradeThroughEveryMinor(t *testing.T) {
	t.Setenv("LAB_LATEST", "1")
	var versions []config.Version
	for _, row := range config.Versions() {
		t.Setenv("LAB_KUBERNETES", fmt.Sprint("1.", row.Minor))
		lab(t, "build")
		patch := regexp.MustCompile(`kubernetes_version: (.*)`).FindStringSubmatch(lab(t, "config", "ecw"))[1]
		versions = append(versions, must(config.ParseVersion(patch)))
	}
	c, s := newCluster(t, "ecw", "ecw", "ecw"), steps{t}
	for i, v := range versions {
		s.do(v.String(), func(t *testing.T) {
			c.set(t, "/kubernetes_version", v.String())
			if i == 0 {
				c.up(t)
				c.keepSecret(t)
				c.apply(t, twoReplicas)
				c.kubectl("rollout", "status", "deployment/web", "--timeout=2m").ok(t)
			} else {
				c.whileServing(t, func() { c.withoutOutage(t, []int{1, 2, 3}, func() { c.up(t) }) })
			}
			c.runsTheTable(t, v)
			c.hasSecret(t)
			c.kubectl("create", "configmap", fmt.Sprint("since-", v.Minor)).ok(t)
			for _, before := range versions[:i] {
				c.kubectl("get", "configmap", fmt.Sprint("since-", before.Minor)).ok(t)
			}
			c.dnsFollows(t, "deployment/web")
			c.members(t, "h1 h2 h3", "h1 h2 h3")
		})
	}
}
