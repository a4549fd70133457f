package config

import (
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
func (c *Config) Shareable() (string, error) {
	shared := *c
	shared.Nodes = slices.SortedFunc(slices.Values(c.Nodes), func(a, b Node) int {
		return strings.Compare(a.Name, b.Name)
	})
	shared.Services.hideSecrets()
	shared.hideAddonSecrets()
	shared.PrivateRegistries = slices.Clone(c.PrivateRegistries)
	for i, r := range shared.PrivateRegistries {
		// A run has filled in these values from the environment or from Docker's configuration.
		if r.UserEnv != "" || r.DockerCredentials {
			shared.PrivateRegistries[i].User = ""
		}
		if r.PasswordEnv != "" || r.DockerCredentials {
			shared.PrivateRegistries[i].Password = ""
		}
	}
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(toYAML(reflect.ValueOf(shared))), encoder.Close()); err != nil {
		return "", fmt.Errorf("write the configuration: %w", err)
	}
	return text.String(), nil
}

func toYAML(v reflect.Value) *yaml.Node {
	n := &yaml.Node{Kind: yaml.MappingNode}
	switch {
	case v.Type() == reflect.TypeFor[Object]():
		_ = yaml.Unmarshal([]byte(v.String()), n) // it is JSON that the reader made
		return n.Content[0]
	case v.Kind() == reflect.Pointer:
		return toYAML(v.Elem())
	case v.Kind() == reflect.Struct:
		for _, f := range keysOf(v.Type()) {
			field := v.FieldByIndex(f.Index)
			if field.IsZero() || keyOf(f) == "ssh_key" {
				continue
			}
			value := toYAML(field)
			isDefault := value.Kind == yaml.ScalarNode && value.Value == f.Tag.Get("default")
			if !isEmpty(value) && !isDefault {
				n.Content = append(n.Content, toYAML(reflect.ValueOf(keyOf(f))), value)
			}
		}
	case v.Kind() == reflect.Map:
		values := map[string]reflect.Value{}
		for key, value := range v.Seq2() {
			values[key.String()] = value
		}
		for _, key := range slices.Sorted(maps.Keys(values)) {
			n.Content = append(n.Content, toYAML(reflect.ValueOf(key)), toYAML(values[key]))
		}
	case v.Kind() == reflect.Slice:
		n.Kind = yaml.SequenceNode
		for i := range v.Len() {
			n.Content = append(n.Content, toYAML(v.Index(i)))
		}
	default:
		_ = n.Encode(v.Interface()) // a scalar always encodes, and a secret hides itself
	}
	return n
}

// Secrets returns the secret values that a component may write into its log, so that they can be removed from the log.
func (c *Config) Secrets() []string {
	plain := c.Services
	secrets := append(plain.hideSecrets(), string(plain.Etcd.Backup.S3.AccessKey),
		string(plain.Etcd.Backup.S3.SecretKey))
	for _, r := range c.PrivateRegistries {
		secrets = append(secrets, string(r.Password))
	}
	return slices.DeleteFunc(secrets, func(s string) bool { return s == "" })
}
