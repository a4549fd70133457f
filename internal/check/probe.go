package check

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/poll"
)

//go:embed scripts/probe.sh
var probeScript string

// probeTimeout is longer than any probe of the script takes.
const probeTimeout = 40 * time.Second

// A probeKind is something that the script can try.
type probeKind string

const (
	getProbe      probeKind = "get"      // a URL serves this text
	downloadProbe probeKind = "download" // a URL serves this many bytes
	refusedProbe  probeKind = "refused"  // a URL cannot be fetched
	connectProbe  probeKind = "connect"  // an address accepts a connection on this port
	resolveProbe  probeKind = "resolve"  // a name has this address
)

// A podProbe is one thing to try from a pod.
type podProbe struct {
	from, to     *pod // to is nil if the target is no pod
	kind         probeKind
	target, want string
}

// An outcome is the last answer to a probe.
type outcome struct {
	podProbe
	passed bool
	detail string
}

// greet fetches a pod's greeting.
func greet(from, to *pod, ip string, port int) podProbe {
	return podProbe{from: from, to: to, kind: getProbe, target: urlOf(ip, port), want: to.greeting}
}

// runProbes tries the probes, with one exec for each pod, and repeats those that fail until patience ends.
// A pod in which exec fails is reported as that, and its probes have no outcome.
func runProbes(ctx context.Context, r *run, f *findings, probes []podProbe, patience time.Duration) []outcome {
	var sources []*pod
	outcomes := map[*pod][]outcome{}
	for _, p := range probes {
		if outcomes[p.from] == nil {
			sources = append(sources, p.from)
		}
		outcomes[p.from] = append(outcomes[p.from], outcome{podProbe: p})
	}
	errs := make([]error, len(sources))
	observe.Each(sources, r.Parallel, func(i int, from *pod) {
		errs[i] = probeUntilPassed(ctx, r, outcomes[from], patience)
	})
	var all []outcome
	for i, from := range sources {
		if errs[i] == nil {
			all = append(all, outcomes[from]...)
			continue
		}
		f.fail(Problem{
			To: from.node.Name, Cause: fmt.Sprintf("exec stopped working on %s: %v", from.node.Name, errs[i]),
			Fix: readKubeletLog(from.node.Name),
		})
	}
	return all
}

// probeUntilPassed fills in the outcomes of one pod's probes. It fails only if the last exec did.
func probeUntilPassed(ctx context.Context, r *run, outcomes []outcome, patience time.Duration) (execErr error) {
	// An attempt may outlast the patience, since half an attempt says nothing.
	err := poll.Until(ctx, patience, func(context.Context) error {
		var pending []*outcome
		for i := range outcomes {
			if !outcomes[i].passed {
				pending = append(pending, &outcomes[i])
			}
		}
		execErr = probeOnce(ctx, r, pending)
		if execErr != nil || len(failed(outcomes)) > 0 {
			return poll.NotYet(errors.New("a probe failed"))
		}
		return nil
	})
	if err != nil {
		r.Log.Debugf("%s: %v", outcomes[0].from.node.Name, err)
	}
	return execErr
}

func probeOnce(ctx context.Context, r *run, pending []*outcome) error {
	ctx, cancel := context.WithTimeoutCause(ctx, probeTimeout, errNoAnswer)
	defer cancel()
	command := []string{"/bin/sh", "-c", probeScript, "sh"}
	for _, o := range pending {
		command = append(command, string(o.kind), o.target, o.want)
	}
	output, err := r.API.Run(ctx, kube.PodRef{Namespace: r.namespace, Name: pending[0].from.name}, command)
	if err != nil {
		return err
	}
	answers := map[string]string{}
	for line := range strings.Lines(output) {
		number, answer, _ := strings.Cut(strings.TrimSpace(line), " ")
		answers[number] = answer
	}
	for i, o := range pending {
		answer, found := answers[strconv.Itoa(i)]
		if !found {
			return fmt.Errorf("the probe printed %q", oneLine(output))
		}
		var verdict string
		verdict, o.detail, _ = strings.Cut(answer, " ")
		o.passed = verdict == "passed"
	}
	return nil
}

func failed(outcomes []outcome) []outcome {
	var failures []outcome
	for _, o := range outcomes {
		if !o.passed {
			failures = append(failures, o)
		}
	}
	return failures
}

// oneLine shortens a program's output for a message.
func oneLine(text string) string {
	return fmt.Sprintf("%.300s", strings.Join(strings.Fields(text), " "))
}
