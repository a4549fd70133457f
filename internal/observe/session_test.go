package observe

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/controlplane"
	"github.com/slipway-k8s/slipway/internal/hosting"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
)

type unwatched struct{}

func (unwatched) Stage(string, int) {}

func (unwatched) Step(plan.Description) (plan.Report, func(error)) { return nil, func(error) {} }

// planeStandIn is a control plane in a host cluster, with no workers.
type planeStandIn struct {
	controlplane.Kind
	access *accessStandIn
}

func (p planeStandIn) Access(*plan.Env) controlplane.Access { return p.access }

func (planeStandIn) CheckLocation(actual.Cluster, bool) error { return nil }

// accessStandIn shows a stored state, and is its own lock.
type accessStandIn struct {
	controlplane.Access
	stored *state.State
	gone   chan struct{}
}

func (a *accessStandIn) Observe(context.Context, *state.State) (hosting.Status, error) {
	if a.stored == nil {
		return hosting.Status{}, nil
	}
	return hosting.Status{ClusterID: a.stored.ClusterID, State: []byte(a.stored.Encode())}, nil
}

func (a *accessStandIn) Lock(context.Context, string) (controlplane.Lock, error) { return a, nil }

func (a *accessStandIn) Gone() <-chan struct{} { return a.gone }

func (a *accessStandIn) Held() bool {
	select {
	case <-a.gone:
		return false
	default:
		return true
	}
}

func (a *accessStandIn) ReleaseAndLeave(ctx context.Context) { a.Release(ctx) }

func (a *accessStandIn) Release(context.Context) {
	if a.Held() {
		close(a.gone)
	}
}

func newState(t *testing.T) *state.State {
	t.Helper()
	s, err := state.New(pki.Policy{}, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	s.Name, s.Established = "local", true
	return s
}

// open starts a session with a state on the workstation and a state in the host cluster. Either may be nil.
func open(t *testing.T, local, stored *state.State) (*Session, *accessStandIn) {
	t.Helper()
	c, err := config.Parse(filepath.Join(t.TempDir(), "cluster.yml"), []byte("hosted: {namespace: a}"))
	if err == nil && local != nil {
		err = state.FilesBeside(c.Path()).Save(local)
	}
	if err != nil {
		t.Fatal(err)
	}
	logger, access := logrus.New(), &accessStandIn{stored: stored, gone: make(chan struct{})}
	logger.SetOutput(io.Discard)
	s, err := Open(c, planeStandIn{access: access}, Options{Log: logger, Watcher: unwatched{}, Parallel: 2})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close(t.Context()) })
	return s, access
}

func TestASurveyUsesTheNewestStateAndSaysSo(t *testing.T) {
	old := newState(t)
	newer, grown := *old, *old
	newer.Serial, grown.Serial, grown.Nodes = 1, 1, []state.Node{{Name: "h9"}}
	for name, c := range map[string]struct {
		local, stored *state.State
		want          string
	}{
		"a stale state":            {old, &newer, "older than the cluster"},
		"a lost state":             {nil, &newer, "There is no state here"},
		"a stale copy":             {&newer, old, "[] <nil>"},
		"no cluster":               {nil, nil, ErrNoCluster.Error()},
		"a stale cluster.yml":      {old, &grown, "would be removed: h9"},
		"two runs that overlapped": {&newer, &grown, "neither is newer"},
	} {
		s, _ := open(t, c.local, c.stored)
		_, err := Survey(t.Context(), s, Request{MustExist: true})
		if got := fmt.Sprint(s.Notes, " ", err); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s", name, got)
		}
		if err == nil && s.Actual.State.Serial != 1 {
			t.Errorf("%s: the older state is used", name)
		}
	}
}

func TestLosingTheLockEndsTheRun(t *testing.T) {
	keys := newState(t)
	s, lock := open(t, keys, keys)
	ctx, err := LockControlPlane(t.Context(), s)
	if err != nil || ctx.Err() != nil {
		t.Fatal(err, ctx.Err())
	}
	lock.Release(ctx)
	<-ctx.Done()
	if cause := context.Cause(ctx); !strings.Contains(cause.Error(), "lost its lock") {
		t.Error(cause)
	}
}

func TestAReportNeedsAStateFromSomewhere(t *testing.T) {
	for _, stored := range []*state.State{nil, newState(t)} {
		s, _ := open(t, nil, stored)
		err := ReadOnly(t.Context(), s)
		if (err == nil) != (stored != nil) || (s.NeedState() == nil) != (stored != nil) {
			t.Errorf("with a stored state %t: got %v", stored != nil, err)
		}
	}
}

func TestARenamedOrMovedNodeIsNotTakenForARemovedNode(t *testing.T) {
	c := &config.Config{Nodes: []config.Node{
		{Name: "moved", InternalAddress: "192.0.2.9", Login: config.Login{SSHKey: "inline"}},
		{Name: "renamed", InternalAddress: "192.0.2.2"},
	}}
	s := &state.State{Nodes: []state.Node{{Name: "only-in-a-snapshot"}}}
	for i, name := range []string{"moved", "old-name", "removed"} {
		address := fmt.Sprint("192.0.2.", i+1)
		s.Nodes = append(s.Nodes, state.Node{
			Name: name, InternalAddress: address, Login: state.Login{Address: address},
		})
	}
	got := RemovedNodes(c, s)
	if len(got) != 1 || got[0].Name != "removed" || got[0].SSHKey != "inline" {
		t.Errorf("got %+v", got)
	}
}

func TestOneHostThatRefusesMakesTheFailuresAMistake(t *testing.T) {
	s, _ := open(t, nil, nil)
	failures := map[string]error{"off": hosts.ErrUnreachable, "refuses": errors.New("permission denied")}
	try := func(nodes ...config.Node) error {
		return s.OnHosts(nodes, plan.Description{}, func(n config.Node, _ plan.Report) error {
			return failures[n.Name]
		})
	}
	off := config.Node{Name: "off"}
	if !allUnreachable(try(off, config.Node{Name: "good"})) || allUnreachable(try(off, config.Node{Name: "refuses"})) {
		t.Error("a refusal is not told from a host that is off")
	}
}

func TestAnExpiringCAAsksForACARotation(t *testing.T) {
	keys, logger := newState(t), logrus.New()
	var said strings.Builder
	logger.SetOutput(&said)
	warnOfExpiry(logger, keys, time.Now())
	if said.Len() > 0 {
		t.Errorf("a new CA: %s", &said)
	}
	warnOfExpiry(logger, keys, time.Now().AddDate(200, 0, 0))
	if !strings.Contains(said.String(), "--rotate-ca") {
		t.Errorf("an expired CA: %s", &said)
	}
}
