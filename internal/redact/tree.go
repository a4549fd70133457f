package redact

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// A Rule says whether a value is secret, by the keys that lead to it and by its text.
type Rule func(path []string, value string) bool

// YAML writes JSON as YAML with sorted keys, and hides what looks secret and what the rule names.
// A nil Masker hides nothing.
func (m *Masker) YAML(encoded []byte, isSecret Rule) (string, error) {
	var document yaml.Node
	if err := yaml.Unmarshal(encoded, &document); err != nil {
		return "", errors.New("a value is not valid JSON") // the parser's message may quote a secret
	}
	if len(document.Content) == 0 || len(document.Content[0].Content) == 0 {
		return "", nil
	}
	root := document.Content[0]
	tidy(root)
	if m != nil {
		walker{m, isSecret}.hide(root, nil, "")
	}
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(root), encoder.Close()); err != nil {
		return "", fmt.Errorf("write YAML: %w", err)
	}
	return text.String(), nil
}

// tidy leaves JSON's style behind, and sorts the keys.
func tidy(n *yaml.Node) {
	n.Style = 0
	for _, inner := range n.Content {
		tidy(inner)
	}
	if n.Kind == yaml.MappingNode {
		pairs := slices.Collect(slices.Chunk(slices.Clone(n.Content), 2))
		slices.SortStableFunc(pairs, func(a, b []*yaml.Node) int { return strings.Compare(a[0].Value, b[0].Value) })
		n.Content = slices.Concat(pairs...)
	}
}

type walker struct {
	*Masker
	isSecret Rule
}

// hide masks the values in a node. Name is what says what the node's value is.
func (w walker) hide(n *yaml.Node, path []string, name string) {
	switch n.Kind {
	case yaml.MappingNode:
		for pair := range slices.Chunk(n.Content, 2) {
			key := pair[0].Value
			w.hide(pair[1], append(slices.Clip(path), key), w.nameOf(key, n, name))
		}
	case yaml.SequenceNode:
		itemName := name
		for _, item := range n.Content {
			isFlag := strings.HasPrefix(item.Value, "-") && !strings.Contains(item.Value, "=")
			next := name
			if isFlag {
				itemName, next = name, item.Value
			}
			w.hide(item, path, itemName)
			itemName = next
		}
	default:
		masked := w.Value(name, n.Value)
		if w.isSecret != nil && w.isSecret(path, n.Value) {
			masked = w.Secret(n.Value)
		}
		if masked != n.Value {
			n.Tag, n.Value = "!!str", masked
		}
	}
}

// nameOf says what the value under a key is. All that is under a secret's name is secret too, unless it is a name,
// a path or the like.
func (w walker) nameOf(key string, mapping *yaml.Node, outer string) string {
	switch {
	case w.isSecretName(outer) && !w.publicName.MatchString(key):
		return outer
	// A container's variable, for example, is {name: DB_PASSWORD, value: ...}.
	case key == "value":
		return nameIn(mapping)
	}
	return key
}

func nameIn(mapping *yaml.Node) string {
	for pair := range slices.Chunk(mapping.Content, 2) {
		if pair[0].Value == "name" {
			return pair[1].Value
		}
	}
	return ""
}
