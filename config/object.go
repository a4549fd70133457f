package config

import (
	"encoding/json"
	"slices"
	"strconv"

	"gopkg.in/yaml.v3"
)

// appendJSON converts YAML the way Kubernetes' own tools do, where a bare yes is a boolean.
func (r *report) appendJSON(out []byte, n *yaml.Node, path string) []byte {
	n = resolve(n)
	switch n.Kind {
	case yaml.MappingNode:
		out = append(out, '{')
		entries, last := r.entries(n, path), map[string]entry{}
		for _, e := range entries {
			last[e.key] = e
		}
		for i, e := range slices.DeleteFunc(entries, func(e entry) bool { return e != last[e.key] }) {
			r.lines[child(path, e.key)] = e.line
			out = append(appendString(appendComma(out, i), e.key), ':')
			out = r.appendJSON(out, e.value, child(path, e.key))
		}
		return append(out, '}')
	case yaml.SequenceNode:
		out = append(out, '[')
		for i, element := range n.Content {
			r.lines[item(path, i)] = element.Line
			out = r.appendJSON(appendComma(out, i), element, item(path, i))
		}
		return append(out, ']')
	default:
		return appendScalar(out, n)
	}
}

func appendScalar(out []byte, n *yaml.Node) []byte {
	var whole int64
	var fraction float64
	switch value, isBool := parseBool(n.Value); {
	case n.ShortTag() == "!!null":
		return append(out, "null"...)
	case isBool && n.Style == 0:
		return strconv.AppendBool(out, value)
	case n.ShortTag() == "!!int" && n.Decode(&whole) == nil:
		return strconv.AppendInt(out, whole, 10)
	case n.ShortTag() == "!!float" && n.Decode(&fraction) == nil:
		if encoded, err := json.Marshal(fraction); err == nil {
			return append(out, encoded...)
		}
	}
	return appendString(out, n.Value)
}

func appendString(out []byte, text string) []byte {
	encoded, _ := json.Marshal(text) // a string always encodes
	return append(out, encoded...)
}

func appendComma(out []byte, i int) []byte {
	if i > 0 {
		return append(out, ',')
	}
	return out
}
