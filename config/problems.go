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
	File    string `json:"file,omitempty"` // set only if there are overlays
	Line    int    `json:"line"`           // 0 when it is about the file as a whole
	Path    string `json:"path"`           // such as nodes[0].address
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
	if p.File != "" {
		text = p.File + ": " + text
	}
	return text
}

// Problems are in the order of the file.
type Problems []Problem

// placed sorts problems, and gives each its own file and its line in that file.
func (r *report) placed(ps Problems) Problems {
	slices.SortStableFunc(ps, func(a, b Problem) int { return cmp.Or(a.Line-b.Line, strings.Compare(a.Path, b.Path)) })
	ps = slices.Compact(ps)
	for i, p := range ps {
		// A key that is missing is missing from every file.
		if len(r.files) > 1 && (p.Line > 0 || p.Path == "") {
			ps[i].File, ps[i].Line = r.files[p.Line/linesPerFile], p.Line%linesPerFile
		}
	}
	return ps
}

func (r *report) invalid() error { return &InvalidError{nameOf(r.files), r.placed(r.errors)} }

// nameOf names a file with its overlays.
func nameOf(files []string) string {
	if len(files) > 1 {
		return files[0] + " with " + strings.Join(files[1:], " and ")
	}
	return strings.Join(files, "")
}

// lineOf says where a key is, for a message about another key.
func (r *report) lineOf(path string) string { return r.lineName(r.lines[path]) }

func (r *report) lineName(line int) string {
	if len(r.files) > 1 {
		return fmt.Sprintf("line %d of %s", line%linesPerFile, r.files[line/linesPerFile])
	}
	return fmt.Sprint("line ", line)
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
	files            []string // the cluster file, and then its overlays
	lines            map[string]int
	errors, warnings Problems
	sshUser          func(address string) string
	aliased          map[*yaml.Node]bool
	deletions        map[*yaml.Node]bool       // an overlay's nulls that had nothing to delete
	unsupportedKeys  map[string]unsupportedKey // by path
	allKeys          map[string][]string       // by their parent's path
	rkeImages        []string                  // keys of system_images that are left out
	unreadable       map[string]bool           // paths whose value was of the wrong kind
	hyperkube        string                    // system_images.kubernetes, from which RKE took the version
	zeros            []writtenZero
	inWrongPool      map[int]bool // by the index in nodes
}

func newReport(files []string) *report {
	return &report{
		files: files, lines: map[string]int{}, unreadable: map[string]bool{}, aliased: map[*yaml.Node]bool{},
		inWrongPool: map[int]bool{}, deletions: map[*yaml.Node]bool{},
	}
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
