package plan

import (
	"errors"
	"strings"
	"testing"
)

func TestABuilderLeavesOutEmptyStagesAndKeepsTheFirstError(t *testing.T) {
	var b Builder
	b.Add("empty")
	b.Add("local", Announcement{Local: true})
	if p, err := b.Result(); err != nil || len(p.Stages) != 1 || p.ChangesCluster() {
		t.Errorf("got %+v, %v", p, err)
	}
	b.AddInOrder("remote", Announcement{})
	if !b.ChangesCluster() {
		t.Error("a step that is not local does not count as a change")
	}
	first := errors.New("first")
	b.Warn("warning")
	b.Fail(first)
	b.Fail(nil)
	b.Fail(errors.New("second"))
	if p, err := b.Result(); !errors.Is(err, first) || p.Stages != nil || len(p.Warnings) != 1 {
		t.Errorf("got %+v, %v", p, err)
	}
}

func TestALongListOfNamesIsCut(t *testing.T) {
	for names, want := range map[string]string{
		"":                "",
		"a b c d e f":     "a, b, c, d, e, f",
		"a b c d e f g h": "a, b, c, d, e, f and 2 more",
	} {
		if got := ShortList(strings.Fields(names)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestFlattenOpensJoinedErrorsButNotWrappedOnes(t *testing.T) {
	a, b := errors.New("a"), errors.New("b")
	all := Flatten(errors.Join(a, errors.Join(b, Refuse("h1", errors.Join(a, b)))))
	if len(all) != 3 || all[2].Error() != "h1: check: a\nb" || !errors.Is(all[2], b) {
		t.Errorf("%q", all)
	}
}

func TestAnAnnouncementCannotRun(t *testing.T) {
	if (Announcement{}).Run(t.Context(), nil, nil) == nil {
		t.Error("work that is only shown counts as done")
	}
}
