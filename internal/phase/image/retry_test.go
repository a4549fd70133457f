package image

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

func TestOnlyAFailureThatMayPassIsTriedAgain(t *testing.T) {
	for name, c := range map[string]struct {
		failure  error
		failures int
		takes    time.Duration // each attempt
		advances bool
		attempts int
		pauses   time.Duration // at least
		want     string
	}{
		"a fault that passes": {failure: docker.ErrTemporary, failures: 2, attempts: 3, pauses: 3 * time.Second},
		"a short rate limit":  {failure: docker.ErrRateLimit, failures: 1, attempts: 2, pauses: time.Second},
		"a long rate limit": {
			failure: docker.ErrRateLimit, failures: 9, attempts: 5, pauses: 15 * time.Second,
			want: "after 5 attempts: the registry's rate limit is reached\nadd a login or a mirror",
		},
		"a missing image": {failure: docker.ErrNoImage, failures: 9, attempts: 1, want: "does not have it"},
		"a full disk":     {failure: errors.New("no space"), failures: 9, attempts: 1, want: "no space"},
		"timeouts": {
			failure: docker.ErrTemporary, failures: 9, takes: 30 * time.Second, attempts: 2, want: "host can reach",
		},
		"a slow download that breaks": {
			failure: docker.ErrTemporary, failures: 3, takes: time.Hour, advances: true, attempts: 4,
		},
		"a mirror without it, and a rate limit": {
			failure: errors.Join(docker.ErrNoImage, docker.ErrRateLimit), failures: 9, attempts: 5, want: "add a login",
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				attempts, began := 0, time.Now()
				err := retry(t.Context(), phasetest.NoReport, func(progress func(done, total int64)) error {
					<-time.After(c.takes)
					if c.advances {
						progress(1, 2)
					}
					attempts++
					if attempts > c.failures {
						return nil
					}
					return c.failure
				})
				phasetest.WantError(t, withHint(err), c.want)
				if attempts != c.attempts || time.Since(began) < c.pauses {
					t.Errorf("%d attempts in %s", attempts, time.Since(began))
				}
			})
		})
	}
}

// The steps are cancelled as soon as they report the pause before their second attempt.
func TestPullsAndChecksPauseAfterARateLimit(t *testing.T) {
	var requests atomic.Int32
	other := phasetest.NewDocker(t, "")
	host := phasetest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.URL.String(), "r.example") {
			other.ServeHTTP(w, r)
			return
		}
		requests.Add(1)
		w.WriteHeader(http.StatusInternalServerError)
		fmt.Fprint(w, "toomanyrequests: slow down")
	}))
	env, image := &plan.Env{Hosts: map[string]*hosts.Host{"h1": host}}, docker.Image{Reference: "r.example/a:1"}
	for _, step := range []plan.Step{Pull{Host: "h1", Image: image}, Check{Host: "h1", Image: image}} {
		ctx, cancel := context.WithCancel(t.Context())
		err := step.Run(ctx, env, func(int64, int64, string) { cancel() })
		cancel()
		if n := requests.Swap(0); !errors.Is(err, context.Canceled) || n != 1 {
			t.Errorf("%T: %d requests, and %v", step, n, err)
		}
	}
}

func TestAnInterruptedPullDoesNotBlameTheRegistry(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	err := withHint(retry(ctx, nil, func(func(done, total int64)) error {
		cancel(plan.ErrInterrupted)
		return errors.New("the connection was closed")
	}))
	if err == nil || err.Error() != plan.ErrInterrupted.Error() {
		t.Errorf("got %v", err)
	}
}
