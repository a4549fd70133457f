package kube

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
)

func TestADrainStopsRatherThanEvictAWorkloadsLastReadyPod(t *testing.T) {
	const (
		ready    = `{"type": "Ready", "status": "True"}`
		broken   = `{"type": "Ready", "status": "False", "lastTransitionTime": "2020-01-01T00:00:00Z"}`
		homeless = `{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}`
	)
	oneMissing := Pace{Missing: map[string]int{"Deployment shop/web": 1}}
	// The workload wants three pods. One is ready, and is on the node.
	for name, c := range map[string]struct {
		kind   string
		others []string
		pace   Pace
		stops  bool
	}{
		"the others are ready":                      {others: []string{ready, ready}},
		"one never gets ready":                      {others: []string{ready, broken}, stops: true},
		"one was not ready before the run":          {others: []string{ready, broken}, pace: oneMissing},
		"one waits for the drained node":            {others: []string{ready, homeless}},
		"one had no node before, and one is broken": {others: []string{broken, homeless}, pace: oneMissing, stops: true},
		"one is not created":                        {others: []string{homeless}, stops: true},
		"one is not created before the first runs":  {kind: "StatefulSet", others: []string{homeless}},
		"the user has chosen to go on":              {others: []string{broken, broken}, pace: Pace{GoOn: true}},
	} {
		kind := cmp.Or(c.kind, "ReplicaSet")
		resource := strings.ToLower(kind) + "s"
		list := func(conditions ...string) string {
			for i, condition := range conditions {
				conditions[i] = fmt.Sprintf(`{"metadata": {"name": "p", "namespace": "shop", "labels": {"pod-template-hash": "x"},
					"ownerReferences": [{"apiVersion": "apps/v1", "kind": %q, "name": "web-x", "controller": true}]},
					"status": {"conditions": [%s]}}`, kind, condition)
			}
			return `{"items": [` + strings.Join(conditions, ",") + `]}`
		}
		api := standIn(t, func(r *http.Request) (int, string) {
			switch {
			case r.URL.Path == "/apis/apps/v1":
				return 200, fmt.Sprintf(`{"groupVersion": "apps/v1", "resources": [{"name": %q, "kind": %q, "namespaced": true}]}`, resource, kind)
			case strings.Contains(r.URL.Path, resource):
				return 200, `{"apiVersion": "apps/v1", "kind": "` + kind + `", "spec": {"replicas": 3, "selector": {"matchLabels": {"a": "b"}}}}`
			case r.URL.Query().Has("fieldSelector"):
				return 200, list(ready)
			}
			return 200, list(append([]string{ready}, c.others...)...)
		})
		c.pace.Limit = 20 * time.Millisecond
		err := c.pace.waitForReplicas(t.Context(), api, "h1", func(string) {})
		if errors.Is(err, ErrReplicasNotReady) != c.stops || !c.stops && err != nil {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
