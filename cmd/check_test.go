package cmd

import (
	"testing"

	"github.com/slipway-k8s/slipway/cluster"
)

func TestTheCheckReportPrintsASharedFixOnce(t *testing.T) {
	const fix = "open it\nor else"
	problems := []cluster.CheckProblem{{Cause: "h1 to h2", Fix: fix}, {Cause: "h1 to h3", Fix: fix}}
	report := cluster.CheckReport{Checks: []cluster.CheckResult{
		{Name: "pods", Status: cluster.CheckPassed, Tried: "3 pods", Skipped: []string{"h4: offline"}},
		{Name: "network", Status: cluster.CheckFailed, Tried: "6 paths", Problems: problems, MoreProblems: 2},
		{Name: "dns", Status: cluster.CheckSkipped, Skipped: []string{"it is off"}},
	}}
	const want = `pods     passed   3 pods
                  skipped: h4: offline
network  failed   6 paths
dns      skipped  it is off

network failed:
  h1 to h2
  h1 to h3
  fix: open it
       or else
  and 2 more

1 passed, 1 failed, 1 skipped.
`
	if got := checkText(report); got != want {
		t.Error(got)
	}
}
