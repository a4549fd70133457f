package check

import (
	"fmt"
	"maps"
	"slices"

	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/plan"
)

// A Status is the outcome of one check.
type Status string

// A check that tried nothing is skipped.
const (
	Passed  Status = "passed"
	Failed  Status = "failed"
	Skipped Status = "skipped"
)

// A Result is what one check found.
type Result struct {
	Name   string
	Status Status
	// Tried says what the check tried. It is empty if that was nothing.
	Tried string
	// Skipped has the reasons for what the check did not try, each with its hosts.
	Skipped []string
	// Problems has the first problems, and MoreProblems counts the rest.
	Problems     []Problem
	MoreProblems int
}

// A Problem is one failure. From and To are nodes, and Port is such as "8472/udp". Each of the three may be empty.
type Problem struct {
	From, To, Port string
	Cause, Fix     string
}

// maxProblems bounds the report of a check, and the work of finding causes.
const maxProblems = 10

// findings collects the result of one check.
type findings struct {
	name     string
	problems []Problem
	more     int
	skipped  map[string][]string // hosts, by reason
}

func newFindings(name string) *findings {
	return &findings{name: name, skipped: map[string][]string{}}
}

func (f *findings) fail(p Problem) {
	if len(f.problems) < maxProblems {
		f.problems = append(f.problems, p)
	} else {
		f.more++
	}
}

// failWith reports an error of the API or of a host, which kept the check from finding out.
func (f *findings) failWith(err error) {
	f.fail(Problem{Cause: "the check could not finish: " + err.Error(), Fix: "run `slipway status`"})
}

// failEach reports a problem for each failure. It finds the causes side by side, and only of those that it will show.
func failEach[T any](f *findings, failures []T, explain func(T) Problem) {
	shown := failures[:min(len(failures), maxProblems-len(f.problems))]
	problems := make([]Problem, len(shown))
	observe.Each(shown, maxProblems, func(i int, failure T) { problems[i] = explain(failure) })
	f.problems = append(f.problems, problems...)
	f.more += len(failures) - len(shown)
}

func (f *findings) skip(reason string, hosts ...string) {
	f.skipped[reason] = append(f.skipped[reason], hosts...)
}

// skipAll is the result of a check that does not apply.
func (f *findings) skipAll(reason string) Result {
	f.skipped = map[string][]string{reason: nil}
	return f.result(0, "")
}

// result ends a check that has tried count things, which tried describes.
func (f *findings) result(count int, tried string) Result {
	r := Result{Name: f.name, Status: Skipped, Problems: f.problems, MoreProblems: f.more}
	if count > 0 {
		r.Status, r.Tried = Passed, tried
	}
	if len(f.problems) > 0 {
		r.Status = Failed
	}
	for _, reason := range slices.Sorted(maps.Keys(f.skipped)) {
		if hosts := f.skipped[reason]; len(hosts) > 0 {
			reason = listOf(hosts) + ": " + reason
		}
		r.Skipped = append(r.Skipped, reason)
	}
	return r
}

// listOf names some hosts, each once, and counts the rest.
func listOf(hosts []string) string {
	return plan.ShortList(slices.Compact(slices.Sorted(slices.Values(hosts))))
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func tcpPort(port int) string { return fmt.Sprintf("%d/tcp", port) }
