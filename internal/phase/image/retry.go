package image

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/plan"
)

const (
	maxAttempts = 5
	firstPause  = time.Second
	// patience ends the attempts early if each runs into a timeout, as behind a firewall that drops packets.
	// It counts from the start, or from the last bytes that arrived.
	patience = 45 * time.Second
)

// retry repeats a request to a registry, with backoff, while its failure may pass.
func retry(ctx context.Context, report plan.Report, request func(progress func(done, total int64)) error) error {
	advanced := time.Now()
	progress := func(done, total int64) {
		advanced = time.Now()
		report(done, total, "")
	}
	for attempt, pause := 1, firstPause; ; attempt, pause = attempt+1, 2*pause {
		err := request(progress)
		if err != nil && ctx.Err() != nil {
			return context.Cause(ctx)
		}
		mayPass := errors.Is(err, docker.ErrTemporary) || errors.Is(err, docker.ErrRateLimit)
		if !mayPass {
			return err
		}
		exhausted := attempt == maxAttempts || time.Since(advanced) > patience
		if exhausted && attempt > 1 {
			return fmt.Errorf("after %d attempts: %w", attempt, err)
		}
		report(0, 0, fmt.Sprintf("attempt %d failed, trying again", attempt))
		// The random part keeps many hosts from asking again at the same moment.
		select {
		case <-time.After(pause + rand.N(pause/4)):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
