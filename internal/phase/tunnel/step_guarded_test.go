package tunnel

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

// A guardedHost cuts the connection for a while after the swap, and undoes the change when its patience ends.
type guardedHost struct {
	cutFor  time.Duration
	began   time.Time
	verdict docker.Verdict
}

func (h *guardedHost) Inspect(context.Context, string) (docker.Status, error) {
	return docker.Status{}, nil
}

func (h *guardedHost) BeginGuarded(context.Context, docker.GuardedReplacement) (string, error) {
	h.began = time.Now()
	return "id", nil
}

func (h *guardedHost) Proceed(ctx context.Context, _ string) (docker.GuardStatus, error) {
	return h.Decide(ctx, "")
}

func (h *guardedHost) Decide(_ context.Context, v docker.Verdict) (docker.GuardStatus, error) {
	passed := time.Since(h.began)
	swapped := passed > time.Second
	if swapped && passed < h.cutFor {
		return docker.GuardStatus{}, io.EOF
	}
	if passed > patience {
		v = docker.Undo
	}
	if h.verdict == "" {
		h.verdict = v
	}
	return docker.GuardStatus{Swapped: swapped, Verdict: h.verdict, Done: h.verdict != "", Log: "its log"}, nil
}

func TestAGuardedChangeIsKeptOnlyIfItAnswersOverANewConnection(t *testing.T) {
	for _, c := range []struct {
		cutFor    time.Duration
		unhealthy error
		want      string
	}{
		{10 * time.Second, nil, ""},
		{patience + 5*time.Second, nil, "the node rolled it back; its log ends:\nits log"},
		{10 * time.Second, errors.New("no API"), "the node rolled it back"},
		{time.Hour, nil, "the node puts the old one back by itself"},
	} {
		synctest.Test(t, func(t *testing.T) {
			healthy := func(context.Context) error { return c.unhealthy }
			err := GuardedDeploy{}.deploy(t.Context(), &guardedHost{cutFor: c.cutFor}, healthy, func(int64, int64, string) {})
			phasetest.WantError(t, err, c.want)
		})
	}
}
