package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// A Problem is one error or warning in cluster.yml.
type Problem struct {
	Line    int    `json:"line"` // 0 when it is about the file as a whole
	Path    string `json:"path"` // such as nodes[0].address
	Message string `json:"message"`

	advice bool // a warning that [Reader.Strict] does not turn into an error
}

func (p Problem) String() string {
	text := p.Message
	if p.Path != "" {
		text = p.Path + ": " + text
	}
	if p.Line > 0 {
		text = fmt.Sprintf("line %d: %s", p.Line, text)
	}
	return text
}

// Problems are in the order of the file.
type Problems []Problem

func (ps Problems) sorted() Problems {
	slices.SortStableFunc(ps, func(a, b Problem) int { return cmp.Or(a.Line-b.Line, strings.Compare(a.Path, b.Path)) })
	return slices.Compact(ps)
}

// InvalidError holds every mistake of a file.
type InvalidError struct {
	File     string
	Problems Problems
}

func (e *InvalidError) Error() string {
	var text strings.Builder
	text.WriteString(e.File + " is not valid:")
	for _, p := range e.Problems {
		text.WriteString("\n  " + strings.ReplaceAll(p.String(), "\n", "\n    "))
	}
	return text.String()
}

// A report gathers problems, and knows the line of each path in the file.
type report struct {
	lines            map[string]int
	errors, warnings Problems
	sshUser          func(address string) string
	aliased          map[*yaml.Node]bool
	unsupportedKeys  map[string]unsupportedKey // by path
	allKeys          map[string][]string       // by their parent's path
	rkeImages        []string                  // keys of system_images that are left out
	unreadable       map[string]bool           // paths whose value was of the wrong kind
	hyperkube        string                    // system_images.kubernetes, from which RKE took the version
	zeros            []writtenZero
}

func (r *report) errorf(path, format string, args ...any) {
	// A value that could not be read is also missing, which would be a second message for one mistake.
	if !r.unreadable[path] {
		r.errors = append(r.errors, r.problem(path, fmt.Sprintf(format, args...)))
	}
}

func (r *report) warnf(path, format string, args ...any) {
	r.warnings = append(r.warnings, r.problem(path, fmt.Sprintf(format, args...)))
}

// advisef warns about a setting that works, but may be unwise.
func (r *report) advisef(path, format string, args ...any) {
	r.warnf(path, format, args...)
	r.warnings[len(r.warnings)-1].advice = true
}

// problem makes a Problem at a key's line. A key that is not in the file gets the line of its nearest parent.
func (r *report) problem(path, message string) Problem {
	at := path
	for r.lines[at] == 0 && at != "" {
		at = at[:max(0, strings.LastIndexAny(at, ".["))]
	}
	return Problem{Line: r.lines[at], Path: path, Message: message}
}

func item(path string, i int) string { return fmt.Sprintf("%s[%d]", path, i) }

func child(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}
