package disruption

import (
	"fmt"
	"strings"
	"testing"
)

func TestOutagesOfRestartsRemovalsAndDrainsAtTheSameTime(t *testing.T) {
	const probed = "containers: [{readinessProbe: {tcpSocket: {port: 80}}}]"
	for name, test := range map[string]struct {
		change func(*scene)
		want   string
	}{
		"one at a time": {func(s *scene) {
			s.run("web", "a b", "")
			s.Groups = []Group{{s.Nodes, 1}}
		}, ""},
		"two at a time": {func(s *scene) {
			s.run("web", "a b", "")
			s.Groups = []Group{{s.Nodes, 2}}
		}, "true Deployment shop/web: its pods are on a, b, which may be drained at the same time"},
		"two at a time, with a budget": {func(s *scene) {
			s.run("web", "a b", "")
			s.budget("web", 2, 1, 2)
			s.Groups = []Group{{s.Nodes, 2}}
		}, ""},
		"a kubelet restarts under a probe": {func(s *scene) {
			s.run("web", "a", probed)
			s.run("unprobed", "a", "")
			s.run("spread", "a b", probed)
			s.Nodes, s.Restarted = nil, s.Nodes
		}, "true Deployment shop/web: the new kubelet on a"},
		"its node is removed": {func(s *scene) {
			s.run("web", "a", "")
			s.Nodes, s.Leaving = nil, []string{"a"}
		}, "false Deployment shop/web, for about 30 seconds when a is drained"},
		"every node is removed": {func(s *scene) {
			s.run("web", "a", "")
			s.Nodes, s.Leaving = nil, s.Nodes
		}, "false Deployment shop/web: it stays down after a is removed"},
	} {
		s := newScene(t)
		test.change(s)
		var got []string
		for _, o := range Predict(s.Workloads, s.nodes, s.Drains).Outages {
			got = append(got, fmt.Sprint(o.Possible, " ", o))
		}
		if len(got) != min(1, len(test.want)) || !strings.HasPrefix(strings.Join(got, ""), test.want) {
			t.Errorf("%s: got %q", name, got)
		}
	}
}
