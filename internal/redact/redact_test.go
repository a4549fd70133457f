package redact

import (
	"strings"
	"testing"
)

func TestText(t *testing.T) {
	for text, want := range map[string]string{
		"password = 'a b'":                                                "password = [hidden]",
		`  "clientSecret": "a",`:                                          `  "clientSecret": [hidden]`,
		"run --v=2 --api-key=a":                                           "run --v=2 --api-key=[hidden]",
		"secretName: a, token: b":                                         "secretName: a, token: [hidden]",
		"url: https://user:a@example.com/x":                               "url: https://[hidden]@example.com/x",
		"url: https://example.com/?access_token=a":                        "url: https://example.com/?access_token=[hidden]",
		"token: |\n  a\n  b\nother: c":                                    "token: |\n  [hidden]\n  [hidden]\nother: c",
		"a\n-----BEGIN PRIVATE KEY-----\nb\n-----END PRIVATE KEY-----\nc": "a\n[hidden]\nc",
		"http://u:p@ss/word@example.com/x":                                "http://[hidden]@example.com/x",
		"password:\n  a\ntokens:\n- b\nother: c":                          "password:\n  [hidden]\ntokens:\n[hidden]\nother: c",
		"it is the-known-one":                                             "it is [hidden]",
		"short is an ordinary word":                                       "short is an ordinary word",
		`"authorization": {`:                                              `"authorization": {`,
		"automountServiceAccountToken: false":                             "automountServiceAccountToken: false",
		"password_env: NAME":                                              "password_env: NAME",
	} {
		m := New([]string{"the-known-one", "short"})
		if got := m.Finish("", m.Text(text)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestYAML(t *testing.T) {
	m := New(nil)
	got, err := m.YAML([]byte(`{"z": 1, "env": [{"name": "DB_PASSWORD", "value": "a"}, {"name": "LEVEL", "value": "2"}],
		"args": ["--token", "b", "--v", "3"], "pin": {"code": 1234}, "apiKeys": ["c"],
		"secrets": {"db": {"value": "d"}, "name": "shown"}}`),
		func(path []string, _ string) bool { return strings.Join(path, ".") == "pin.code" })
	const want = `apiKeys:
  - '[hidden]'
args:
  - --token
  - '[hidden]'
  - --v
  - "3"
env:
  - name: DB_PASSWORD
    value: '[hidden]'
  - name: LEVEL
    value: "2"
pin:
  code: '[hidden]'
secrets:
  db:
    value: '[hidden]'
  name: shown
z: 1
`
	if got = m.Finish("", got); err != nil || got != want {
		t.Errorf("%v:\n%s", err, got)
	}
}

func TestADiffShowsWhichSecretIsNew(t *testing.T) {
	m := New(nil)
	before := m.Value("token", "old") + m.Value("password", "same")
	if got := m.Finish(before, m.Value("password", "same")+" "+m.Value("token", "new")); got != "[hidden] [hidden, new]" {
		t.Error(got)
	}
}
