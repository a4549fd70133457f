package docker

import (
	"cmp"
	"slices"
	"strings"
)

// A Setting is a value in one part of a container: a flag, a variable, the image and so on.
type Setting struct {
	// Name is what goes before the value, such as "--max-pods=" or "image: ".
	Name, Value string
}

// Settings returns what a spec has in a part that [Spec.Differences] has named.
func (s Spec) Settings(part string) []Setting {
	switch _, reads := s.Reads[part]; {
	case strings.HasPrefix(part, "bind "):
		return onlyIf(slices.Contains(s.Binds, strings.TrimPrefix(part, "bind ")), Setting{Name: part})
	case strings.HasPrefix(part, "/"):
		return onlyIf(reads, Setting{Name: "reads " + part})
	}
	return s.values(part)
}

// Settings returns what a container was created with in a part that [Spec.Differences] has named.
func (s Status) Settings(part string) []Setting {
	switch {
	case s.part(part) == "":
		return nil
	case strings.HasPrefix(part, "bind "):
		return []Setting{{Name: part}}
	case strings.HasPrefix(part, "/"):
		return []Setting{{Name: "reads " + part}}
	}
	return s.Spec.values(part)
}

func onlyIf(condition bool, s Setting) []Setting {
	if condition {
		return []Setting{s}
	}
	return nil
}

func (s Spec) values(part string) []Setting {
	switch {
	case part == ImagePart:
		return []Setting{{"image: ", s.Image}}
	case part == "privileges":
		return []Setting{{"user: ", cmp.Or(s.User, "0:0")}}
	case part == "command":
		isFlag := func(word string) bool { return strings.HasPrefix(word, "--") && strings.Contains(word, "=") }
		return []Setting{{"command: ", strings.Join(slices.DeleteFunc(slices.Clone(s.Command), isFlag), " ")}}
	case strings.HasPrefix(part, "--"):
		return assignments(s.Command, part+"=")
	case strings.HasPrefix(part, "$"):
		return assignments(s.Env, part[1:]+"=")
	}
	value, isLabel := s.Labels["slipway."+part]
	return onlyIf(isLabel, Setting{part + ": ", value})
}

func assignments(words []string, name string) []Setting {
	var found []Setting
	for _, word := range words {
		if value, matches := strings.CutPrefix(word, name); matches {
			found = append(found, Setting{name, value})
		}
	}
	return found
}

// Fingerprint is equal for two containers that were created from equal specs.
func (c Container) Fingerprint() string { return c.Labels[fingerprintLabel] }
