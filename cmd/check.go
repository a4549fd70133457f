package cmd

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/slipway-k8s/slipway/cluster"
	"github.com/slipway-k8s/slipway/config"
)

func (p *program) checkCommand() *cli.Command {
	return &cli.Command{
		Name: "check", Usage: "test the cluster from pods on every node; exit with code 1 if a check fails",
		Flags: append(hostFlags(), outputFlag("text, json")), Action: p.withFile(p.check),
	}
}

func (p *program) check(c *cli.Context, file *config.Config) error {
	interrupted, stop := p.untilInterrupted(c.Context)
	defer stop()
	ctx, cancel := context.WithCancelCause(c.Context)
	defer cancel(nil)
	context.AfterFunc(interrupted, func() { cancel(errors.New("the check was interrupted")) })
	report, err := cluster.Check(ctx, file, p.quietOptions(c))
	if len(report.Checks) == 0 {
		return err
	}
	if c.String("output") == "json" {
		err = errors.Join(err, resultJSON(p, report))
	} else {
		err = errors.Join(err, p.result(checkText(report)))
	}
	if err == nil && !report.Passed {
		return exitCode(1)
	}
	return err
}

func checkText(report cluster.CheckReport) string {
	var rows, failures strings.Builder
	counts := map[cluster.CheckStatus]int{}
	for _, r := range report.Checks {
		counts[r.Status]++
		fmt.Fprintf(&rows, "%s\t%s\t%s\n", r.Name, r.Status, strings.Join(checkNotes(r), "\n\t\t"))
		if r.Status == cluster.CheckFailed {
			fmt.Fprintf(&failures, "\n%s failed:\n%s", r.Name, problemsText(r))
		}
	}
	return fmt.Sprintf("%s%s\n%d passed, %d failed, %d skipped.\n", aligned(rows.String()), failures.String(),
		counts[cluster.CheckPassed], counts[cluster.CheckFailed], counts[cluster.CheckSkipped])
}

func checkNotes(r cluster.CheckResult) []string {
	if r.Status == cluster.CheckSkipped {
		return r.Skipped
	}
	var notes []string
	if r.Tried != "" {
		notes = append(notes, r.Tried)
	}
	for _, reason := range r.Skipped {
		notes = append(notes, "skipped: "+reason)
	}
	return notes
}

// problemsText prints a fix once, after the causes that share it.
func problemsText(r cluster.CheckResult) string {
	var text strings.Builder
	for i, problem := range r.Problems {
		fmt.Fprintf(&text, "  %s\n", strings.ReplaceAll(problem.Cause, "\n", "\n    "))
		if i+1 == len(r.Problems) || r.Problems[i+1].Fix != problem.Fix {
			fmt.Fprintf(&text, "  fix: %s\n", strings.ReplaceAll(problem.Fix, "\n", "\n       "))
		}
	}
	if r.MoreProblems > 0 {
		fmt.Fprintf(&text, "  and %d more\n", r.MoreProblems)
	}
	return text.String()
}
