package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// Shareable writes the configuration as a cluster.yml with no secret in it.
// Inline SSH keys are left out. Other secrets read "[hidden]", which the reader
// refuses, so that they cannot be forgotten. The nodes are in the order of their names.
func (c *Config) Shareable() (string, error) { return encodeYAML(c.withoutSecrets()) }

func (c *Config) withoutSecrets() *yaml.Node {
	shared := c.asWritten()
	shared.hideSecrets()
	shared.PrivateRegistries = slices.Clone(c.PrivateRegistries)
	for i, r := range shared.PrivateRegistries {
		// A run has filled in these values from the environment or from Docker's configuration.
		if r.UserEnv != "" || r.DockerCredentials {
			shared.PrivateRegistries[i].User = ""
		}
		if r.DockerCredentials {
			shared.PrivateRegistries[i].Password = ""
		}
	}
	return yamlWriter{}.node(reflect.ValueOf(shared))
}

// asWritten returns a copy whose nodes are sorted, and lack the settings of their pools.
func (c *Config) asWritten() Config {
	written := *c
	written.Nodes = slices.SortedFunc(slices.Values(c.Nodes), func(a, b Node) int {
		return strings.Compare(a.Name, b.Name)
	})
	for i, n := range written.Nodes {
		if n.written != nil {
			written.Nodes[i] = *n.written
		}
	}
	return written
}

// Sections returns the value of each top-level key as YAML, to tell later whether it has changed.
// With secrets, it has those that reach the cluster: not the SSH keys, and not the chart repositories' passwords.
func (c *Config) Sections(withSecrets bool) (map[string]string, error) {
	if !withSecrets {
		return sectionsOf(c.withoutSecrets())
	}
	whole := c.asWritten()
	whole.HelmCharts = slices.Clone(c.HelmCharts)
	for i := range whole.HelmCharts {
		whole.HelmCharts[i].Password = ""
	}
	return sectionsOf(yamlWriter{showsSecrets: true}.node(reflect.ValueOf(whole)))
}

func sectionsOf(root *yaml.Node) (map[string]string, error) {
	sections := map[string]string{}
	for pair := range slices.Chunk(root.Content, 2) {
		text, err := encodeYAML(pair[1])
		if err != nil {
			return nil, err
		}
		sections[pair[0].Value] = text
	}
	return sections, nil
}

func encodeYAML(root *yaml.Node) (string, error) {
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(root), encoder.Close()); err != nil {
		return "", fmt.Errorf("write the configuration: %w", err)
	}
	return text.String(), nil
}

type yamlWriter struct{ showsSecrets bool }

func (w yamlWriter) node(v reflect.Value) *yaml.Node {
	n := &yaml.Node{Kind: yaml.MappingNode}
	switch {
	case isSecret(v.Type()) && w.showsSecrets:
		n.SetString(v.String())
	case v.Type() == reflect.TypeFor[Object]():
		_ = yaml.Unmarshal([]byte(v.String()), n) // it is JSON that the reader made
		return n.Content[0]
	case v.Kind() == reflect.Pointer:
		return w.node(v.Elem())
	case v.Kind() == reflect.Struct:
		n.Content = w.fields(v)
	case v.Kind() == reflect.Map:
		values := map[string]reflect.Value{}
		for key, value := range v.Seq2() {
			values[key.String()] = value
		}
		for _, key := range slices.Sorted(maps.Keys(values)) {
			n.Content = append(n.Content, w.node(reflect.ValueOf(key)), w.node(values[key]))
		}
	case v.Kind() == reflect.Slice:
		n.Kind = yaml.SequenceNode
		for i := range v.Len() {
			n.Content = append(n.Content, w.node(v.Index(i)))
		}
	default:
		_ = n.Encode(v.Interface()) // a scalar always encodes, and a secret hides itself
	}
	return n
}

func (w yamlWriter) fields(v reflect.Value) (pairs []*yaml.Node) {
	for _, f := range keysOf(v.Type()) {
		field := v.FieldByIndex(f.Index)
		if field.IsZero() || keyOf(f) == "ssh_key" {
			continue
		}
		if isReferenced(v, f) && !w.showsSecrets {
			continue
		}
		value := w.node(field)
		isDefault := value.Kind == yaml.ScalarNode && value.Value == f.Tag.Get("default")
		if !isEmpty(value) && !isDefault {
			pairs = append(pairs, &yaml.Node{Kind: yaml.ScalarNode, Value: keyOf(f)}, value)
		}
	}
	return pairs
}

// Secrets returns the secret values of the configuration, so that they can be removed from a log or a message.
func (c *Config) Secrets() []string {
	plain := *c
	secrets := plain.hideSecrets()
	for _, key := range c.secretKeys() {
		secrets = append(secrets, string(*key.value))
	}
	for _, chart := range c.HelmCharts {
		for _, value := range chart.envValues {
			secrets = append(secrets, string(value))
		}
	}
	for _, f := range c.Files {
		if f.IsSecret() {
			secrets = append(secrets, strings.TrimSpace(f.data))
		}
	}
	secrets = slices.DeleteFunc(secrets, func(s string) bool { return s == "" })
	// The longest come first, since one secret may be a part of another.
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	return slices.Compact(secrets)
}
