package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"gopkg.in/yaml.v3"
)

// Limits on input. The weight and the depth are of the document with its aliases expanded.
const (
	maxBytes  = 8 << 20
	maxValues = 400_000 // counted as lines and commas, before the parser spends memory on each
	maxNodes  = 5000
	maxWeight = 48 << 20
	maxDepth  = 100

	valueWeight = 16 // what one value counts, besides its text
)

func (r *report) errorAt(line int, format string, args ...any) {
	r.errors = append(r.errors, Problem{Line: line, Message: fmt.Sprintf(format, args...)})
}

// readYAML returns the document's root, or nil if it cannot be read.
func (r *report) readYAML(data []byte) *yaml.Node {
	if len(data) > maxBytes {
		r.errorAt(0, "the file is over %d MiB, which is too large for a cluster file: check --config", maxBytes>>20)
		return nil
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		r.errorAt(0, "the text cannot be decoded (%v): save the file as UTF-8", err)
		return nil
	}
	if bytes.Count(data, []byte("\n"))+bytes.Count(data, []byte(",")) > maxValues {
		r.errorAt(0, "the file has over %d lines and commas: move large manifests to addons_include", maxValues)
		return nil
	}
	for i, line := range bytes.Split(data, []byte("\n")) {
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			r.errorAt(i+1, "this line is not UTF-8: save the file as UTF-8")
			return nil
		}
		if bytes.HasPrefix(line, []byte(fence)) {
			r.errorAt(i+1, fenceAdvice)
			return nil
		}
	}
	root := &yaml.Node{Kind: yaml.MappingNode}
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return r.inspect(root)
		case err != nil:
			r.syntaxError(err, string(data))
			return nil
		case len(document.Content) == 0 || isEmpty(document.Content[0]):
		case isEmpty(root):
			root = document.Content[0]
		default:
			r.warnings = append(r.warnings, Problem{
				Line:    document.Line,
				Message: "a second document begins here, and has no effect: remove the --- above it",
			})
			return r.inspect(root)
		}
	}
}

// syntaxError also names what an editor may have put near the place, since the parser's own message does not.
func (r *report) syntaxError(err error, text string) {
	parts := regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`).FindStringSubmatch(err.Error())
	at, _ := strconv.Atoi(parts[1])
	// The parser may notice such a character only on the next line.
	if slip, found := FindEditorSlip(text, at-1); found {
		r.errors = append(r.errors, slip)
	}
	r.errorAt(at, "this is not valid YAML: %s", parts[2])
}

// inspect refuses a document that is too large to decode.
func (r *report) inspect(root *yaml.Node) *yaml.Node {
	s := &measurer{report: r, sizes: map[*yaml.Node]size{}}
	if total := s.measure(root); total.weight > maxWeight || total.depth > maxDepth {
		r.errorAt(0, "the file is too large or too deep once its aliases (*name) are expanded: use fewer aliases")
		return nil
	}
	for pair := range slices.Chunk(root.Content, 2) {
		if len(pair) == 2 && pair[0].Value == "nodes" && len(resolve(pair[1]).Content) > maxNodes {
			r.errors = append(r.errors, Problem{
				Line: pair[0].Line, Path: "nodes",
				Message: fmt.Sprintf("there are over %d nodes, which is more than Kubernetes supports", maxNodes),
			})
			return nil
		}
	}
	return root
}

type size struct{ weight, depth int }

// A measurer measures a document as if its aliases were expanded, visiting each node once.
type measurer struct {
	*report
	sizes map[*yaml.Node]size // of anchored nodes
}

func (s *measurer) measure(n *yaml.Node) size {
	if n.Kind == yaml.AliasNode {
		n = resolve(n)
		s.aliased[n] = true
	}
	if known, seen := s.sizes[n]; seen {
		return known
	}
	if n.Anchor != "" {
		s.sizes[n] = size{weight: maxWeight + 1} // its weight if it contains an alias of itself
	}
	if first, _ := utf8.DecodeRuneInString(n.Value); n.Kind == yaml.ScalarNode && n.Style == 0 {
		if strings.ContainsRune(curlyQuotes, first) {
			s.errorAt(n.Line, curlyAdvice)
		} else if first == '\u00a0' || strings.Contains(n.Value, ":\u00a0") || strings.HasSuffix(n.Value, "\u00a0") {
			s.errorAt(n.Line, noBreakAdvice)
		}
	}
	total := size{weight: valueWeight + len(n.Value)}
	for _, inner := range n.Content {
		part := s.measure(inner)
		total = size{min(total.weight+part.weight, maxWeight+1), max(total.depth, part.depth+1)}
	}
	if n.Anchor != "" {
		s.sizes[n] = total
	}
	return total
}
