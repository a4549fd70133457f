package cluster

import (
	"context"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/check"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/reconcile"
)

// A CheckReport says what works for users' pods.
type CheckReport struct {
	// Passed is set if no check failed.
	Passed bool          `json:"passed"`
	Checks []CheckResult `json:"checks"`
}

// A CheckStatus is the outcome of one check.
type CheckStatus string

// A check that tried nothing is skipped.
const (
	CheckPassed  = CheckStatus(check.Passed)
	CheckFailed  = CheckStatus(check.Failed)
	CheckSkipped = CheckStatus(check.Skipped)
)

// A CheckResult is what one check found.
type CheckResult struct {
	Name   string      `json:"name"`
	Status CheckStatus `json:"status"`
	// Tried says what the check tried.
	Tried string `json:"tried,omitempty"`
	// Skipped has the reasons for what the check did not try.
	Skipped []string `json:"skipped,omitempty"`
	// Problems has the first ten problems, and MoreProblems counts the rest.
	Problems     []CheckProblem `json:"problems,omitempty"`
	MoreProblems int            `json:"moreProblems,omitempty"`
}

// A CheckProblem is one failure, with its cause and its fix.
type CheckProblem struct {
	// From and To are the nodes at the ends of a connection. A problem of one node has only To.
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
	// Port is such as "8472/udp".
	Port  string `json:"port,omitempty"`
	Cause string `json:"cause"`
	Fix   string `json:"fix"`
}

// Check starts a pod on each node, and tries from those pods what users' pods do. A check that fails does not cause an
// error. Check deletes what it made, also when the context is cancelled; if it cannot, it returns the report with an
// error.
func Check(ctx context.Context, c *config.Config, o Options) (CheckReport, error) {
	return withRun(ctx, c, o, func(run *reconcile.Run) (CheckReport, error) {
		s := run.Session
		if err := observe.ReadOnly(ctx, s); err != nil {
			return CheckReport{}, err
		}
		d, err := reconcile.BuildDesired(s.Config, s.Actual, desired.Request{}, time.Now())
		if err != nil {
			return CheckReport{}, err
		}
		checked, err := check.ClusterOf(s, d)
		if err != nil {
			return CheckReport{}, err
		}
		results, err := check.Run(ctx, checked)
		return checkReportOf(results), err
	})
}

func checkReportOf(results []check.Result) CheckReport {
	report := CheckReport{Passed: len(results) > 0}
	for _, r := range results {
		result := CheckResult{
			Name: r.Name, Status: CheckStatus(r.Status), Tried: r.Tried, Skipped: r.Skipped,
			MoreProblems: r.MoreProblems,
		}
		for _, problem := range r.Problems {
			result.Problems = append(result.Problems, CheckProblem(problem))
		}
		report.Checks = append(report.Checks, result)
		if result.Status == CheckFailed {
			report.Passed = false
		}
	}
	return report
}
