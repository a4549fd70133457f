package sshconfig

import (
	"net/netip"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
)

// An outline has a few facts about the files that ssh reads, which `ssh -G` does not print.
// No setting is taken from it.
type outline struct {
	// complete is false if a file could not be read, or if ssh reads other files for other hosts.
	complete bool
	// perHost is true if more than the patterns of Host lines decides which lines apply to a host.
	perHost   bool
	names     map[string]bool            // of the Host lines
	wildcards []string                   // of the Host lines
	values    map[string]map[string]bool // the words after each keyword
}

func readOutline(paths []string) *outline {
	o := &outline{complete: len(paths) > 0, names: map[string]bool{}, values: map[string]map[string]bool{}}
	for _, path := range slices.Compact(slices.Sorted(slices.Values(paths))) {
		text, err := os.ReadFile(path)
		if err != nil {
			o.complete = false
		}
		for line := range strings.Lines(string(text)) {
			o.add(splitLine(line))
		}
	}
	return o
}

func (o *outline) add(keyword string, words []string) {
	for _, word := range words {
		lower := strings.ToLower(word)
		switch keyword {
		case "host":
			pattern := strings.TrimPrefix(word, "!")
			o.perHost = o.perHost || strings.ContainsAny(pattern, `[\`) // path.Match gives these a meaning
			if strings.ContainsAny(pattern, "*?") {
				// Versions of ssh differ on whether a pattern's case matters.
				o.wildcards = append(o.wildcards, pattern, strings.ToLower(pattern))
			} else {
				o.names[strings.ToLower(pattern)] = true
			}
		case "match":
			o.perHost = o.perHost || !slices.Contains([]string{"all", "final", "canonical"}, lower)
		case "canonicalizehostname":
			o.perHost = o.perHost || !slices.Contains([]string{"no", "false"}, lower)
		case "include":
			o.complete = o.complete && !strings.Contains(word, "%")
		}
		if o.values[keyword] == nil {
			o.values[keyword] = map[string]bool{}
		}
		o.values[keyword][word] = true
	}
}

func (o *outline) empty() bool { return o.complete && len(o.values) == 0 }

// A group is the hosts to which the same lines of the configuration apply.
type group struct{ user, port, wildcards string }

// groupOf returns false for a host that may be like no other.
func (o *outline) groupOf(q Query) (group, bool) {
	if o == nil || !o.complete || o.perHost {
		return group{}, false
	}
	if o.names[q.Address] || !isCanonical(q.Address) {
		return group{}, false
	}
	g := group{user: q.User, port: q.Port}
	for _, pattern := range o.wildcards {
		if matched, err := path.Match(pattern, q.Address); matched || err != nil {
			g.wildcards += " " + pattern
		}
	}
	return g, true
}

var lowerCaseName = regexp.MustCompile(`^[a-z][a-z0-9._-]*$`)

// isCanonical reports whether ssh leaves an address spelled as it is.
func isCanonical(address string) bool {
	if ip, err := netip.ParseAddr(address); err == nil {
		return ip.String() == address && ip.Zone() == ""
	}
	return lowerCaseName.MatchString(address)
}

// maySetUser reports whether a user that ssh prints may come from a User line, and not from ssh's default.
func (o *outline) maySetUser(name string) bool {
	if !o.complete || o.values["user"][name] {
		return true
	}
	for value := range o.values["user"] {
		if strings.ContainsAny(value, "%$") {
			return true
		}
	}
	return false
}

// spellsOut reports whether a path that ssh prints was written as an absolute path, and not with ~ or %d.
func (o *outline) spellsOut(keyword, path string) bool {
	for value := range o.values[keyword] {
		fixed, _, _ := strings.Cut(os.ExpandEnv(value), "%")
		if fixed != "" && strings.HasPrefix(path, fixed) {
			return true
		}
	}
	return false
}

var keywordAndRest = regexp.MustCompile(`^\s*"?(\w+)"?[\s=]+(.*)`)

// splitLine returns the keyword of a line in lower case, and the words after it.
func splitLine(line string) (keyword string, words []string) {
	parts := keywordAndRest.FindStringSubmatch(line)
	if parts == nil {
		return "", nil
	}
	words = splitWords(parts[2])
	if comment := slices.IndexFunc(words, func(w string) bool { return strings.HasPrefix(w, "#") }); comment >= 0 {
		words = words[:comment]
	}
	return strings.ToLower(parts[1]), words
}

var (
	word   = regexp.MustCompile(`(?:"[^"]*"|'[^']*'|\\.|\S)+`)
	quoted = regexp.MustCompile(`"([^"]*)"|'([^']*)'|\\([ "'\\])`)
)

// splitWords splits at the spaces that are not quoted.
func splitWords(text string) []string {
	words := word.FindAllString(text, -1)
	for i := range words {
		words[i] = quoted.ReplaceAllString(words[i], "$1$2$3")
	}
	return words
}
