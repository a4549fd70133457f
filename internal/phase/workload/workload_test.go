package workload

import (
	"context"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

func TestARunWaitsForWhatWasReadyAndForNothingElse(t *testing.T) {
	began := time.Now()
	replicas := func(name string, ready, wanted int) kube.Replicas {
		return kube.Replicas{Workload: name, Created: began, Ready: ready, Wanted: wanted}
	}
	step := Await{Limit: time.Second, Baseline: *BaselineOf([]kube.Replicas{
		replicas("web", 2, 2), replicas("broken", 0, 1), replicas("lame", 2, 3),
	})}
	newer := replicas("newer", 0, 1)
	newer.Created = began.Add(time.Second)
	for name, c := range map[string]struct {
		now  []kube.Replicas
		want string
	}{
		"as before":               {[]kube.Replicas{replicas("web", 2, 2), replicas("broken", 0, 1), replicas("lame", 2, 3)}, ""},
		"scaled to zero, or gone": {[]kube.Replicas{replicas("web", 0, 0)}, ""},
		"created meanwhile":       {[]kube.Replicas{newer}, ""},
		"worse than before": {
			[]kube.Replicas{replicas("web", 1, 2), replicas("lame", 1, 3)}, "are not: web (1 of 2 pods), lame (1 of 3 pods)",
		},
	} {
		count := func(context.Context) ([]kube.Replicas, error) { return c.now, nil }
		_, err := step.await(t.Context(), count, phasetest.NoReport)
		t.Run(name, func(t *testing.T) { phasetest.WantError(t, err, c.want) })
	}
}
