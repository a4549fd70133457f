package templates

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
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

// HoldsData is true of an object whose deletion deletes what is in it.
func (r Ref) HoldsData() bool {
	return slices.Contains([]string{"CustomResourceDefinition", "Namespace", "PersistentVolume", "PersistentVolumeClaim"}, r.Kind)
}

// An Object is one Kubernetes object.
type Object struct {
	Ref
	JSON []byte
}

// Parse reads a manifest in YAML or JSON, as it is. A List gives its items.
func Parse(manifest []byte) ([]Object, error) {
	var objects []Object
	reader := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(manifest)))
	for n := 1; ; n++ {
		document, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return objects, nil
		} else if err == nil {
			document, err = yaml.YAMLToJSON(document)
		}
		if err == nil {
			objects, err = appendObject(objects, document)
		}
		if err != nil {
			return nil, fmt.Errorf("document %d: %w", n, err)
		}
	}
}

func appendObject(objects []Object, encoded []byte) ([]Object, error) {
	var head struct {
		APIVersion, Kind string
		Metadata         struct{ Namespace, Name string }
		Items            []json.RawMessage
	}
	err := json.Unmarshal(encoded, &head)
	switch {
	case string(encoded) == "null":
		return objects, nil
	case err == nil && strings.HasSuffix(head.Kind, "List") && head.Metadata.Name == "":
		for _, item := range head.Items {
			if objects, err = appendObject(objects, item); err != nil {
				break
			}
		}
		return objects, err
	case err != nil || head.APIVersion == "" || head.Kind == "" || head.Metadata.Name == "":
		return nil, errors.New("it is not a Kubernetes object, with apiVersion, kind and metadata.name")
	}
	return append(objects, Object{Ref{head.APIVersion, head.Kind, head.Metadata.Namespace, head.Metadata.Name}, encoded}), nil
}

// A podHolder is a pod, or whatever has the template of one.
type podHolder struct {
	Spec struct {
		Containers, InitContainers []struct{ Image string }
		Template, JobTemplate      *podHolder
	}
}

// Images lists those of the pods that an object makes.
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
