package config

import (
	"cmp"
	"slices"
	"strings"

	"github.com/xrash/smetrics"
)

// mostSuggestions bounds the work on a file that is nothing but unknown keys.
const mostSuggestions = 200

// unknown warns of a key that neither Slipway nor RKE has here. Its siblings are those of the tree, unless given.
func (r *report) unknown(e entry, parent string, siblings []string) {
	path := child(parent, e.key)
	if len(r.warnings) > mostSuggestions || len(e.key) > 100 {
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
	homes := r.homesOf(e.key, generic(parent))
	switch {
	case parent == "" && homes == nil && (r.aliased[e.value] || strings.HasPrefix(e.key, "x-")):
		// It is there to be aliased elsewhere.
	case distance <= 1:
		r.warnf(path, "unknown key, so it has no effect: did you mean %s?", nearest)
	case homes != nil:
		r.warnf(path, "misplaced key, so it has no effect: did you mean %s?", strings.Join(homes[:min(3, len(homes))], " or "))
	case distance <= max(2, len(e.key)/3):
		r.warnf(path, "unknown key, so it has no effect: did you mean %s?", nearest)
	default:
		r.warnf(path, "unknown key, so it has no effect: the nearest is %s, and `slipway config defaults` lists them all", nearest)
	}
}

func (r *report) index(keys []Key, parent string) {
	for _, key := range keys {
		r.allKeys[parent] = append(r.allKeys[parent], key.Name)
		r.index(key.Keys, child(parent, key.Name))
	}
}

// homesOf returns the paths at which a key exists, those nearest to where it was written first.
func (r *report) homesOf(key, written string) []string {
	var homes []string
	for parent, names := range r.allKeys {
		if slices.Contains(names, key) {
			homes = append(homes, child(parent, key))
		}
	}
	slices.SortFunc(homes, func(a, b string) int {
		return cmp.Or(commonPrefix(b, written)-commonPrefix(a, written), strings.Count(a, ".")-strings.Count(b, "."), strings.Compare(a, b))
	})
	return homes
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
