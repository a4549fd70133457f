package config

import "encoding/json"

const hidden = "[hidden]"

// A Secret is text that hides itself when it is printed or marshalled. Convert it to a string to use it.
type Secret string

func (s Secret) String() string {
	if s == "" {
		return ""
	}
	return hidden
}

// GoString hides the secret from the %#v verb.
func (s Secret) GoString() string { return s.String() }

// MarshalText hides the secret from JSON and YAML.
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// An Object is a part of the file that is in Kubernetes' own format, held as JSON. It is empty when unset.
type Object string

// MarshalJSON writes the object in place, not as a string.
func (o Object) MarshalJSON() ([]byte, error) {
	if o == "" {
		return []byte("null"), nil
	}
	return json.RawMessage(o), nil
}

// A SecretObject is an [Object] that holds keys, and hides itself as a [Secret] does.
type SecretObject string

func (s SecretObject) String() string { return Secret(s).String() }

// GoString hides the object from the %#v verb.
func (s SecretObject) GoString() string { return s.String() }

// MarshalText hides the object from JSON and YAML.
func (s SecretObject) MarshalText() ([]byte, error) { return []byte(s.String()), nil }
