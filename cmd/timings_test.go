package cmd

import (
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/cluster"
)

func TestTimingsAddUpToTheRun(t *testing.T) {
	var now time.Time
	timings := newTimings(func() time.Time { return now })
	after := func(seconds time.Duration, e cluster.Event) {
		now = now.Add(seconds * time.Second)
		timings.note(e)
	}
	quick, slow := cluster.Step{Host: "h1", Action: "create", Subject: "etcd"}, cluster.Step{Host: "h2", Action: "create", Subject: "etcd"}
	after(1, cluster.Event{Kind: cluster.StageStarted, Stage: "Start etcd"})
	after(0, cluster.Event{Kind: cluster.StepStarted, Step: slow})
	after(1, cluster.Event{Kind: cluster.StepStarted, Step: quick})
	after(3, cluster.Event{Kind: cluster.StepEnded, Step: slow})
	after(0, cluster.Event{Kind: cluster.StepEnded, Step: quick})
	now = now.Add(2 * time.Second)
	want := "STAGE TIME SLOWEST STEP Start etcd 4.00s h2: create etcd (4.00s) Read the API and plan 3.00s Total 7.00s"
	if got := strings.Join(strings.Fields(timings.table()), " "); got != want {
		t.Errorf("got:\n%s", timings.table())
	}
}
