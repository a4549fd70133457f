//go:build lab && conformance

package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/config"
)

// A specResult is one test in Ginkgo's JSON report.
type specResult struct {
	ContainerHierarchyTexts []string
	LeafNodeType            string
	LeafNodeText            string
	State                   string
	Failure                 struct{ Message string }
}

func (r specResult) name() string {
	return strings.Join(append(r.ContainerHierarchyTexts, r.LeafNodeText), " ")
}

// TestConformance runs upstream's conformance tests on what users get by default.
// CONFORMANCE_FOCUS, a regular expression, picks some of them.
func TestConformance(t *testing.T) {
	t.Setenv("LAB_KUBERNETES", cmp.Or(os.Getenv("LAB_KUBERNETES"), fmt.Sprint("1.", config.DefaultVersion().Minor)))
	t.Setenv("LAB_ADDONS", "1")
	t.Setenv("LAB_CONFORMANCE", "1")
	// Beside the tests' pods, the control plane would get too little of two cores to delete their namespaces in time.
	c := newCluster(t, "ec", "w", "w")
	lacks(t, c.read(t, "cluster.yml"), "provider: none", "policy: false")
	c.up(t)

	var run, passed int
	// Most tests only wait, so many run at once. Ginkgo runs the serial tests by themselves.
	for _, labels := range []string{"Conformance && !Serial", "Conformance && Serial"} {
		c.waitForDeletedNamespaces(t)
		for _, r := range c.runUpstream(t, labels) {
			run++
			if r.State == "passed" {
				passed++
			} else {
				t.Errorf("%s: %s\n%s", r.State, r.name(), r.Failure.Message)
			}
		}
	}
	t.Logf("%d conformance tests were run, and %d passed", run, passed)
	listed := strings.Count(c.run("", "e2e.test", "--list-conformance-tests").ok(t), "\n  codename: ")
	if os.Getenv("CONFORMANCE_FOCUS") == "" && run != listed || run == 0 {
		t.Errorf("upstream lists %d conformance tests", listed)
	}
	c.settled(t)
}

// waitForDeletedNamespaces keeps the pods of earlier tests from counting in the scheduler's tests.
func (c *cluster) waitForDeletedNamespaces(t *testing.T) {
	t.Helper()
	eventually(t, 15*time.Minute, func() result { return c.kubectl("get", "namespaces") },
		func(list string) bool { return !strings.Contains(list, "Terminating") })
}

// runUpstream returns the result of each test that has these labels. Their progress is in ginkgo.log.
func (c *cluster) runUpstream(t *testing.T, labels string) (results []specResult) {
	t.Helper()
	const script = `rm -f report.json
		ginkgo --no-color --procs=8 --timeout=44m --json-report=report.json --label-filter="$1" --focus="$2" \
			"$(command -v e2e.test)" -- --provider=skeleton --kubeconfig="$PWD/kube_config_cluster.yml" \
			--non-blocking-taints=node-role.kubernetes.io/controlplane,node-role.kubernetes.io/etcd 2>&1 | tee ginkgo.log`
	r := c.run("", "sh", "-c", script, "sh", labels, os.Getenv("CONFORMANCE_FOCUS"))
	var suites []struct{ SpecReports []specResult }
	if !c.has("report.json") || json.Unmarshal([]byte(c.read(t, "report.json")), &suites) != nil || len(suites) == 0 {
		t.Fatal("there is no report:", r)
	}
	t.Logf("%s: %s", labels, r.took.Round(time.Second))
	for _, spec := range suites[0].SpecReports {
		isTest := spec.LeafNodeType == "It"
		if isTest && spec.State != "skipped" || !isTest && spec.State != "passed" {
			results = append(results, spec)
		}
	}
	return results
}
