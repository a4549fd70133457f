package phase

import (
	"errors"
	"slices"
	"testing"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/services"
)

func TestASequenceEndsAtAnErrorOrAStop(t *testing.T) {
	broken := errors.New("broken")
	for name, c := range map[string]struct {
		first    Func
		laterRun bool
		err      error
	}{
		"nothing": {Skip, true, nil},
		"error":   {func(*plan.Builder, Input) error { return broken }, false, broken},
		"stop":    {func(b *plan.Builder, _ Input) error { b.Stop(); return nil }, false, nil},
	} {
		var b plan.Builder
		var ran bool
		later := func(*plan.Builder, Input) error { ran = true; return nil }
		b.Fail(Sequence(Sequence(c.first), later)(&b, Input{}))
		if _, err := b.Result(); ran != c.laterRun || !errors.Is(err, c.err) {
			t.Errorf("%s: the later phase ran: %t, and the error is %v", name, ran, err)
		}
	}
}

func TestOnlyAnOfflineEdgeNodeHoldsNothingUp(t *testing.T) {
	controlPlane := []config.Role{config.ControlPlane}
	d := &desired.Cluster{Nodes: []config.Node{
		{Name: "a", Roles: controlPlane}, {Name: "b", Roles: controlPlane}, {Name: "edge", Edge: true},
	}}
	seen := actual.Cluster{Hosts: map[string]*actual.Host{"a": {}, "b": {}}}
	in := NewInput(d, seen, nil, Options{})
	if !in.ReachesEverything() || in.APIServersHeldBack() || len(in.Deferred) != 1 {
		t.Errorf("with the edge node offline: unreachable %v, deferred %v", in.Unreachable, in.Deferred)
	}
	if others := in.OtherAPIServers("a"); !slices.Equal(others, []string{"b"}) {
		t.Error(others)
	}
	delete(seen.Hosts, "b")
	in = NewInput(d, seen, nil, Options{})
	if in.ReachesEverything() || !in.APIServersHeldBack() || in.OtherAPIServers("a") != nil {
		t.Errorf("with a control-plane host down: unreachable %v", in.Unreachable)
	}
}

func TestFlagsAreCheckedOnceForEachComponentThatIsDeployed(t *testing.T) {
	checked := services.Component{Spec: docker.Spec{Name: "etcd"}, FlagCheck: &docker.Spec{}}
	unchecked := services.Component{Spec: docker.Spec{Name: "proxy"}}
	got := Changes{
		{Host: "h1", Component: checked},
		{Host: "h1", Component: unchecked, Deploys: true},
		{Host: "h2", Component: checked, Deploys: true},
		{Host: "h3", Component: checked, Deploys: true},
	}.FlagChecks()
	if len(got) != 1 || got[0].Host != "h2" {
		t.Errorf("%+v", got)
	}
}
