package kube

import (
	"flag"
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/slipway-k8s/slipway/config"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	m.Run()
}

// After any history of files, a node has the last file's marks and the others' own, and nothing else.
func TestMarksFollowTheFile(t *testing.T) {
	pairs := rapid.MapOf(rapid.SampledFrom([]string{"a", "b", "c"}), rapid.SampledFrom([]string{"", "1", "2"}))
	rapid.Check(t, func(t *rapid.T) {
		node := &corev1.Node{}
		node.Labels = map[string]string{"theirs": "1"}
		node.Spec.Taints = []corev1.Taint{{Key: "theirs", Value: "1", Effect: "NoSchedule"}}
		for range rapid.IntRange(1, 4).Draw(t, "files") {
			m := Marks{Labels: pairs.Draw(t, "labels")}
			wantTaints := pairs.Draw(t, "taints")
			for key, value := range wantTaints {
				m.Taints = append(m.Taints, config.Taint{Key: key, Value: value, Effect: "NoSchedule"})
			}
			node, _ = m.Onto(node)
			wantLabels, gotTaints := map[string]string{"theirs": "1"}, map[string]string{}
			maps.Copy(wantLabels, m.Labels)
			wantTaints["theirs"] = "1"
			for _, taint := range node.Spec.Taints {
				gotTaints[taint.Key] = taint.Value
			}
			if !maps.Equal(node.Labels, wantLabels) || !maps.Equal(gotTaints, wantTaints) || len(node.Spec.Taints) != len(wantTaints) {
				t.Fatalf("got %v and %v", node.Labels, node.Spec.Taints)
			}
			if _, again := m.Onto(node); again != nil || !m.AreRecordedOn(node) {
				t.Fatalf("a second time changes %v", again)
			}
		}
	})
}
