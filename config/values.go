package config

import (
	"encoding/json"
	"strconv"
	"strings"
	"time"
)

const hidden = "[hidden]"

// A Secret is text that hides itself when it is printed or marshalled. Convert it to a string to use it.
type Secret string

func (s Secret) String() string {
	if s == "" {
		return ""
	}
	return hidden
}

// isGiven reports whether cluster.yml has a secret in any of its three forms.
func isGiven(value Secret, env, file string) bool { return value != "" || env != "" || file != "" }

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

// A Duration is written as Go writes one, such as 1h30m, or in days or years, such as 90d or 1y.
type Duration string

// Value is zero if the duration is unset or cannot be read.
func (d Duration) Value() time.Duration {
	for unit, days := range map[string]int{"d": 1, "y": 365} {
		digits, has := strings.CutSuffix(string(d), unit)
		n, err := strconv.Atoi(digits)
		inRange := n > 0 && n <= 200*365/days
		if has && err == nil && inRange {
			return time.Duration(n*days) * 24 * time.Hour
		}
	}
	value, _ := time.ParseDuration(string(d))
	return value
}

func (d Duration) validate(r *report, at string) {
	if d != "" && d.Value() < time.Second {
		r.errorf(at, "%q is not a duration of one second or more, such as 12h, 90d or 1y", d)
	}
}
