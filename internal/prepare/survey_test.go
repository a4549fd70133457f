package prepare

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/sirupsen/logrus/hooks/test"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/controlplane"
	"github.com/slipway-k8s/slipway/internal/hosting"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

func TestAHostThatIsDownDiffersFromAHostThatRefuses(t *testing.T) {
	log, logged := test.NewNullLogger()
	s := &observe.Session{Options: observe.Options{Log: log}, Nodes: []config.Node{{Name: "edge", Edge: true}}}
	unreachable, refusals := sortFailures(s, errors.Join(
		&plan.Failure{Host: "down", Step: "read", Err: hosts.ErrUnreachable},
		&plan.Failure{Host: "edge", Step: "read", Err: hosts.ErrUnreachable},
		&plan.Failure{Host: "strict", Step: "read", Err: errors.New("no sudo")},
	))
	same(t, "the errors", fmt.Sprint(unreachable, "; ", refusals),
		"down: read: cannot reach SSH; strict: read: no sudo")
	same(t, "the warnings", fmt.Sprint(len(logged.Entries)), "1")
}

// noHostCluster is a control plane on the hosts, which keeps no state of its own.
type noHostCluster struct{ controlplane.Access }

func (noHostCluster) Observe(context.Context, *state.State) (hosting.Status, error) {
	return hosting.Status{}, nil
}

func TestOnlyTheClustersOwnCopyShowsThatAStateIsCurrent(t *testing.T) {
	local, err := state.New(pki.Policy{}, time.Now())
	phasetest.WantError(t, err, "")
	newer := *local
	newer.Serial++
	c := phasetest.Config(t, "ecw", "")
	member := services.Marker{ClusterID: local.ClusterID}
	for want, facts := range map[string]*Facts{
		"0 true":  {},
		"0 false": {Marker: member},
		"1 true":  {Marker: member, State: []byte(newer.Encode())},
	} {
		s := &observe.Session{Config: c, Nodes: c.Nodes, ControlPlane: noHostCluster{}}
		s.Actual.State = local
		seen := Cluster{Hosts: map[string]*Facts{"h1": facts}}
		phasetest.WantError(t, chooseState(t.Context(), s, &seen), "")
		same(t, "the serial, and whether it is current", fmt.Sprint(seen.State.Serial, seen.Current), want)
	}
}

func TestHostsForARestoreLeaveTheOldHostsAlone(t *testing.T) {
	old := &state.State{ClusterID: "a", Established: true, Nodes: []state.Node{
		{Name: "old", InternalAddress: "192.0.2.9", Login: state.Login{Address: "192.0.2.9"}},
	}}
	for id, wantKept := range map[string]bool{"": false, "a": true} {
		log, logged := test.NewNullLogger()
		s := &observe.Session{Config: phasetest.Config(t, "ecw", ""), Options: observe.Options{Log: log}}
		seen := Cluster{State: old, Hosts: map[string]*Facts{"h1": {Marker: services.Marker{ClusterID: id}}}}
		leaveOtherHostsAlone(s, &seen)
		if kept := seen.State != nil; kept != wantKept || (len(logged.Entries) == 0) != wantKept {
			t.Errorf("with the marker %q, the state is kept: %t, with %d warnings", id, kept, len(logged.Entries))
		}
	}
}
