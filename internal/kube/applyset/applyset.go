// Package applyset tells, with no request, that a server-side apply would change nothing. It reads the fields that the
// API server has recorded as a manager's own. Whoever else changes such a field takes it out of that record.
package applyset

import (
	"encoding/base64"
	"maps"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"
)

// An object is a JSON object of any kind, or a level of FieldsV1.
type object = map[string]any

// Unchanged is true if a manager has applied just the wanted fields, and if those have the wanted values.
// If it is false, only a dry run can tell.
func Unchanged(manager string, wanted, live *unstructured.Unstructured) bool {
	owned := ownedFields(manager, wanted.GetAPIVersion(), live)
	if owned == nil {
		return false
	}
	written, stored := withoutName(wanted.Object), withStringData(live)
	if matches(owned, written, written, stored) {
		return true
	}
	canonical := asStored(wanted)
	return canonical != nil && matches(owned, written, canonical, stored)
}

func ownedFields(manager, apiVersion string, live *unstructured.Unstructured) object {
	metadata, _ := live.Object["metadata"].(object)
	entries, _ := metadata["managedFields"].([]any)
	for _, item := range entries {
		entry, _ := item.(object)
		isOurs := entry["manager"] == manager && entry["operation"] == "Apply" && entry["subresource"] == nil
		if isOurs && entry["apiVersion"] == apiVersion {
			fields, _ := entry["fieldsV1"].(object)
			return fields
		}
	}
	return nil
}

// withoutName leaves out the fields that identify an object, which no manager owns.
func withoutName(whole object) object {
	whole = maps.Clone(whole)
	metadata, _ := whole["metadata"].(object)
	metadata = maps.Clone(metadata)
	delete(metadata, "name")
	delete(metadata, "namespace")
	delete(whole, "apiVersion")
	delete(whole, "kind")
	whole["metadata"] = metadata
	return whole
}

// withStringData gives a Secret the field that can only be written.
func withStringData(live *unstructured.Unstructured) object {
	if live.GetAPIVersion() != "v1" || live.GetKind() != "Secret" {
		return live.Object
	}
	secret, texts := maps.Clone(live.Object), object{}
	data, _ := secret["data"].(object)
	for key, value := range data {
		encoded, _ := value.(string)
		if text, err := base64.StdEncoding.DecodeString(encoded); err == nil {
			texts[key] = string(text)
		}
	}
	secret["stringData"] = texts
	return secret
}

// asStored spells a built-in object as the server does: 0.5 CPUs as 500m, and most empty values not at all.
// It is nil for any other object.
func asStored(wanted *unstructured.Unstructured) object {
	typed, err := scheme.Scheme.New(wanted.GroupVersionKind())
	converter := runtime.DefaultUnstructuredConverter
	if err != nil || converter.FromUnstructuredWithValidation(wanted.Object, typed, true) != nil {
		return nil
	}
	canonical, err := converter.ToUnstructured(typed)
	if err != nil {
		return nil
	}
	return canonical
}

// matches compares one value. The manifest's own form, written, says which fields it sets; wanted has their values.
func matches(owned object, written, wanted, live any) bool {
	if len(owned) == 0 {
		return reflect.DeepEqual(wanted, live)
	}
	switch written := written.(type) {
	case object:
		wantedFields, _ := wanted.(object)
		liveFields, _ := live.(object)
		return fieldsMatch(owned, written, wantedFields, liveFields)
	case []any:
		wantedItems, _ := wanted.([]any)
		liveItems, _ := live.([]any)
		return itemsMatch(owned, written, wantedItems, liveItems)
	}
	return false
}

func fieldsMatch(owned, written, wanted, live object) bool {
	if len(written) != count(owned) {
		return false
	}
	for name := range written {
		below, isOwned := owned["f:"+name].(object)
		if !isOwned || !matches(below, written[name], withDefaults(name, wanted[name]), live[name]) {
			return false
		}
	}
	return true
}

// withDefaults adds the one default that is common in a value which is owned only as a whole.
func withDefaults(field string, value any) any {
	reference, isObject := value.(object)
	if field != "fieldRef" || !isObject {
		return value
	}
	filled := object{"apiVersion": "v1"}
	maps.Copy(filled, reference)
	return filled
}

// itemsMatch wants the manager's own items in the wanted order. Other managers' items may lie between them.
func itemsMatch(owned object, written, wanted, live []any) bool {
	if len(written) != count(owned) || len(wanted) != len(written) {
		return false
	}
	next := 0
	for _, item := range live {
		below, isOwned := ownedItem(owned, item)
		if !isOwned {
			continue
		}
		if next == len(written) || !matches(below, written[next], wanted[next], item) {
			return false
		}
		next++
	}
	return next == len(written)
}

// ownedItem finds an item of a list, which is recorded by its key fields ("k:") or by its value ("v:").
func ownedItem(owned object, item any) (below object, found bool) {
	for element, fields := range owned {
		kind, text, _ := strings.Cut(element, ":")
		var key any
		if json.Unmarshal([]byte(text), &key) != nil {
			continue
		}
		if kind == "k" && hasKey(item, key) || kind == "v" && reflect.DeepEqual(item, key) {
			below, found = fields.(object)
			return below, found
		}
	}
	return nil, false
}

func hasKey(item, key any) bool {
	fields, _ := item.(object)
	keyFields, _ := key.(object)
	for name, value := range keyFields {
		if !reflect.DeepEqual(fields[name], value) {
			return false
		}
	}
	return true
}

// count leaves out ".", which stands for the value itself.
func count(owned object) int {
	if _, hasSelf := owned["."]; hasSelf {
		return len(owned) - 1
	}
	return len(owned)
}
