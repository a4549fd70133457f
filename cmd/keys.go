package cmd

import (
	"fmt"
	"strings"

	"github.com/slipway-k8s/slipway/config"
)

const fileHeader = "# `slipway config defaults` prints every key, and `slipway validate` checks this file.\n"

const emptyFile = fileHeader + `nodes:
  - address: ""
    user: ""
    role: []
ssh_key_path: ""
`

// defaultsFile prints the keys with their defaults. Its one node has an address that is reserved for examples.
func defaultsFile(minimal bool) string {
	examples := map[string]string{
		"nodes.address": "192.0.2.10", "nodes.user": "admin", "nodes.role": "[controlplane, etcd, worker]",
	}
	var text strings.Builder
	var write func(keys []config.Key, path, first, indent string)
	write = func(keys []config.Key, path, first, indent string) {
		for _, key := range keys {
			value, example := examples[path+key.Name]
			required := example || key.Name == "nodes"
			if key.Type == "" || minimal && !required {
				continue
			}
			// Any value in these blocks would turn their feature on, so the default goes in the comment.
			isOptional := strings.HasPrefix(path, "hosted.") || strings.HasPrefix(path, "authentication.oidc.")
			if isOptional && key.Default != "" {
				key.Doc += " Default: " + key.Default + "."
			} else if !example {
				value = key.Default
			}
			fmt.Fprintf(&text, "%s# %s\n%s\n", indent, key.Doc, strings.TrimRight(first+key.Name+": "+value, " "))
			first = indent
			switch {
			case key.Of == "block" && key.Name != "nodes":
				// A list with one empty item would not be an empty list.
				fmt.Fprintf(&text, "%s# Each item has: %s\n", indent+"  ", strings.Join(supportedNames(key.Keys), ", "))
			case key.Type == "list":
				write(key.Keys, path+key.Name+".", indent+"  - ", indent+"    ")
			default:
				write(key.Keys, path+key.Name+".", indent+"  ", indent+"  ")
			}
		}
	}
	write(config.Keys(), "", "", "")
	if minimal {
		return fileHeader + text.String()
	}
	return "# A key with no value is unset.\n" + text.String()
}

func supportedNames(keys []config.Key) []string {
	var names []string
	for _, key := range keys {
		if key.Type != "" {
			names = append(names, key.Name)
		}
	}
	return names
}

// A schema is a JSON Schema.
type schema struct {
	Schema      string             `json:"$schema,omitempty"`
	Ref         string             `json:"$ref,omitempty"`
	Title       string             `json:"title,omitempty"`
	Description string             `json:"description,omitempty"`
	Deprecated  bool               `json:"deprecated,omitempty"`
	Type        []string           `json:"type,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Values      map[string]*schema `json:"patternProperties,omitempty"`
	Others      *bool              `json:"additionalProperties,omitempty"`
	Items       *schema            `json:"items,omitempty"`
}

func fileSchema() *schema {
	s := schemaOf(config.Key{Type: "block", Keys: config.Keys()})
	s.Schema, s.Title = "https://json-schema.org/draft/2020-12/schema", "Slipway cluster.yml"
	s.Values = map[string]*schema{"^x-": {}}
	return s
}

// schemaOf is as lenient as the reader: null is unset, a string may be written as a number, and a boolean as yes.
func schemaOf(key config.Key) *schema {
	s := &schema{Description: key.Doc, Deprecated: key.Type == ""}
	if key.Default != "" {
		s.Description += " Default: " + key.Default + "."
	}
	inner := config.Key{Type: key.Of, Keys: key.Keys}
	switch key.Type {
	case "string":
		s.Type = []string{"string", "number", "boolean", "null"}
	case "boolean", "integer", "number":
		s.Type = []string{key.Type, "string", "null"}
	case "object":
		s.Type = []string{"object", "null"}
	case "list":
		s.Type = []string{"array", "null"}
		if key.Of != "" {
			s.Items = schemaOf(inner)
		}
	case "map":
		s.Type, s.Values = []string{"object", "null"}, map[string]*schema{"": schemaOf(inner)}
	case "block":
		if key.Keys == nil {
			s.Ref = "#/properties/" + key.Name
			break
		}
		s.Type, s.Properties, s.Others = []string{"object", "null"}, map[string]*schema{}, new(false)
		for _, k := range key.Keys {
			s.Properties[k.Name] = schemaOf(k)
		}
	}
	return s
}
