package plan

import (
	"errors"
	"maps"
	"slices"

	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/services"
)

// Remove plans taking the cluster off the hosts that were observed. It refuses if they are not all of one cluster.
func Remove(w World) (Plan, error) {
	cluster := w.Hosted.ClusterID
	if w.State != nil {
		cluster = w.State.ClusterID
	}
	var errs []error
	if theirs := w.Hosted.ClusterID; theirs != "" && theirs != cluster {
		errs = append(errs, otherCluster("the namespace", theirs, cluster))
	}
	var drops, cleans, helpers []step.Step
	for _, name := range slices.Sorted(maps.Keys(w.Hosts)) {
		h := w.Hosts[name]
		if id := h.ClusterID(); cluster == "" {
			cluster = id
		} else if id != "" && id != cluster {
			errs = append(errs, otherCluster(name, id, cluster))
		}
		if m := h.Marker(); m != nil && h.HasRKE() {
			drops = append(drops, step.DropRKE{Host: name, Folders: m.Folders, Unconverted: !h.has(services.Kubelet)})
		}
		cleans, helpers = append(cleans, cleanOf(name, h)), append(helpers, step.RemoveHelper{Host: name})
	}
	var p Plan
	p.add("Remove RKE", 0, drops...)
	p.add("Clean the hosts", 0, cleans...)
	p.add("Remove the helpers", 0, helpers...)
	return p, errors.Join(errs...)
}

func cleanOf(name string, h *Host) step.Clean {
	clean := step.Clean{Host: name, Marker: h.Marker(), Unread: h.Facts == nil && h.ClusterID() != ""}
	for _, container := range slices.Sorted(maps.Keys(h.Containers)) {
		if h.Containers[container].Ours() {
			clean.Containers = append(clean.Containers, container)
		}
	}
	return clean
}
