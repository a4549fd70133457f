//go:build linux

package docker

import (
	"context"
	"errors"
	"testing"
)

func newSpec(name string) Spec { return Spec{Name: name, Image: "new", Command: []string{"/a"}} }

func healthy(context.Context) error { return nil }

func TestAReplacementThatFailsItsGateIsRolledBack(t *testing.T) {
	s := newStandIn(t)
	s.add("a", "old")
	var whilePreparing, whileUndoing string
	err := s.Replace(t.Context(), Replacement{
		Spec:    newSpec("a"),
		Prepare: func(context.Context) error { whilePreparing = s.state(); return nil },
		Gate:    func(context.Context) error { return errors.New("unhealthy") },
		Undo:    func(context.Context) error { whileUndoing = s.state(); return nil },
	})
	wantError(t, err, "unhealthy\nthe old container was put back")
	same(t, whilePreparing, "a-previous old exited no")
	same(t, whileUndoing, "a-previous old exited no")
	same(t, s.state(), "a old running always")
}

func TestAnInterruptedRunStillPutsTheOldContainerBack(t *testing.T) {
	s := newStandIn(t)
	s.add("a", "old")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	interrupt := func(context.Context) error { cancel(); return ctx.Err() }
	wantError(t, s.Replace(ctx, Replacement{Spec: newSpec("a"), Gate: interrupt}), "put back")
	same(t, s.state(), "a old running always")
}

func TestEachChangeCanBeRepeatedAfterLosingTheConnectionAnywhere(t *testing.T) {
	park := func(s *standIn) error { return s.Park(t.Context(), "a", "a-rke") }
	for name, c := range map[string]struct {
		before, change func(*standIn) error
		want           string
	}{
		"replace": {
			change: func(s *standIn) error {
				return s.Replace(t.Context(), Replacement{Spec: newSpec("a"), Gate: healthy})
			},
			want: "a new running always",
		},
		"park": {change: park, want: "a-rke old exited no"},
		"unpark": {
			before: park, change: func(s *standIn) error { return s.Unpark(t.Context(), "a", "a-rke") },
			want: "a old running always",
		},
		"retire": {
			before: func(s *standIn) error { s.add(Previous("a"), "older"); return nil },
			change: func(s *standIn) error { return s.StopAndRemove(t.Context(), "a") },
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStandIn(t)
			for cut, finished := 1, false; !finished && cut < 20; cut++ {
				s.with(func() { clear(s.containers) })
				s.add("a", "old")
				if c.before != nil {
					check(t, c.before(s))
				}
				s.with(func() { s.changes, s.cutAfter = 0, cut })
				finished = c.change(s) == nil
				s.with(func() { s.cutAfter = 0 })
				check(t, c.change(s))
				same(t, s.state(), c.want)
			}
		})
	}
}

func TestParkLeavesSlipwaysOwnContainerAlone(t *testing.T) {
	s := newStandIn(t)
	check(t, s.Replace(t.Context(), Replacement{Spec: newSpec("a"), Gate: healthy}))
	check(t, s.Park(t.Context(), "a", "a-rke"))
	same(t, s.state(), "a new running always")
}

func TestRestartDoesNotStartAStoppedContainer(t *testing.T) {
	s := newStandIn(t)
	s.add("a", "old")
	check(t, errors.Join(s.Restart(t.Context(), "a"), s.Stop(t.Context(), "a"), s.Restart(t.Context(), "a")))
	same(t, s.state(), "a old exited always")
}

func TestTheHelperIsReplacedOnlyForAnotherImage(t *testing.T) {
	s := newStandIn(t)
	check(t, s.StartHelper(t.Context(), "one"))
	s.with(func() { s.containers[HelperName].restart = "marked" })
	check(t, s.StartHelper(t.Context(), "one"))
	same(t, s.state(), HelperName+" one running marked")
	check(t, s.StartHelper(t.Context(), "two"))
	same(t, s.state(), HelperName+" two running always")
}

func TestAHelperThatCannotStartIsCreatedAnew(t *testing.T) {
	s := newStandIn(t)
	check(t, s.StartHelper(t.Context(), "one"))
	s.with(func() { s.containers[HelperName].running, s.containers[HelperName].broken = false, true })
	check(t, s.StartHelper(t.Context(), "one"))
	same(t, s.state(), HelperName+" one running always")
}

func TestRunOnceRemovesItsContainerAndQuotesAFailure(t *testing.T) {
	s := newStandIn(t)
	s.add("job", "left by an earlier run")
	check(t, s.RunOnce(t.Context(), newSpec("job")))
	s.with(func() { s.exitCode = 2 })
	wantError(t, s.RunOnce(t.Context(), newSpec("job")), "exit code 2:\n  | log of job")
	same(t, s.state(), "")
}

func TestAContainerKnowsWhatItWasCreatedWith(t *testing.T) {
	c := Spec{
		Name: "slipway-check", Command: []string{"/a", "--v=1"}, Env: []string{"A=1"},
		Reads: map[string]string{"/f": Sum("1")},
	}.AsCreated()
	for name, holds := range map[string]bool{
		"its flag":                  c.HasFlag("--v=1"),
		"no other value of a flag":  !c.HasFlag("--v=2"),
		"its variable":              c.HasVariable("A=1"),
		"no other variable":         !c.HasVariable("B=1"),
		"its file":                  c.StartedWith(File{Path: "/f", Content: "1"}),
		"no other content":          !c.StartedWith(File{Path: "/f", Content: "2"}),
		"no file where it had none": c.StartedWith(File{Path: "/g"}),
		"a check is one-off":        c.OneOff(),
		"the helper is not":         !HelperSpec("i").AsCreated().OneOff(),
	} {
		if !holds {
			t.Error(name)
		}
	}
}
