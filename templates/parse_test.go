package templates

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestEveryFormThatKubectlReads(t *testing.T) {
	const (
		a     = `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a"}}`
		b     = `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"b"}}`
		plain = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: b}\n"
	)
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(plain, "\n", "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	exported := "uid: x, resourceVersion: '7', creationTimestamp: '2024-01-01T00:00:00Z', managedFields: [{manager: m}]}\nstatus: {a: b}"
	for name, text := range map[string]string{
		"plain":           plain,
		"UTF-16":          wide,
		"CR":              strings.ReplaceAll(plain, "\n", "\r"),
		"end marks":       strings.Replace(plain, "---", "... # the end", 1) + "...\n",
		"UTF-8 mark":      "\ufeff" + plain,
		"empty documents": "---\n# nothing\n---\n" + plain + "---\n",
		"JSON stream":     a + "\n" + b,
		"list":            `{"apiVersion":"v1","kind":"List","items":[` + a + "," + b + "]}",
		"typed list":      `{"apiVersion":"v1","kind":"ConfigMapList","items":[{"metadata":{"name":"a"}},{"metadata":{"name":"b"}}]}`,
		"exported":        strings.Replace(plain, "a}", "a, "+exported, 1),
	} {
		objects, err := Parse([]byte(text))
		if err != nil || len(objects) != 2 || string(objects[0].JSON) != a || string(objects[1].JSON) != b {
			t.Errorf("%s: got %v and %v", name, objects, err)
		}
	}
}

func TestABadManifestIsRefusedAndNotQuoted(t *testing.T) {
	for text, says := range map[string]string{
		"kind: [":                              "line 1",
		"```yaml\nkind: Secret\n```\n":         "line 1 of the manifest: this line is a Markdown fence",
		"kind:\u00a0Secret\napiVersion: v1\n":  "line 1 of the manifest: this line has a non-breaking space",
		"kind: Secret\nmetadata:\n\tname: a\n": "line 3 of the manifest: this line is indented with a tab",
		"data: {password: hunter2}":            "not a Kubernetes object",
		"apiVersion: v1\nkind: Secret\n":       "metadata.name",
		"kind: Secret\nmetadata: {name: a}":    "apiVersion",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
