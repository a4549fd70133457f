package config

import (
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"
)

// keysOf returns the fields of a struct that are keys of the file.
func keysOf(t reflect.Type) []reflect.StructField {
	return slices.DeleteFunc(reflect.VisibleFields(t), func(f reflect.StructField) bool { return keyOf(f) == "" })
}

func keyOf(f reflect.StructField) string { return f.Tag.Get("json") }

func isObject(t reflect.Type) bool {
	return t == reflect.TypeFor[Object]() || t == reflect.TypeFor[SecretObject]()
}

func resolve(n *yaml.Node) *yaml.Node {
	for n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	return n
}

// isEmpty is true of null, "", {} and [], which all mean that a key is unset.
func isEmpty(n *yaml.Node) bool {
	n = resolve(n)
	if n.Kind == yaml.ScalarNode {
		return n.Value == "" || n.ShortTag() == "!!null"
	}
	return len(n.Content) == 0
}

// decode stores a node in v. It continues after a mistake, so that all are reported together.
func (r *report) decode(n *yaml.Node, v reflect.Value, path string) {
	n = resolve(n)
	switch {
	case isEmpty(n):
		// If a key is repeated, the last value wins, but blocks are merged.
		if kind := v.Kind(); kind != reflect.Struct && kind != reflect.Map {
			v.SetZero()
		}
	case n.Kind == yaml.ScalarNode && strings.Contains(n.Value, hidden):
		r.errorf(path, "this secret was left out when the file was fetched: put the real value back")
		r.unreadable[path] = true
		if v.Kind() == reflect.String {
			v.SetString(n.Value)
		}
	case isObject(v.Type()), v.Type() == reflect.TypeFor[StaticPod]() && n.Kind == yaml.MappingNode:
		if r.expect(n, yaml.MappingNode, path, "keys with values") {
			v.SetString(string(r.appendJSON(nil, n, path)))
		}
	case v.Type() == reflect.TypeFor[Secret]() && isPlaceholder(n.Value):
		r.errorf(path, "%s is a placeholder that was not replaced: %s", n.Value, placeholderFix(path))
		v.SetString(n.Value)
	case v.Kind() == reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		r.decode(n, v.Elem(), path)
	case v.Kind() == reflect.Struct:
		r.decodeStruct(n, v, path)
	case v.Kind() == reflect.Map:
		r.decodeMap(n, v, path)
	case v.Kind() == reflect.Slice:
		if r.expect(n, yaml.SequenceNode, path, "a list, such as [a, b]") {
			v.Set(reflect.MakeSlice(v.Type(), len(n.Content), len(n.Content)))
			for i, element := range n.Content {
				r.lines[item(path, i)] = element.Line
				r.decode(element, v.Index(i), item(path, i))
			}
		}
	case r.expect(n, yaml.ScalarNode, path, "a single value"):
		r.decodeScalar(n.Value, v, path)
		if (v.CanInt() || v.CanFloat()) && v.IsZero() {
			r.zeros = append(r.zeros, writtenZero{path, v})
		}
	}
}

func (r *report) expect(n *yaml.Node, kind yaml.Kind, path, wanted string) bool {
	if n.Kind != kind {
		found := map[yaml.Kind]string{
			yaml.ScalarNode: "a single value", yaml.SequenceNode: "a list", yaml.MappingNode: "keys with values",
		}[n.Kind]
		r.errorf(path, "found %s, but this key takes %s", found, wanted)
		r.unreadable[path] = true
	}
	return n.Kind == kind
}

func (r *report) decodeStruct(n *yaml.Node, v reflect.Value, path string) {
	if !r.expect(n, yaml.MappingNode, path, "keys with values") {
		return
	}
	fields := keysOf(v.Type())
	for _, e := range r.entries(n, path) {
		r.lines[child(path, e.key)] = e.line
		if i := slices.IndexFunc(fields, func(f reflect.StructField) bool { return keyOf(f) == e.key }); i >= 0 {
			r.decode(e.value, v.FieldByIndex(fields[i].Index), child(path, e.key))
		} else {
			r.reportUnsupported(e, path)
		}
	}
}

func (r *report) decodeMap(n *yaml.Node, v reflect.Value, path string) {
	if !r.expect(n, yaml.MappingNode, path, "keys with values, such as {name: value}") {
		return
	}
	if v.IsNil() {
		v.Set(reflect.MakeMap(v.Type()))
	}
	for _, e := range r.entries(n, path) {
		if r.deletions[e.value] {
			continue
		}
		r.lines[child(path, e.key)] = e.line
		value := reflect.New(v.Type().Elem()).Elem()
		r.decode(e.value, value, child(path, e.key))
		v.SetMapIndex(reflect.ValueOf(e.key), value)
	}
}

// decodeScalar keeps a string as it was typed, so that 1.30 is not read as 1.3.
func (r *report) decodeScalar(text string, v reflect.Value, path string) {
	switch v.Kind() {
	case reflect.Bool:
		value, ok := parseBool(text)
		if !ok {
			r.errorf(path, "%q is not true or false", text)
		}
		v.SetBool(value)
	case reflect.Int:
		value, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			r.errorf(path, "%q is not a whole number", text)
		}
		v.SetInt(value)
	case reflect.Float64:
		value, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
			r.errorf(path, "%q is not a number", text)
			value = 0
		}
		v.SetFloat(value)
	default:
		v.SetString(text)
	}
}

// parseBool reads YAML 1.1's booleans, as RKE did.
func parseBool(text string) (value, ok bool) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "y":
		return true, true
	case "false", "no", "off", "n":
		return false, true
	}
	return false, false
}

type entry struct {
	key   string
	line  int
	value *yaml.Node
}

// entries returns a mapping's keys with merges (<<) applied. A repeated key appears once for each repetition.
func (r *report) entries(n *yaml.Node, path string) []entry {
	var own, merged []entry
	for pair := range slices.Chunk(n.Content, 2) {
		key, value := resolve(pair[0]), resolve(pair[1])
		if key.ShortTag() != "!!merge" {
			own = append(own, entry{key.Value, pair[0].Line, value})
			continue
		}
		sources := []*yaml.Node{value}
		if value.Kind == yaml.SequenceNode {
			sources = value.Content
		}
		r.lines[child(path, "<<")] = key.Line
		for _, source := range sources {
			if r.expect(resolve(source), yaml.MappingNode, child(path, "<<"), "an alias of keys with values") {
				merged = append(merged, r.entries(resolve(source), path)...)
			}
		}
	}
	seen := map[string]int{}
	for _, e := range own {
		if first, repeated := seen[e.key]; repeated {
			r.lines[child(path, e.key)] = e.line
			r.warnf(child(path, e.key),
				"repeats the key of %s, and overrides it where they differ: keep only one of them", r.lineName(first))
		}
		seen[e.key] = e.line
	}
	for _, e := range merged {
		if _, overridden := seen[e.key]; !overridden {
			seen[e.key], own = e.line, append(own, e)
		}
	}
	return own
}
