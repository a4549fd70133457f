package config

import (
	"cmp"
	"slices"
	"strings"

	"github.com/xrash/smetrics"
)

// maxSuggestions bounds the work on a file that is nothing but unknown keys.
const maxSuggestions = 200

// unknown warns about a key that neither Slipway nor RKE has at this place, and suggests one of its siblings. If
// siblings is nil, they come from the tree of keys.
func (r *report) unknown(e entry, parent string, siblings []string) {
	path := child(parent, e.key)
	if len(r.warnings) > maxSuggestions || len(e.key) > 100 {
		r.warnf(path, "unknown key; it has no effect")
		return
	}
	if r.allKeys == nil {
		r.allKeys = map[string][]string{}
		r.index(Keys(), "")
	}
	if siblings == nil {
		siblings = r.allKeys[generic(parent)]
	}
	nearest, distance := nearestOf(e.key, siblings)
	paths := r.pathsOf(e.key, generic(parent))
	isAnchor := r.aliased[e.value] || strings.HasPrefix(e.key, "x-")
	switch {
	case parent == "" && paths == nil && isAnchor:
		// The key only holds a YAML anchor.
	case distance <= 1:
		r.warnf(path, "unknown key, so it has no effect: did you mean %s?", nearest)
	case e.key == "services" && slices.Contains(siblings, "kubelet"):
		r.warnf(path, "misplaced key, so it has no effect: did you mean %s?", child(parent, "kubelet"))
	case paths != nil:
		r.warnf(path, "misplaced key, so it has no effect: did you mean %s?",
			strings.Join(paths[:min(3, len(paths))], " or "))
	case distance <= max(2, len(e.key)/3):
		r.warnf(path, "unknown key, so it has no effect: did you mean %s?", nearest)
	default:
		r.warnf(path, "unknown key, so it has no effect: "+
			"the most similar key is %s, and `slipway config defaults` lists all keys", nearest)
	}
}

func (r *report) index(keys []Key, parent string) {
	for _, key := range keys {
		r.allKeys[parent] = append(r.allKeys[parent], key.Name)
		r.index(key.Keys, child(parent, key.Name))
	}
}

// pathsOf returns the paths at which a key exists, those nearest to where it was written first.
func (r *report) pathsOf(key, written string) []string {
	var paths []string
	for parent, names := range r.allKeys {
		if slices.Contains(names, key) {
			paths = append(paths, child(parent, key))
		}
	}
	slices.SortFunc(paths, func(a, b string) int {
		return cmp.Or(commonPrefix(b, written)-commonPrefix(a, written), strings.Count(a, ".")-strings.Count(b, "."),
			strings.Compare(a, b))
	})
	return paths
}

func commonPrefix(a, b string) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

func nearestOf(key string, names []string) (nearest string, distance int) {
	plain := strings.NewReplacer("_", "", "-", "", " ", "").Replace
	typed := strings.ToLower(plain(key))
	distance = len(key) + 1000
	for _, name := range names {
		right := strings.ToLower(plain(name))
		d := smetrics.WagnerFischer(typed, right, 1, 1, 1)
		// username for user, kube-apiserver for kube-api, hostname for hostname_override
		if min(len(typed), len(right)) >= 4 && (strings.HasPrefix(typed, right) || strings.HasPrefix(right, typed)) {
			d = min(d, 2)
		}
		if d < distance {
			nearest, distance = name, d
		}
	}
	return nearest, distance
}
