package templates

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/slipway-k8s/slipway/config"
)

var errNoObject = errors.New("it is not a Kubernetes object, with apiVersion, kind and metadata.name")

// Parse reads a manifest with kubectl's own reader: YAML or JSON, in UTF-8 or UTF-16. A List gives its items.
func Parse(manifest []byte) ([]Object, error) {
	text, _, err := transform.String(unicode.BOMOverride(unicode.UTF8.NewDecoder()), string(manifest))
	if err != nil {
		return nil, fmt.Errorf("the text cannot be decoded: %w\nsave the file as UTF-8", err)
	}
	var objects []Object
	read := resource.NewLocalBuilder().Unstructured().Stream(strings.NewReader(withPlainSeparators(text)),
		"the manifest").Flatten().Do()
	err = read.Visit(func(info *resource.Info, err error) error {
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
		return nil, fmt.Errorf("object %d: %w", len(objects)+1, explain(err, text))
	}
	return objects, nil
}

// withPlainSeparators rewrites the document ends that YAML allows and kubectl's reader does not recognize. That reader
// would drop the objects after them.
func withPlainSeparators(text string) string {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	return regexp.MustCompile(`(?m)^\.\.\.([ \t].*)?$`).ReplaceAllString(text, "---$1")
}

// explain names the likely cause of a syntax error, and replaces an error that quotes its whole object, which may be a
// Secret.
func explain(err error, text string) error {
	if strings.Contains(err.Error(), "unable to decode") {
		return errNoObject
	}
	if slip, found := config.FindEditorSlip(text, 1); found && !errors.Is(err, errNoObject) {
		return fmt.Errorf("%w\nsee line %d of the manifest: %s", err, slip.Line, slip.Message)
	}
	return err
}

func objectOf(decoded runtime.Object) (Object, error) {
	object, ok := decoded.(*unstructured.Unstructured)
	if !ok || object.GetAPIVersion() == "" || object.GetName() == "" {
		return Object{}, errNoObject
	}
	// `kubectl get -o yaml` adds fields that the API server had set. Another server would refuse it.
	serverFields := []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"}
	for _, field := range serverFields {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	unstructured.RemoveNestedField(object.Object, "status")
	encoded, err := json.Marshal(object.Object)
	return Object{Ref{object.GetAPIVersion(), object.GetKind(), object.GetNamespace(), object.GetName()}, encoded}, err
}
