package templates

import (
	"cmp"
	"encoding/json"
	"path"
	"slices"
	"strings"
)

// A Ref names a Kubernetes object.
type Ref struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
}

func (r Ref) String() string { return r.Kind + " " + strings.TrimPrefix(r.Namespace+"/"+r.Name, "/") }

// Group is the object's API group.
func (r Ref) Group() string { return strings.TrimSuffix(path.Dir(r.APIVersion), ".") }

// Key is equal for two ways to write one object.
func (r Ref) Key() string {
	return path.Join(r.Group(), r.Kind, cmp.Or(r.Namespace, "default"), r.Name)
}

// IsEdgePolicy is true of the DaemonSet that enforces NetworkPolicy on the edge nodes.
func (r Ref) IsEdgePolicy() bool {
	return r.Kind == "DaemonSet" && r.Namespace == Namespace && r.Name == EdgePolicyDaemonSet
}

// HoldsData is true of an object whose deletion deletes what is in it.
func (r Ref) HoldsData() bool {
	kinds := []string{"CustomResourceDefinition", "Namespace", "PersistentVolume", "PersistentVolumeClaim"}
	return slices.Contains(kinds, r.Kind)
}

// An Object is one Kubernetes object.
type Object struct {
	Ref
	JSON []byte
}

// A podHolder is a pod, or an object that has a pod template.
type podHolder struct {
	Spec struct {
		Containers, InitContainers []struct{ Image string }
		Template, JobTemplate      *podHolder
	}
}

// Images lists the images of the pods that an object creates.
func (o Object) Images() []string {
	var images []string
	holder := &podHolder{}
	_ = json.Unmarshal(o.JSON, holder) // an object of another shape has none
	for ; holder != nil; holder = cmp.Or(holder.Spec.Template, holder.Spec.JobTemplate) {
		for _, c := range slices.Concat(holder.Spec.InitContainers, holder.Spec.Containers) {
			if c.Image != "" {
				images = append(images, c.Image)
			}
		}
	}
	return images
}
