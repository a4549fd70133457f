package cluster

import (
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/state"
)

func TestFinishContinuesOnlyTheRotationThatWasChosen(t *testing.T) {
	paused, switching := state.Rotation{Phase: state.Pods}, state.Rotation{Phase: state.Switch}
	both := state.Rotations{CA: paused, Tokens: paused}
	for _, c := range []struct {
		asked      Rotation
		inProgress state.Rotations
		want       phase.Rotate
		refusal    string
	}{
		{inProgress: state.Rotations{CA: paused}, want: phase.Rotate{CA: true, FinishCA: true, FinishTokens: true}},
		{inProgress: state.Rotations{CA: switching}, want: phase.Rotate{CA: true, FinishTokens: true}},
		{
			asked: Rotation{ServiceAccount: true}, inProgress: both,
			want: phase.Rotate{Tokens: true, FinishCA: true, FinishTokens: true},
		},
		{inProgress: both, refusal: "two rotations"},
		{asked: Rotation{CA: true}, inProgress: state.Rotations{Tokens: paused}, refusal: "nothing to finish"},
	} {
		c.asked.Finish = true
		got, err := c.asked.toContinue(c.inProgress)
		if c.refusal == "" && (err != nil || got != c.want) {
			t.Errorf("%+v: got %+v, %v", c, got, err)
		}
		if c.refusal != "" && (err == nil || !strings.Contains(err.Error(), c.refusal)) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestAMergedCredentialReplacesOnlyAnEarlierCredentialForTheSameServer(t *testing.T) {
	kubeconfig := &api.Config{
		Clusters: map[string]*api.Cluster{
			"earlier": {Server: "ours"}, "shared": {Server: "ours"}, "far": {Server: "other"},
		},
		AuthInfos: map[string]*api.AuthInfo{"user": {}},
		Contexts: map[string]*api.Context{
			"earlier": {Cluster: "earlier", AuthInfo: "earlier"}, "theirs": {Cluster: "shared", AuthInfo: "someone"},
		},
	}
	for name, want := range map[string]bool{
		"new": true, "earlier": true, "shared": false, "far": false, "user": false, "theirs": false,
	} {
		if got := nameIsUsable(kubeconfig, name, "ours"); got != want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestTheQuestionListsNotesAndWhatIsOrMayBeDestroyed(t *testing.T) {
	p := Plan{Notes: []string{"a note"}, Stages: []Stage{{Steps: []Step{
		{Host: "h1", Action: "pull", Subject: "an image"},
		{Host: "h2", Action: "delete", Subject: "the node", Reason: "removed", Destructive: true},
		{Action: "delete", Subject: "objects", Unknown: true},
	}}}}
	const want = "a note\nThis run will:\n  h2: delete the node (removed)\n  and may later delete objects\n"
	if got := p.Losses(); got != want {
		t.Errorf("got %q", got)
	}
}
