package check

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slipway-k8s/slipway/internal/kube"
)

// slowExecAPI is a stand-in whose first exec in a pod takes 20 seconds.
type slowExecAPI struct{ standInAPI }

func (s slowExecAPI) Run(ctx context.Context, p kube.PodRef, command []string) (string, error) {
	if command[0] == "/bin/cat" {
		select {
		case <-time.After(20 * time.Second):
		case <-ctx.Done():
			return "", context.Cause(ctx)
		}
	}
	return s.standInAPI.Run(ctx, p, command)
}

func TestASlowKubeletIsWaitedForUnlessItsPortIsBlocked(t *testing.T) {
	for blocked, want := range map[string]Status{"": Passed, "h1": Failed} {
		synctest.Test(t, func(t *testing.T) {
			s := newStandIn(t, "ecw", faults{kubeletBlocked: blocked})
			s.API, s.Config.Ingress.Provider = slowExecAPI{standInAPI{s}}, "none"
			began := time.Now()
			results, err := runWithin(t.Context(), s.Cluster, defaultLimits())
			if err != nil || results[1].Name != "logs-exec" || results[1].Status != want {
				t.Errorf("blocked %q: got %+v, %v", blocked, results, err)
			}
			if took := time.Since(began); want == Failed && took >= 20*time.Second {
				t.Errorf("a blocked kubelet was waited for %s", took)
			}
		})
	}
}
