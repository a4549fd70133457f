package maintain

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

// standIn is a host, its part in the cluster, and its lock.
type standIn struct {
	phasetest.Calls
	exitCode              int
	needsReboot, staysOff bool
	lostRequests          int // to reboot
	// killAfter is the number of the call after which the run is killed.
	killAfter, calls int

	boots, runs  int
	rebootedFrom string
	exit         string
	done         bool
}

type killedRun struct{}

func (s *standIn) called() {
	if s.calls++; s.calls == s.killAfter {
		panic(killedRun{})
	}
}

func (s *standIn) do(call string) error {
	defer s.called()
	return s.Record(call)
}

func (s *standIn) drain(context.Context, plan.Report) error   { return s.do("drain") }
func (s *standIn) handOver(context.Context) error             { return s.do("hand over") }
func (s *standIn) withdraw(context.Context) error             { return s.do("withdraw") }
func (s *standIn) whyNotBack(context.Context, bool) error     { return s.do("back") }
func (s *standIn) uncordon(context.Context) error             { return s.do("uncordon") }
func (s *standIn) release(context.Context, config.Node) error { return s.do("unlock") }
func (s *standIn) retake(context.Context, config.Node) error  { return s.do("lock") }

func (s *standIn) script(_ context.Context, script string, args ...string) (string, error) {
	defer s.called()
	switch {
	case s.staysOff && s.boots > 0:
		return "", io.EOF
	case script == progressScript:
		return fmt.Sprintf("boot b%d\n%s%s%s", s.boots, s.exit, s.rebootedFrom, map[bool]string{true: "done yes\n"}[s.done]), nil
	case script == startScript:
		s.runs, s.exit = s.runs+1, fmt.Sprintf("command ended\nexit %d\n", s.exitCode)
		return "", s.Record("run")
	case script == rebootScript && s.lostRequests > 0:
		s.lostRequests--
		return "", io.EOF
	case script == rebootScript:
		s.boots, s.rebootedFrom, s.needsReboot = s.boots+1, "reboot "+args[1]+"\n", false
		_ = s.Record("reboot")
		return "", io.EOF
	case script == needsRebootScript:
		return map[bool]string{true: "a new kernel"}[s.needsReboot], nil
	case strings.Contains(script, "/done"):
		s.done = true
		return "", s.Record("done")
	}
	return "10%\r100%\x1b[0m\nlast words\n", nil
}

func (s *standIn) maintain(t *testing.T, reboot Reboot) (killed bool, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			killed = cause.(killedRun) == killedRun{}
		}
	}()
	log := logrus.New()
	log.SetOutput(io.Discard)
	brief := 20*time.Millisecond + time.Duration(s.lostRequests)*10*time.Second
	step := maintainHost{request: Request{Command: []string{"x"}, Reboot: reboot, Timeout: brief, CommandTimeout: brief}, locks: s}
	return false, step.run(t.Context(), machine{s.script, "id"}, s, log, phasetest.NoReport)
}

func TestWhatHappensOnAHostAndWhatAFailureLeaves(t *testing.T) {
	const begin, reboot, end = "drain, hand over, unlock, run", ", hand over, withdraw, reboot", ", back, lock, uncordon, done"
	for name, c := range map[string]struct {
		host       standIn
		reboot     Reboot
		calls, err string
	}{
		"a reboot":              {standIn{}, Always, begin + reboot + end, ""},
		"its request is lost":   {standIn{lostRequests: 1}, Always, begin + reboot + end, ""},
		"none that is needed":   {standIn{}, IfNeeded, begin + end, ""},
		"one that is needed":    {standIn{needsReboot: true}, IfNeeded, begin + reboot + end, ""},
		"the drain fails":       {standIn{Calls: phasetest.Calls{Fails: "drain"}}, Always, "drain, uncordon", "drain failed"},
		"etcd is not whole":     {standIn{Calls: phasetest.Calls{Fails: "hand over"}}, Always, "drain, hand over, uncordon", "hand over failed"},
		"the command fails":     {standIn{exitCode: 7}, Always, begin, "exited with code 7\n  | 100%[0m\n  | last words"},
		"the host stays off":    {standIn{staysOff: true}, Always, begin + reboot, "has not come back"},
		"the host stays broken": {standIn{Calls: phasetest.Calls{Fails: "back"}}, "", begin + ", back", "stays cordoned"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := c.host.maintain(t, c.reboot)
			phasetest.WantError(t, err, c.err)
			c.host.Want(t, c.calls)
		})
	}
}

func TestKilledAfterAnyCallAHostRunsTheCommandOnceAndRebootsOnce(t *testing.T) {
	for _, reboot := range []Reboot{Always, IfNeeded} {
		for after, killed := 1, true; killed; after++ {
			s := &standIn{killAfter: after, needsReboot: true}
			killed, _ = s.maintain(t, reboot)
			if _, err := s.maintain(t, reboot); err != nil && killed || s.runs != 1 || s.boots != 1 || !s.done {
				t.Errorf("killed after call %d: %d runs, %d boots, %v", after, s.runs, s.boots, err)
			}
		}
	}
}

type hostWithStoppedHelper struct{ helperRuns bool }

func (h *hostWithStoppedHelper) Script(context.Context, string, ...string) (string, error) {
	if !h.helperRuns {
		return "", io.EOF
	}
	return "answer", nil
}

func (h *hostWithStoppedHelper) StartHelper(_ context.Context, image string) error {
	h.helperRuns = image == "busybox"
	return nil
}

func TestAHelperThatDockerFailedToRestartIsStarted(t *testing.T) {
	script := revivingHelper(new(hostWithStoppedHelper), "busybox")
	if _, err := script(t.Context(), ""); err == nil {
		t.Error("the first script did not fail")
	}
	if out, err := script(t.Context(), ""); out != "answer" {
		t.Error(err)
	}
}
