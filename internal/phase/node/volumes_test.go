package node

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

func TestRemovingANodeNamesOnlyTheVolumesOnItsOwnDisks(t *testing.T) {
	on := func(node, claim string, source corev1.PersistentVolumeSource) corev1.PersistentVolume {
		only := corev1.NodeSelectorRequirement{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{node}}
		terms := []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{only}}}
		return corev1.PersistentVolume{Spec: corev1.PersistentVolumeSpec{
			PersistentVolumeSource: source, ClaimRef: &corev1.ObjectReference{Namespace: "shop", Name: claim},
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: terms}},
		}}
	}
	local := corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: "/a"}}
	in := phasetest.NewCluster(t, "ecw", "")
	in.Actual.API = new(actual.API)
	in.Actual.API.Workloads.Volumes = []corev1.PersistentVolume{
		on("h2", "db", local), on("h1", "other", local),
		on("h2", "disk", corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{}}),
	}
	if got := localVolumes(in, "h2"); len(got) != 1 || got[0] != "shop/db in /a" {
		t.Errorf("got %q", got)
	}
}
