package limit

import (
	"fmt"
	"testing"

	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

func TestResolve(t *testing.T) {
	c := phasetest.Config(t, "ecw w", "- {address: 192.0.2.9, hostname_override: g, pool: gpu}\n"+
		"pools: {gpu: {user: u, role: [worker]}, empty: }")
	if got, err := Resolve(c, []string{"gpu", "192.0.2.2"}); err != nil || fmt.Sprint(got) != "map[g:true h2:true]" {
		t.Errorf("got %v, %v", got, err)
	}
	// An empty variable in a script must not mean every node, nor those that are in no pool.
	for _, word := range []string{"", "empty", "h9"} {
		_, err := Resolve(c, []string{"h1", word})
		phasetest.WantError(t, err, "matches no node")
	}
}

func TestWorkThatNeedsEveryNodeIsRefused(t *testing.T) {
	const version = "kubernetes_version: 1.34.1"
	for _, test := range []struct {
		roles, more, limit, want string
		change                   func(*state.State)
	}{
		{roles: "ecw w w", limit: "h2"},
		{roles: "ecw w w w", limit: "h4"},
		{roles: "ecw w w w", limit: "h2", want: "leaves out new nodes: h4"},
		{roles: "ecw w w cw", limit: "h4", want: "h4 gets other roles"},
		{roles: "ecw w", limit: "h2", want: "h3 is being removed"},
		{roles: "ecw w w", more: "0", limit: "h2", want: "add h1 to --limit"},
		{roles: "ecw w w", more: "0", limit: "h1"},
		{roles: "ecw w w", limit: "h2", want: "the cluster is new", change: func(s *state.State) { s.Established = false }},
		{roles: "ecw w w", limit: "h2", want: "a restore", change: func(s *state.State) { s.Restored = true }},
	} {
		was := phasetest.NewCluster(t, "ecw w w", version)
		seen := was.Actual
		seen.State, seen.API, was.State.Established = was.State, new(actual.API), true
		if test.change != nil {
			test.change(seen.State)
		}
		for _, c := range was.Desired.Components["h1"] {
			seen.Hosts["h1"].Containers[c.Spec.Name] = c.Spec.AsCreated()
		}
		seen.Hosts["h4"] = phasetest.EmptyHost("192.0.2.4")
		in := phasetest.Input(t, phasetest.Config(t, test.roles, version+test.more), seen)
		in.Options.Limit = map[string]bool{test.limit: true}
		phasetest.WantError(t, Check(new(plan.Builder), in), test.want)
	}
}
