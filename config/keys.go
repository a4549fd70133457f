package config

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
)

// A Key describes one key of the file.
type Key struct {
	Name string
	// Type is string, boolean, integer, number, list, map, object (Kubernetes' own format) or block (which has Keys).
	// It is empty for a key that Slipway knows from RKE and does not support.
	Type string
	// Of is the type of a list's or a map's values.
	Of      string
	Default string
	Doc     string
	Keys    []Key // of a block, or of each block in a list or a map
}

// Keys returns the whole tree of keys.
func Keys() []Key { return keysUnder(reflect.TypeFor[Config](), "") }

func keysUnder(t reflect.Type, path string) []Key {
	var keys []Key
	for _, f := range keysOf(t) {
		key := Key{Name: keyOf(f), Type: typeName(f.Type), Default: f.Tag.Get("default"), Doc: f.Tag.Get("doc")}
		key.Doc = cmp.Or(key.Doc, referenceDoc(key.Name))
		inner := f.Type
		if key.Type == "list" || key.Type == "map" {
			key.Of = typeName(inner.Elem())
		}
		for slices.Contains([]reflect.Kind{reflect.Slice, reflect.Map, reflect.Pointer}, inner.Kind()) {
			inner = inner.Elem()
		}
		// A bastion may have a bastion, without end; only the top-level bastion's keys are listed.
		if inner.Kind() == reflect.Struct && (key.Name != "bastion_host" || path == "") {
			key.Keys = keysUnder(inner, child(path, key.Name))
		}
		keys = append(keys, key)
	}
	for _, unsupported := range unsupportedKeys() {
		for _, name := range unsupported.namesUnder(path) {
			keys = append(keys, Key{Name: name, Doc: unsupported.message})
		}
	}
	return keys
}

// referenceDoc describes the forms KEY_env and KEY_file of a secret.
func referenceDoc(name string) string {
	if secret, found := strings.CutSuffix(name, "_env"); found {
		return "The workstation's environment variable that holds " + secret + "."
	}
	if secret, found := strings.CutSuffix(name, "_file"); found {
		return "The file on the workstation that holds " + secret + "."
	}
	return ""
}

func typeName(t reflect.Type) string {
	if isObject(t) {
		return "object"
	}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return map[reflect.Kind]string{
		reflect.String: "string", reflect.Bool: "boolean", reflect.Int: "integer", reflect.Float64: "number",
		reflect.Slice: "list", reflect.Map: "map", reflect.Struct: "block",
	}[t.Kind()]
}

// generic turns a path in a file, such as nodes[0].user, into a path in the tree of keys, such as nodes.user.
func generic(path string) string {
	for {
		before, rest, found := strings.Cut(path, "[")
		if !found {
			break
		}
		_, after, _ := strings.Cut(rest, "]")
		path = before + after
	}
	if i := strings.LastIndex(path, "bastion_host"); i >= 0 {
		return path[i:]
	}
	if parts := strings.Split(path, "."); parts[0] == "pools" && len(parts) > 1 {
		return strings.Join(slices.Delete(parts, 1, 2), ".")
	}
	return path
}
