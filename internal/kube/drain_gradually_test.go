package kube

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"
)

func TestADrainStopsRatherThanEvictAWorkloadsLastReadyPod(t *testing.T) {
	const (
		metadata = `"metadata": {"name": "p", "namespace": "shop", "labels": {"pod-template-hash": "x"},
			"ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-x", "controller": true}]}`
		ready    = `{"type": "Ready", "status": "True"}`
		broken   = `{"type": "Ready", "status": "False", "lastTransitionTime": "2020-01-01T00:00:00Z"}`
		homeless = `{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}`
	)
	pod := func(condition string) string {
		return `{` + metadata + `, "status": {"conditions": [` + condition + `]}}`
	}
	for name, c := range map[string]struct {
		other string
		pace  Pace
		stops bool
	}{
		"the other pod is ready":           {other: ready},
		"the other pod never gets ready":   {other: broken, stops: true},
		"it was not ready before the run":  {other: broken, pace: Pace{Missing: map[string]int{"Deployment shop/web": 1}}},
		"it waits for the drained node":    {other: homeless},
		"the user has chosen to go on now": {other: broken, pace: Pace{GoOn: true}},
	} {
		api := standIn(t, func(r *http.Request) (int, string) {
			switch {
			case r.URL.Path == "/apis/apps/v1":
				return 200, `{"groupVersion": "apps/v1", "resources": [{"name": "replicasets", "kind": "ReplicaSet", "namespaced": true}]}`
			case strings.Contains(r.URL.Path, "replicasets"):
				return 200, `{"apiVersion": "apps/v1", "kind": "ReplicaSet", "spec": {"replicas": 2, "selector": {"matchLabels": {"a": "b"}}}}`
			case r.URL.Query().Has("fieldSelector"):
				return 200, `{"items": [` + pod(ready) + `]}`
			}
			return 200, `{"items": [` + pod(ready) + `, ` + pod(c.other) + `]}`
		})
		c.pace.Limit = 20 * time.Millisecond
		err := c.pace.waitForReplicas(t.Context(), api, "h1", func(string) {})
		if errors.Is(err, ErrReplicasNotReady) != c.stops || !c.stops && err != nil {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
