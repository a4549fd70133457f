package adopt

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
)

func wantError(t *testing.T, name string, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("%s: want %q, got %v", name, want, err)
	}
}

func inPhase(p state.AdoptionPhase) *state.State {
	return &state.State{Adoption: state.Adoption{Phase: p}}
}

func TestACommandAsksForOnePhase(t *testing.T) {
	for _, c := range []struct {
		command Command
		phase   state.AdoptionPhase
		err     string
	}{
		{command: Command{Ignore: []string{"rancher"}}, phase: state.Converting},
		{command: Command{Finish: true, AddOns: []string{"dns"}}, phase: state.Finishing},
		{command: Command{Rollback: true}, phase: state.Reverting},
		{command: Command{Rollback: true, Finish: true}, err: "cannot be used with"},
		{command: Command{AddOns: []string{"dashboard"}}, err: "there is no add-on"},
		{command: Command{Ignore: []string{"weave"}}, err: "cannot be ignored"},
	} {
		request, err := c.command.Request()
		wantError(t, fmt.Sprint(c.command), err, c.err)
		if err == nil && (request.Phase != c.phase || len(request.AddOns) != len(c.command.AddOns)) {
			t.Errorf("%+v: got %+v", c.command, request)
		}
	}
}

func TestACommandMustFitTheAdoptionsPhase(t *testing.T) {
	addOn := Command{AddOns: []string{"dns"}}
	for _, c := range []struct {
		command Command
		state   *state.State
		err     string
	}{
		{Command{}, nil, ""},
		{Command{}, &state.State{}, "nothing to adopt"},
		{Command{Rollback: true}, nil, "nothing to roll back"},
		{Command{Rollback: true}, inPhase(state.Converted), ""},
		{Command{Rollback: true}, inPhase(state.Finishing), "no way back"},
		{Command{Finish: true}, inPhase(state.Converting), "not every host is converted"},
		{Command{Finish: true}, inPhase(state.Converted), ""},
		{addOn, inPhase(state.Converted), "a rollback is still possible"},
		{addOn, inPhase(state.Finished), ""},
	} {
		wantError(t, fmt.Sprint(c.command), c.command.follows(c.state), c.err)
	}
}

func TestFinishingAtOnceGivesEtcdItsOwnCA(t *testing.T) {
	s, err := state.New(pki.Policy{}, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	before := s.PKI.Authorities[pki.KubernetesCA]
	s.Adoption.Phase, s.PKI.Authorities[pki.EtcdCA] = state.Converted, before
	if err := FinishAtOnce(s, pki.Policy{}, time.Now()); err != nil {
		t.Fatal(err)
	}
	if s.SharesEtcdCA() || len(s.PKI.Authorities[pki.EtcdCA].Accepted) != 1 || s.Adoption.Phase != state.Finished {
		t.Errorf("etcd still accepts the nodes' CA, in the phase %s", s.Adoption.Phase)
	}
	if !s.IsCA(pki.KubernetesCA, before.Issuer.Certificate) {
		t.Error("the Kubernetes CA has changed")
	}
}
