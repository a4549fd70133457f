package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// linesPerFile sets the files' lines apart: line 3 of the first overlay is counted as line linesPerFile+3.
// No file has so many lines.
const linesPerFile = 1 << 20

// applyOverlays merges each overlay over the root. It returns nil if an overlay cannot be read.
// The state is named after statePath, which is the last file that says which cluster this is.
func (r *report) applyOverlays(root *yaml.Node) (merged *yaml.Node, statePath string) {
	statePath = r.files[0]
	for i, path := range r.files[1:] {
		overlay := r.readOverlay(path, (i+1)*linesPerFile)
		if overlay == nil {
			return nil, ""
		}
		m := &merger{report: r}
		root = m.merge(root, overlay, "")
		if m.namesCluster {
			statePath = path
		}
	}
	if len(r.files) > 1 {
		root = r.inspect(root)
	}
	return root, statePath
}

func (r *report) readOverlay(path string, offset int) *yaml.Node {
	own := newReport(nil)
	own.aliased = r.aliased
	var root *yaml.Node
	if data, err := readAtMost(path, maxBytes+1); err != nil {
		own.errorAt(0, "%v: check --overlay", err)
	} else {
		root = own.readYAML(data)
	}
	if root != nil && (root.Kind != yaml.MappingNode || isEmpty(root)) {
		own.errorAt(0, "the overlay has no keys of cluster.yml: check --overlay")
		root = nil
	}
	r.errors = append(r.errors, own.errors.shifted(offset)...)
	r.warnings = append(r.warnings, own.warnings.shifted(offset)...)
	if root != nil {
		shiftLines(root, offset)
	}
	return root
}

func (ps Problems) shifted(offset int) Problems {
	for i := range ps {
		ps[i].Line += offset
	}
	return ps
}

func shiftLines(n *yaml.Node, offset int) {
	n.Line += offset
	for _, inner := range n.Content {
		shiftLines(inner, offset)
	}
}

// A merger merges one overlay. It changes no node of either file, since an alias may share that node.
type merger struct {
	*report
	// namesCluster is set if the overlay sets a key by which two clusters of one base file differ.
	namesCluster bool
}

func (m *merger) merge(base, over *yaml.Node, path string) *yaml.Node {
	base, over = resolve(base), resolve(over)
	switch path {
	case "cluster_name", "hosted.namespace", "hosted.kubeconfig", "hosted.context":
		m.namesCluster = true
	}
	switch list, isKeyed := keyedListAt(path); {
	case isKeyed && over.Kind == yaml.SequenceNode:
		return m.mergeItems(base, over, list)
	case over.Kind == yaml.MappingNode:
		return m.mergeKeys(base, over, path)
	}
	return over
}

// isNull is true of null and ~. It is false of a key with nothing after it.
func isNull(n *yaml.Node) bool { return n.ShortTag() == "!!null" && n.Value != "" }

func (m *merger) mergeKeys(base, over *yaml.Node, path string) *yaml.Node {
	var entries []entry
	line := over.Line
	if base.Kind == yaml.MappingNode {
		entries, line = m.entries(base, path), cmp.Or(base.Line, line)
	}
	last := map[string]int{}
	for i, e := range entries {
		last[e.key] = i
	}
	deleted := map[string]bool{}
	for _, e := range m.entries(over, path) {
		at := child(path, e.key)
		i, exists := last[e.key]
		switch {
		case !exists && e.value.ShortTag() == "!!null":
			// There is nothing to delete here, but the key may be misspelled, and in a chart's values null deletes
			// the chart's default. So the decoder decides.
			entries, m.deletions[e.value] = append(entries, e), isNull(e.value)
		case !exists:
			e.value, last[e.key] = m.merge(new(yaml.Node), e.value, at), len(entries)
			entries = append(entries, e)
		case isNull(e.value):
			deleted[e.key] = true
		case e.value.ShortTag() == "!!null":
			m.mistake(e.line, at, "has no value: write null to delete it, or remove the key to keep it")
		default:
			if e.value.Kind != yaml.MappingNode || entries[i].value.Kind != yaml.MappingNode {
				entries[i].line = e.line
			}
			entries[i].value = m.merge(entries[i].value, e.value, at)
		}
	}
	merged := &yaml.Node{Kind: yaml.MappingNode, Line: line}
	for _, e := range entries {
		if !deleted[e.key] {
			key := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: e.key, Line: e.line}
			merged.Content = append(merged.Content, key, e.value)
		}
	}
	return merged
}

