//go:build lab && conformance

package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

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
	c := newCluster(t, "ecw", "w", "w")
	lacks(t, c.read(t, "cluster.yml"), "provider: none", "policy: false")
	c.up(t)

	var run, passed int
	// Most tests only wait, so many run at once. Ginkgo runs the serial tests by themselves.
	for name, labels := range map[string]string{"parallel": "Conformance && !Serial", "serial": "Conformance && Serial"} {
		for _, r := range c.runUpstream(t, name, labels) {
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

// runUpstream returns the result of each test that has these labels.
func (c *cluster) runUpstream(t *testing.T, name, labels string) (results []specResult) {
	t.Helper()
	const script = `exec ginkgo --no-color --procs=10 --timeout=44m --json-report="$1.json" --label-filter="$2" --focus="$3" \
		"$(command -v e2e.test)" -- --provider=skeleton --kubeconfig="$PWD/kube_config_cluster.yml"`
	r := c.run("", "sh", "-c", script, "sh", name, labels, os.Getenv("CONFORMANCE_FOCUS"))
	var suites []struct{ SpecReports []specResult }
	if !c.has(name+".json") || json.Unmarshal([]byte(c.read(t, name+".json")), &suites) != nil {
		t.Fatal("there is no report:", r)
	}
	for _, spec := range suites[0].SpecReports {
		isTest := spec.LeafNodeType == "It"
		if isTest && spec.State != "skipped" || !isTest && spec.State != "passed" {
			results = append(results, spec)
		}
	}
	return results
}
