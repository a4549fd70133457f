package node

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/test/phasetest"
)

func TestADrainWaitsForEachKubeProxyThatCanBeAsked(t *testing.T) {
	for says, hosts := range map[string][]string{
		"":                                 {"follows", "stopped", "other-metrics"},
		"does not follow the API on stale": {"follows", "stale"},
	} {
		var touches atomic.Int32
		read := func(_ context.Context, host string) (string, error) {
			const metric = "# TYPE a counter\nkubeproxy_sync_proxy_rules_endpoint_changes_total %d\n"
			switch host {
			case "follows":
				return fmt.Sprintf(metric, 7+touches.Load()), nil
			case "stale":
				return fmt.Sprintf(metric, 7), nil
			case "stopped":
				return "", errors.New("connection refused")
			}
			return "go_threads 9\n", nil
		}
		touch := func(context.Context) error { touches.Add(1); return nil }
		phasetest.WantError(t, awaitChange(t.Context(), hosts, read, touch, 200*time.Millisecond, phasetest.NoReport), says)
	}
}
