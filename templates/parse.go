package templates

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/resource"
)

var errNoObject = errors.New("it is not a Kubernetes object, with apiVersion, kind and metadata.name")

// Parse reads a manifest with kubectl's own reader: YAML or JSON, in UTF-8 or UTF-16. A List gives its items.
func Parse(manifest []byte) ([]Object, error) {
	text := transform.NewReader(bytes.NewReader(manifest), unicode.BOMOverride(unicode.UTF8.NewDecoder()))
	var objects []Object
	read := resource.NewLocalBuilder().Unstructured().Stream(text, "the manifest").Flatten().Do()
	err := read.Visit(func(info *resource.Info, err error) error {
		if err != nil {
			return err
		}
		object, err := objectOf(info.Object)
		if err == nil {
			objects = append(objects, object)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("object %d: %w", len(objects)+1, withoutContent(err))
	}
	return objects, nil
}

// withoutContent replaces an error that quotes its whole object, which may be a Secret.
func withoutContent(err error) error {
	if strings.Contains(err.Error(), "unable to decode") {
		return errNoObject
	}
	return err
}

func objectOf(decoded runtime.Object) (Object, error) {
	object, ok := decoded.(*unstructured.Unstructured)
	if !ok || object.GetAPIVersion() == "" || object.GetName() == "" {
		return Object{}, errNoObject
	}
	// `kubectl get -o yaml` adds what the server of that day had recorded. Another server would refuse it.
	for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	unstructured.RemoveNestedField(object.Object, "status")
	encoded, err := json.Marshal(object.Object)
	return Object{Ref{object.GetAPIVersion(), object.GetKind(), object.GetNamespace(), object.GetName()}, encoded}, err
}