func (m *merger) mistake(line int, path, format string, args ...any) {
	m.errors = append(m.errors, Problem{Line: line, Path: path, Message: fmt.Sprintf(format, args...)})
}

// A keyedList is a list whose items are merged by one of their keys.
type keyedList struct {
	path, key string
	// tieBreaker tells apart the items that have the same key.
	tieBreaker string
}

func keyedListAt(path string) (keyedList, bool) {
	switch path {
	case "nodes":
		return keyedList{path: path, key: "address"}, true
	case "helm_charts":
		return keyedList{path: path, key: "name", tieBreaker: "namespace"}, true
	}
	return keyedList{}, false
}

func (m *merger) mergeItems(base, over *yaml.Node, list keyedList) *yaml.Node {
	merged := &yaml.Node{Kind: yaml.SequenceNode, Line: over.Line}
	if base.Kind == yaml.SequenceNode {
		merged.Content = slices.Clone(base.Content)
	}
	if len(over.Content) == 0 && len(merged.Content) > 0 {
		m.mistake(over.Line, list.path, "an empty list changes nothing here: write null to delete every item")
	}
	// Only the base's items are listed. Validation finds a new item that the overlay has twice.
	places := map[string][]int{}
	for i, element := range merged.Content {
		name := itemName(valueOf(element, list.key))
		places[name] = append(places[name], i)
	}
	mentioned := map[int]bool{}
	for _, element := range over.Content {
		name, deletes := deletionIn(resolve(element))
		if !deletes {
			name = valueOf(element, list.key)
		}
		found := places[itemName(name)]
		if len(found) > 1 && list.tieBreaker != "" {
			found = slices.DeleteFunc(slices.Clone(found), func(i int) bool {
				return valueOf(base.Content[i], list.tieBreaker) != valueOf(element, list.tieBreaker)
			})
			if len(found) != 1 {
				m.mistake(element.Line, list.path, "several items are named %s: give the %s of one", name, list.tieBreaker)
				continue
			}
		}
		switch {
		case len(found) > 0 && mentioned[found[0]]:
			m.mistake(element.Line, list.path, "%s is in this overlay twice: keep one of the two items", name)
		case deletes && len(found) == 0:
			m.mistake(element.Line, list.path, "no item has the %s %s, so there is nothing to delete", list.key, name)
		case deletes:
			merged.Content[found[0]], mentioned[found[0]] = nil, true
		case len(found) == 0 || name == "":
			m.namesCluster = m.namesCluster || list.path == "nodes"
			merged.Content = append(merged.Content, element)
		default:
			i := found[0]
			merged.Content[i], mentioned[i] = m.merge(merged.Content[i], element, item(list.path, i)), true
		}
	}
	merged.Content = slices.DeleteFunc(merged.Content, func(n *yaml.Node) bool { return n == nil })
	return merged
}

// deletionIn recognises the item `- NAME: null`.
func deletionIn(element *yaml.Node) (name string, deletes bool) {
	if element.Kind != yaml.MappingNode || len(element.Content) != 2 || !isNull(element.Content[1]) {
		return "", false
	}
	return element.Content[0].Value, true
}

func itemName(written string) string { return strings.ToLower(canonicalAddress(written)) }

// valueOf returns the text of an item's key. It leaves the item's mistakes for the decoder to report.
func valueOf(element *yaml.Node, key string) (value string) {
	if element = resolve(element); element.Kind != yaml.MappingNode {
		return ""
	}
	for _, e := range newReport(nil).entries(element, "") {
		if e.key == key {
			value = e.value.Value
		}
	}
	return value
}
