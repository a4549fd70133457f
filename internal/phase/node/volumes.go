package node

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/volume"

	"github.com/slipway-k8s/slipway/internal/phase"
)

// localVolumes names the volumes that are on a departing node's own disks, each with its claim and its folder.
func localVolumes(in phase.Input, name string) []string {
	api := in.Actual.API
	if api == nil {
		return nil
	}
	live := api.Node(name)
	if live == nil {
		live = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{corev1.LabelHostname: name}}}
	}
	var found []string
	for _, v := range api.Workloads.Volumes {
		var folder string
		switch source := v.Spec.PersistentVolumeSource; {
		case source.Local != nil:
			folder = source.Local.Path
		case source.HostPath != nil:
			folder = source.HostPath.Path
		}
		claim := v.Spec.ClaimRef
		if folder == "" || claim == nil || v.Spec.NodeAffinity == nil {
			continue
		}
		if volume.CheckNodeAffinity(&v, live.Labels) == nil {
			found = append(found, claim.Namespace+"/"+claim.Name+" in "+folder)
		}
	}
	return found
}

// whyDeleted is the reason of the step that deletes a departing node. It is what the user says yes to.
func whyDeleted(in phase.Input, name string) string {
	const reason = "it is not in cluster.yml"
	if in.APIUnseen() {
		return reason + "; its local volumes are not known, since the API does not answer"
	}
	volumes := localVolumes(in, name)
	if volumes == nil {
		return reason
	}
	return reason + "; the cluster loses the local volumes of these claims, whose data stays on the host: " +
		strings.Join(volumes, ", ")
}
