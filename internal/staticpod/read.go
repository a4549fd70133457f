package staticpod

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	strict "sigs.k8s.io/json"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/templates"
)

// A name identifies an object of a known kind.
type name struct{ namespace, name string }

func (n name) String() string { return n.namespace + "/" + n.name }

// An entry is an object, with the key of the entry of static_pods that has it.
type entry[T any] struct {
	value *T
	key   string
}

// objects are those of one entry of static_pods, or of one node.
type objects struct {
	pods       map[name]entry[corev1.Pod]
	services   map[name]entry[corev1.Service]
	configMaps map[name]entry[corev1.ConfigMap]
	secrets    map[name]entry[corev1.Secret]
}

func noObjects() objects {
	return objects{
		map[name]entry[corev1.Pod]{}, map[name]entry[corev1.Service]{},
		map[name]entry[corev1.ConfigMap]{}, map[name]entry[corev1.Secret]{},
	}
}

// A reader parses each entry once, though every node of a pool has it.
type reader struct {
	parsed   map[string]objects
	mistakes map[string]error
}

// merge lets a node's object replace the pool's object of the same name.
func (r reader) merge(sources []config.StaticPodSource) objects {
	all := noObjects()
	for _, source := range sources {
		own, known := r.parsed[source.Key]
		if !known {
			own = noObjects()
			if err := own.read(source); err != nil {
				r.mistakes[source.Key] = err
			}
			r.parsed[source.Key] = own
		}
		err := cmp.Or(overlay(all.pods, own.pods), overlay(all.services, own.services),
			overlay(all.configMaps, own.configMaps), overlay(all.secrets, own.secrets))
		if err != nil {
			r.mistakes[source.Key] = err
		}
	}
	return all
}

// overlay refuses a name that two entries of one list have.
func overlay[T any](lower, upper map[name]entry[T]) error {
	listOf := func(key string) string { return strings.TrimRight(key, "[]0123456789") }
	for _, id := range sortedNames(upper) {
		if first, taken := lower[id]; taken && listOf(first.key) == listOf(upper[id].key) {
			return fmt.Errorf("%s is in %s too: keep one, or rename one", id, first.key)
		}
	}
	maps.Copy(lower, upper)
	return nil
}

func (all objects) read(source config.StaticPodSource) error {
	parsed, err := templates.Parse([]byte(source.Text))
	if err == nil && len(parsed) == 0 {
		return errors.New("the manifest has no object: put a Pod there, or remove the entry")
	}
	for _, o := range parsed {
		if err := all.add(o, source.Key); err != nil {
			return fmt.Errorf("the %s: %w", o, err)
		}
	}
	return err
}

func (all objects) add(o templates.Object, key string) error {
	switch o.APIVersion + " " + o.Kind {
	case "v1 Pod":
		return decode(all.pods, o, key)
	case "v1 Service":
		return decode(all.services, o, key)
	case "v1 ConfigMap":
		return decode(all.configMaps, o, key)
	case "v1 Secret":
		return decode(all.secrets, o, key)
	}
	return errors.New("only a Pod, a Service, a ConfigMap or a Secret of apiVersion v1 works with no API server: " +
		"write a workload's template as a Pod, and move other objects to addons")
}

// An object is a pointer to one of the kinds.
type object[T any] interface {
	*T
	metav1.Object
}

// decode refuses unknown fields, which the kubelet would ignore.
func decode[T any, P object[T]](into map[name]entry[T], o templates.Object, key string) error {
	id, value := name{cmp.Or(o.Namespace, metav1.NamespaceDefault), o.Name}, new(T)
	unknown, err := strict.UnmarshalStrict(o.JSON, value)
	switch _, repeated := into[id]; {
	case err != nil:
		return err
	case len(unknown) > 0:
		return fmt.Errorf("%w: correct its spelling or its indentation", unknown[0])
	case repeated:
		return errors.New("it is there twice: keep one")
	case len(validation.IsDNS1123Label(id.namespace))+len(validation.IsDNS1123Subdomain(id.name)) > 0:
		return errors.New("the name or the namespace is not valid: use lower-case letters, digits and dashes")
	}
	P(value).SetNamespace(id.namespace)
	into[id] = entry[T]{value, key}
	return nil
}
