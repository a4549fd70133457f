package applyset

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func parse(text string) *unstructured.Unstructured {
	var object unstructured.Unstructured
	must(0, object.UnmarshalJSON(must(yaml.YAMLToJSON([]byte(text)))))
	return &object
}

// A server has one Deployment, and the API server's own field manager.
type server struct {
	fields *managedfields.FieldManager
	stored runtime.Object
}

type defaults struct{}

func (defaults) Default(object runtime.Object) {
	for _, c := range object.(*appsv1.Deployment).Spec.Template.Spec.Containers {
		for i := range c.Ports {
			if c.Ports[i].Protocol == "" {
				c.Ports[i].Protocol = "TCP"
			}
		}
		for _, variable := range c.Env {
			if variable.ValueFrom != nil && variable.ValueFrom.FieldRef.APIVersion == "" {
				variable.ValueFrom.FieldRef.APIVersion = "v1"
			}
		}
	}
}

func newServer() server {
	kind := appsv1.SchemeGroupVersion.WithKind("Deployment")
	types := applyconfigurations.NewTypeConverter(scheme.Scheme)
	fields := must(managedfields.NewDefaultFieldManager(types, scheme.Scheme, defaults{}, scheme.Scheme, kind, kind.GroupVersion(), "", nil))
	empty := &appsv1.Deployment{}
	empty.SetGroupVersionKind(kind)
	return server{fields, empty}
}

func (s server) apply(manager string, wanted *unstructured.Unstructured) server {
	s.stored = must(s.fields.Apply(s.stored.DeepCopyObject(), wanted.DeepCopy(), manager, true))
	return s
}

func (s server) live() *unstructured.Unstructured {
	live := &unstructured.Unstructured{Object: must(runtime.DefaultUnstructuredConverter.ToUnstructured(s.stored))}
	live.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind("Deployment"))
	return live
}

func (s server) content() any {
	live := s.live()
	live.SetManagedFields(nil)
	return live.Object
}

// deployment takes one alternative from each row.
func deployment(choices []int) *unstructured.Unstructured {
	var parts []any
	for i, row := range alternatives() {
		parts = append(parts, row[choices[i]%len(row)])
	}
	return parse(fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: a, annotations: {mark: a}, %s %s},
		spec: {%s template: {spec: {%s %s containers: [{name: main, %s %s %s %s image: a}]}}}}`, parts...))
}

func alternatives() [][]string {
	return [][]string{
		{"", "labels: {a: b},", "labels: {a: c},", "labels: {a: b, c: d},"},
		{"", "finalizers: [a]", "finalizers: [a, b]", "finalizers: [b, a]"},
		{"", "replicas: 0,", "replicas: 1,"},
		{"", "hostUsers: null,", "hostUsers: false,", "hostNetwork: false,", "hostNetwork: true,"},
		{"", "tolerations: [],", "tolerations: [{key: a}],", "tolerations: [{key: a, value: b}],", "nodeSelector: {a: b},"},
		{"", "args: [a],", "args: [a, b],"},
		{"", "ports: [{containerPort: 1}],", "ports: [{containerPort: 1, protocol: UDP}],", "ports: [{containerPort: 2}, {containerPort: 1}],"},
		{
			"", "env: [{name: a, value: ''}],", "env: [{name: a, value: b}, {name: c}],", "env: [{name: c}, {name: a, value: b}],",
			"env: [{name: d, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}],",
		},
		{"", "resources: {requests: {cpu: '0.5'}},", "resources: {requests: {cpu: 500m}},", "resources: {requests: {cpu: 1}},"},
	}
}

func TestUnchangedAgreesWithTheServersFieldManager(t *testing.T) {
	random, empty := rand.New(rand.NewPCG(1, 2)), newServer()
	vary := func(from []int, rows int) []int {
		choices := append([]int{}, from...)
		for range rows {
			choices[random.IntN(len(choices))] = random.IntN(60)
		}
		return choices
	}
	var spared int
	for range 400 {
		first := vary(make([]int, len(alternatives())), 12)
		s := empty.apply("slipway", deployment(first))
		if !Unchanged("slipway", deployment(first), s.live()) {
			t.Fatalf("a dry run is needed right after the apply of %v", deployment(first).Object)
		}
		if random.IntN(2) == 0 {
			s = s.apply("other", deployment(vary(first, 1)))
		}
		next := deployment(vary(first, random.IntN(2)))
		if !Unchanged("slipway", next, s.live()) {
			continue
		}
		spared++
		if after := s.apply("slipway", next); !reflect.DeepEqual(after.content(), s.content()) {
			t.Fatalf("the apply changes\n%v\nto\n%v", s.content(), after.content())
		}
	}
	if spared < 100 || spared > 350 {
		t.Errorf("%d of 400 cases are unchanged, so one of the two answers is hardly tested", spared)
	}
}

func TestOnlyTheManagersOwnApplyCounts(t *testing.T) {
	const live = `{apiVersion: v1, kind: Secret, data: {a: Yg==}, metadata: {name: a, labels: {a: b}, managedFields: [
		{manager: slipway, operation: Apply, apiVersion: v1, fieldsV1: {"f:metadata": {"f:labels": {"f:a": {}}}, "f:stringData": {"f:a": {}}}}]}}`
	wanted := parse("{apiVersion: v1, kind: Secret, metadata: {name: a, labels: {a: b}}, stringData: {a: b}}")
	if !Unchanged("slipway", wanted, parse(live)) {
		t.Error("stringData needs a dry run")
	}
	for old, other := range map[string]string{
		"Yg==": "Yw==", "manager: slipway": "manager: helm", "Apply": "Update", "Apply,": "Apply, subresource: status,",
		"Apply, apiVersion: v1": "Apply, apiVersion: v2",
	} {
		if Unchanged("slipway", wanted, parse(strings.Replace(live, old, other, 1))) {
			t.Error("unchanged with", other)
		}
	}
}
