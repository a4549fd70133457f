package reconcile

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/controlplane/onhosts"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/phase/backup"
	"github.com/slipway-k8s/slipway/internal/phase/persist"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
)

func TestARestoreOntoNewHostsLeavesTheOldAlone(t *testing.T) {
	then := running(t, "ecw w").State
	c, w := file("- - ecw", ""), actual.Cluster{Hosts: map[string]*actual.Host{"h3": bareHost("192.0.2.3")}}
	for _, w.State = range []*state.State{nil, then} {
		p, err := PlanRestore(c, w, backup.Source{Name: "s", State: then}, desired.Request{}, time.Now())
		if err != nil {
			t.Fatal(err)
		}
		s := p.Stages[len(p.Stages)-2].Steps[0].(persist.SaveState).State
		if s.ClusterID == then.ClusterID || !s.Inherits(then) ||
			s.PKI.Leaves[pki.Admin] != then.PKI.Leaves[pki.Admin] ||
			strings.Contains(s.Encode(), "192.0.2.1") || len(s.Nodes) != 3 {
			t.Errorf("%s: %+v", s.ClusterID, s.Nodes)
		}
	}
	w.State = running(t, "ecw").State
	if _, err := PlanRestore(c, w, backup.Source{Name: "s", State: then}, desired.Request{}, time.Now()); err == nil {
		t.Error("another cluster's state was written over")
	}
}

// restore returns the plan, and the state that it ends with.
func restore(c *config.Config, w actual.Cluster, then *state.State) (p plan.Plan, last *state.State, err error) {
	p, err = PlanRestore(c, w, backup.Source{Name: "s", State: then}, desired.Request{}, time.Now())
	for _, stage := range p.Stages {
		if save, ok := stage.Steps[0].(persist.SaveState); ok {
			last = save.State
		}
	}
	return p, last, err
}

func TestEachRestoreMovesTheRevisionFurther(t *testing.T) {
	m := running(t, "ecw")
	then := m.State
	for _, want := range []string{"--bump-revision=1000000000", "--bump-revision=2000000000"} {
		p, last, err := restore(file("ecw", ""), m.Cluster, then)
		i := slices.IndexFunc(p.Stages, func(s plan.Stage) bool { return s.Name == "Unpack the snapshot" })
		if m.State = last; err != nil || !slices.Contains(p.Stages[i].Steps[0].(onhosts.UnpackSnapshot).Flags, want) {
			t.Fatal(want, err)
		}
	}
}

func TestARestoreDeletesNoNodeThatAnswers(t *testing.T) {
	m := running(t, "ecw ecw ecw")
	for roles, says := range map[string]string{"ecw": "not in cluster.yml",
		"ecw cw ecw": "no longer gives it the role etcd"} {
		if _, _, err := restore(file(roles, ""), m.Cluster, m.State); err == nil ||
			!strings.Contains(err.Error(), says) {
			t.Errorf("%s: %v", roles, err)
		}
	}
}

func TestARestoreReplacesALostControlPlane(t *testing.T) {
	m, c := running(t, "ecw w"), file("ecw w", "")
	then := m.State
	c.Nodes[0].Address, c.Nodes[0].InternalAddress, m.Hosts["h1"] = "192.0.2.9", "192.0.2.9", bareHost("192.0.2.9")
	for _, m.State = range []*state.State{then, nil} {
		if _, last, err := restore(c, m.Cluster, then); err != nil || last.ClusterID != then.ClusterID ||
			last.Nodes[0].InternalAddress != "192.0.2.9" {
			t.Error(err)
		}
	}
	if _, _, err := restore(c, m.Cluster, running(t, "ecw").State); err == nil {
		t.Error("another cluster's snapshot was put on its worker")
	}
}

func TestOneMemberThatHasALeaderIsNotRecoveredFrom(t *testing.T) {
	m := running(t, "ecw ecw ecw")
	m.Etcd = etcd.Members{{}, {Healthy: true}, {}}
	if backup.CheckSurvivor(file("- ecw", ""), m.Cluster, "h2") == nil {
		t.Error("a working cluster would be split")
	}
}

func TestDataOfANewerEtcdIsNotRestored(t *testing.T) {
	m, old, next := &model{}, file("ecw", "kubernetes_version: v1.36.2"), file("ecw", "kubernetes_version: v1.37.2")
	m.up(t, old)
	before := m.State
	p, err := m.plan(next)
	if err != nil {
		t.Fatal(err)
	}
	for _, stage := range p.Stages[:slices.IndexFunc(p.Stages,
		func(s plan.Stage) bool { return s.Name == "Roll kube-apiserver" })] {
		for _, s := range stage.Steps {
			m.apply(next, s)
		}
	}
	if _, _, err := restore(old, m.Cluster, m.State); err == nil ||
		!strings.Contains(err.Error(), "its data is of etcd 3.7") {
		t.Errorf("a snapshot from the middle of the upgrade: %v", err)
	}
	if _, _, err := restore(old, m.Cluster, before); err != nil {
		t.Errorf("the snapshot from before it: %v", err)
	}
}
