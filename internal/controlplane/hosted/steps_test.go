package hosted

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/hosting"
)

func noReport(int64, int64, string) {}

// podStandIn is one member's pod, and the etcd that lists the member. It records each change.
type podStandIn struct {
	memberPods
	pod              hosting.Member
	hasData, healthy bool
	changes          []string
}

func (p *podStandIn) record(change string) error {
	p.changes = append(p.changes, change)
	return nil
}

func (p *podStandIn) Await(
	_ context.Context, _ string, w hosting.Workload, stale string, _ func(string),
) (hosting.Member, error) {
	if stale == "" {
		return p.pod, nil
	}
	p.pod = podOf(w.Spec, w.Files)
	return p.pod, p.record("replace")
}

func (p *podStandIn) Refresh(context.Context, string, hosting.Workload) error {
	return p.record("refresh")
}

func (p *podStandIn) SetAside(context.Context, string) error { return p.record("set aside") }

func (p *podStandIn) Release(context.Context, string) error { return p.record("release") }

func (p *podStandIn) Started(context.Context, string) error { return p.record("started") }

func (p *podStandIn) HasData(context.Context, string) (bool, error) { return p.hasData, nil }

func (*podStandIn) PodsOf(context.Context, string) ([]corev1.Pod, error) { return nil, nil }

func (p *podStandIn) Members(context.Context) etcd.Members {
	return etcd.Members{{PeerURL: "peer", Healthy: p.healthy}}
}

func podOf(spec, files string) hosting.Member {
	return hosting.Member{UID: "uid", Pod: hosting.Pod{Spec: spec, Files: files}}
}

func newMember(persistent bool) Member {
	return Member{PeerURL: "peer", Workload: hosting.Workload{Spec: "new", Files: "new"}, Persistent: persistent}
}

func TestStartingAMemberNeverReplacesAPodThatHoldsItsOnlyData(t *testing.T) {
	crashing := podOf("new", "new")
	crashing.Crashing = true
	for _, c := range []struct {
		pod        hosting.Member
		persistent bool
		want       string
	}{
		{podOf("new", "new"), true, "[release]"},
		{podOf("new", "old"), true, "[refresh release]"},
		{podOf("old", "old"), true, "[replace release]"},
		{podOf("old", "old"), false, "[refresh release]"},
		{crashing, true, "[replace release]"},
		{crashing, false, "[release]"},
	} {
		pods := &podStandIn{pod: c.pod}
		err := newMember(c.persistent).start(t.Context(), pods, noReport)
		if err != nil || fmt.Sprint(pods.changes) != c.want {
			t.Errorf("%+v: got %v, %v", c, pods.changes, err)
		}
	}
}

func TestAMemberJoinsAgainUnlessItKeepsItsData(t *testing.T) {
	for _, c := range []struct {
		spec                       string
		hasData, persistent, keeps bool
	}{
		{spec: "new", persistent: true},
		{spec: "old", hasData: true},
		{spec: "new", hasData: true, keeps: true},
		{spec: "old", hasData: true, persistent: true, keeps: true},
	} {
		pods := &podStandIn{pod: podOf(c.spec, "new"), hasData: c.hasData}
		if keeps, err := newMember(c.persistent).keepsData(t.Context(), pods, noReport); err != nil ||
			keeps != c.keeps {
			t.Errorf("%+v: got %t, %v", c, keeps, err)
		}
	}
}

func TestAJoiningMemberIsEmptiedInItsNewPodToo(t *testing.T) {
	pods := &podStandIn{pod: podOf("old", "old")}
	err := JoinMember{Member: newMember(false)}.empty(t.Context(), pods, noReport)
	if err != nil || !slices.Equal(pods.changes, []string{"set aside", "replace", "set aside"}) {
		t.Errorf("got %v, %v", pods.changes, err)
	}
}

func TestTheGateNeedsAPromotedAndHealthyMember(t *testing.T) {
	for _, c := range []struct {
		healthy   bool
		promotion error
		passes    bool
	}{{true, nil, true}, {false, nil, false}, {true, errors.New("not in sync"), false}} {
		ctx, stop := context.WithCancel(t.Context())
		pods := &podStandIn{healthy: c.healthy}
		err := newMember(true).gate(ctx, pods, pods, func(context.Context) error {
			stop() // so that the gate tries only once
			return c.promotion
		})
		if (err == nil) != c.passes || slices.Contains(pods.changes, "started") != c.passes {
			t.Errorf("%+v: got %v, %v", c, pods.changes, err)
		}
	}
}

func TestNoQuorumIsAwaitedIfNoMemberHasData(t *testing.T) {
	for _, hasData := range []bool{false, true} {
		pods := &podStandIn{hasData: hasData, healthy: true}
		if err := (AwaitQuorum{Pods: []string{"etcd-0"}}).wait(t.Context(), pods, pods); (err == nil) != hasData {
			t.Errorf("with data %t: got %v", hasData, err)
		}
	}
}
