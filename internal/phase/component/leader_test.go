package component

import (
	"context"
	"errors"
	"testing"
)

// holders answers with one holder after the other.
type holders []string

func (h *holders) LeaseHolder(context.Context, string) (string, error) {
	next := (*h)[0]
	*h = (*h)[1:]
	return next, nil
}

func TestOnlyALeaseThatTheProcessIsSeenToHoldIsReleased(t *testing.T) {
	for name, c := range map[string]struct {
		seen  holders
		leads bool
		err   error
		want  string
	}{
		"the leader":              {holders{"a", "a"}, true, nil, "a"},
		"a standby":               {holders{"a", "a"}, false, nil, ""},
		"a process that is mute":  {holders{"a", "a"}, true, errors.New("refused"), ""},
		"a new leader, meanwhile": {holders{"a", "b"}, true, nil, ""},
	} {
		got, _ := identityOfLeader(t.Context(), &c.seen, "lease", func(context.Context) (bool, error) { return c.leads, c.err })
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
