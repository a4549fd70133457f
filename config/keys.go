package config

import (
	"reflect"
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
	Keys    []Key // of a block, or of each block in a list
}

// Keys returns the whole tree of keys.
func Keys() []Key { return keysUnder(reflect.TypeFor[Config](), "") }

func keysUnder(t reflect.Type, path string) []Key {
	var keys []Key
	for _, f := range keysOf(t) {
		key := Key{Name: keyOf(f), Type: typeName(f.Type), Default: f.Tag.Get("default"), Doc: f.Tag.Get("doc")}
		inner := f.Type
		if key.Type == "list" || key.Type == "map" {
			key.Of = typeName(inner.Elem())
		}
		if inner.Kind() == reflect.Slice || inner.Kind() == reflect.Pointer {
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
	return path
}
