package config

import (
	"strings"
)

const (
	curlyQuotes   = "“”‘’„«»"
	curlyAdvice   = `typographic quotes (such as “ or ’) are not quotes to YAML: use plain " or '`
	tabAdvice     = "this line is indented with a tab, which YAML forbids: use spaces"
	noBreakAdvice = "this line has a non-breaking space, which is not a space to YAML: use plain spaces"
	fence         = "```"
	fenceAdvice   = "this line is a Markdown fence (```), which is not YAML: " +
		"delete the fences, and any text around them"
)

// FindEditorSlip looks for what an editor or a web page may have put into YAML, from a line on.
// It explains a syntax error, since the parser's own message does not name such causes.
func FindEditorSlip(text string, fromLine int) (Problem, bool) {
	for i, line := range strings.Split(text, "\n") {
		if i+1 < fromLine || strings.TrimSpace(line) == "" {
			continue
		}
		if advice := slipIn(line); advice != "" {
			return Problem{Line: i + 1, Message: advice}, true
		}
	}
	return Problem{}, false
}

func slipIn(line string) (advice string) {
	code, _, _ := strings.Cut(line, "#")
	indent := code[:len(code)-len(strings.TrimLeft(code, " \t-"))]
	switch {
	case strings.HasPrefix(code, fence):
		return fenceAdvice
	case strings.Contains(indent, "\t"):
		return tabAdvice
	case strings.ContainsAny(code, curlyQuotes):
		return curlyAdvice
	case strings.Contains(code, "\u00a0"):
		return noBreakAdvice
	}
	return ""
}
