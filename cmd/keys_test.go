package cmd

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/config"
)

var update = flag.Bool("update", false, "rewrite docs/keys.md")

func reference() string {
	var honoured, foreign strings.Builder
	var messages []string
	paths := map[string][]string{}
	cell := strings.NewReplacer("|", `\|`).Replace
	var walk func(keys []config.Key, parent string)
	walk = func(keys []config.Key, parent string) {
		for _, key := range keys {
			path, kind := parent+key.Name, key.Type
			if kind == "" {
				if paths[key.Doc] = append(paths[key.Doc], "`"+path+"`"); len(paths[key.Doc]) == 1 {
					messages = append(messages, key.Doc)
				}
				continue
			}
			if key.Of != "" {
				kind += " of " + key.Of + "s"
			}
			fmt.Fprintf(&honoured, "| `%s` | %s | %s | %s |\n", path, kind, key.Default, cell(key.Doc))
			path += map[string]string{"list": "[]", "map": ".NAME"}[key.Type]
			walk(key.Keys, path+".")
		}
	}
	walk(config.Keys(), "")
	for _, message := range messages {
		fmt.Fprintf(&foreign, "| %s | %s |\n", strings.Join(paths[message], ", "), cell(message))
	}
	return "# Keys of cluster.yml\n\n<!-- Generated from the config package: go test ./cmd -run Reference -update -->\n\n" +
		"An object is in Kubernetes' own format.\n\n| Key | Type | Default | Meaning |\n|---|---|---|---|\n" + honoured.String() +
		"\n## RKE's keys that Slipway does not honour\n\n| Keys | When in use, Slipway says |\n|---|---|\n" + foreign.String()
}

func TestReferenceIsCurrent(t *testing.T) {
	const path = "../docs/keys.md"
	if *update {
		if err := os.WriteFile(path, []byte(reference()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if page, _ := os.ReadFile(path); string(page) != reference() {
		t.Error("docs/keys.md is out of date: go test ./cmd -run Reference -update")
	}
}

func TestEveryKeyIsDocumented(t *testing.T) {
	var walk func(keys []config.Key)
	walk = func(keys []config.Key) {
		for _, key := range keys {
			if walk(key.Keys); key.Doc == "" {
				t.Errorf("%s has no doc tag", key.Name)
			}
		}
	}
	walk(config.Keys())
}

func TestTheManualsExamplesAreValid(t *testing.T) {
	for _, path := range []string{
		"../README.md", "../docs/configuration.md", "../docs/ssh.md", "../docs/pools.md", "../docs/files.md",
		"../docs/secrets.md", "../docs/pull-requests.md",
	} {
		page, err := os.ReadFile(path)
		_, rest, found := strings.Cut(string(page), "```yaml\n")
		example, _, _ := strings.Cut(rest, "```")
		if err != nil || !found {
			t.Fatalf("%s has no example: %v", path, err)
		}
		if _, err := (config.Reader{Strict: true}).Parse(path, []byte(example)); err != nil {
			t.Error(err)
		}
	}
}
