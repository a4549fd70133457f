// Package redact hides secrets in text that a plan shows, in a way that still lets a diff show which secrets change.
package redact

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// shortestKnown is the length from which a known secret is hidden wherever it occurs. A shorter one is likely to be an
// ordinary word too, and hiding that word would give the secret away.
const shortestKnown = 8

// A Masker replaces each secret with a mark. Equal secrets get equal marks.
type Masker struct {
	known []string
	marks map[string]string

	secretName, publicName, assignment, privateKey, login, webhook, path, mark *regexp.Regexp
}

// New returns a Masker that also hides some known values.
func New(known []string) *Masker {
	const secretName = `passw|passphrase|\bpass\b|[_-]pass\b|pwd|secret|token|credential|\bauth\b|[_-]auth\b|authorization|` +
		`(?:access|api|app|license|encryption|private|signing|shared|client|master).?key|dsn\b|bearer|cookie|salt\b`
	m := &Masker{
		marks:      map[string]string{},
		secretName: regexp.MustCompile(`(?i)` + secretName),
		publicName: regexp.MustCompile(`(?i)(name|file|path|ref|_env|ttl|mode|expiration|seconds|issuer|type)$`),
		assignment: regexp.MustCompile(`(?i)([\w.-]*(?:` + secretName + `)[\w.-]*)(\\?["']?\s*[:=]\s*)(.*)$`),
		privateKey: regexp.MustCompile(`(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(-----END [A-Z ]*-----|$)`),
		login:      regexp.MustCompile(`://[^/\s:@]*:\S*@|://[^/\s]+@`),
		webhook:    regexp.MustCompile(`https://[^\s"']*hooks?[./][^\s"']*`),
		path:       regexp.MustCompile(`^/(etc|usr|var|opt|run)/[\w./-]+$`),
		mark:       regexp.MustCompile(`\[hidden#\d+\]`),
	}
	m.Learn(known...)
	return m
}

// Learn adds values to hide wherever they occur.
func (m *Masker) Learn(secrets ...string) {
	for _, secret := range secrets {
		if len(secret) >= shortestKnown && !slices.Contains(m.known, secret) {
			m.known = append(m.known, secret)
		}
	}
	// One secret may be a part of another.
	slices.SortStableFunc(m.known, func(a, b string) int { return len(b) - len(a) })
}

// Secret returns the mark of a value.
func (m *Masker) Secret(value string) string {
	if m.marks[value] == "" {
		m.marks[value] = fmt.Sprintf("[hidden#%d]", len(m.marks))
	}
	return m.marks[value]
}

func (m *Masker) isSecretName(name string) bool {
	return m.secretName.MatchString(name) && !m.publicName.MatchString(name)
}

func (m *Masker) isHarmless(value string) bool {
	value = strings.Trim(value, `"', `)
	return slices.Contains([]string{"", "true", "false", "null", "{", "{}", "[]"}, value) || m.path.MatchString(value)
}

// Value hides a value if its name looks secret, and otherwise the secrets in it.
func (m *Masker) Value(name, value string) string {
	if m.isSecretName(strings.TrimRight(name, "=: ")) && !m.isHarmless(value) {
		return m.Secret(value)
	}
	return m.Text(value)
}

// Text hides known values, private keys, logins in URLs, and whatever is assigned to a name that looks secret.
func (m *Masker) Text(text string) string {
	for _, secret := range m.known {
		if strings.Contains(text, secret) {
			text = strings.ReplaceAll(text, secret, m.Secret(secret))
		}
	}
	text = m.privateKey.ReplaceAllStringFunc(text, m.Secret)
	text = m.webhook.ReplaceAllStringFunc(text, m.Secret)
	text = m.login.ReplaceAllStringFunc(text, func(login string) string { return "://" + m.Secret(login) + "@" })
	lines := strings.Split(text, "\n")
	// The lines of a block or a list that is assigned to a secret name are indented further than this.
	blockIndent := -1
	for i, line := range lines {
		content := strings.TrimLeft(line, " \t")
		indent := len(line) - len(content)
		if blockIndent >= 0 && content == "" {
			continue
		}
		isItem := indent == blockIndent && strings.HasPrefix(content, "- ")
		if blockIndent >= 0 && (indent > blockIndent || isItem) {
			lines[i] = line[:indent] + m.Secret(content)
			continue
		}
		var opensBlock bool
		lines[i], opensBlock = m.line(line)
		blockIndent = -1
		if opensBlock {
			blockIndent = indent
		}
	}
	return strings.Join(lines, "\n")
}

func (m *Masker) line(line string) (masked string, opensBlock bool) {
	at := m.assignment.FindStringSubmatchIndex(line)
	if at == nil {
		return line, false
	}
	name, before, value := line[at[2]:at[3]], line[:at[5]], line[at[5]:]
	switch {
	case !m.isSecretName(name) || m.isHarmless(value) && len(value) > 0:
		rest, opens := m.line(value)
		return before + rest, opens
	case slices.Contains([]string{"", "|", "|-", "|+", ">", ">-", "[", `"""`, "'''"}, strings.TrimSpace(value)):
		return line, true
	}
	return before + m.Secret(value), false
}

// Finish turns the marks in a diff into words. Before is the masked text that the diff starts from.
func (m *Masker) Finish(before, diff string) string {
	return m.mark.ReplaceAllStringFunc(diff, func(mark string) string {
		if before == "" || strings.Contains(before, mark) {
			return "[hidden]"
		}
		return "[hidden, new]"
	})
}
