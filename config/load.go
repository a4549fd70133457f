package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"regexp"
	"strconv"

	"gopkg.in/yaml.v3"
)

// Load reads a cluster.yml, as [Parse] does.
func Load(path string) (*Config, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: write one, or name another with --config", err)
	} else if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// Parse reads the text of a cluster.yml that belongs at path, fills in its
// defaults and validates it. Mistakes come back together in an [InvalidError];
// if the text was YAML at all, so does the Config, which is then for display only.
func Parse(path string, data []byte) (*Config, error) {
	var root yaml.Node
	if err := yaml.Unmarshal(data, &root); err != nil {
		return nil, &InvalidError{path, Problems{syntaxProblem(err)}}
	}
	r := &report{lines: map[string]int{}, unreadable: map[string]bool{}}
	c := &Config{path: path, lines: r.lines}
	if len(root.Content) > 0 {
		r.decode(root.Content[0], reflect.ValueOf(c).Elem(), "")
	}
	c.fillDefaults()
	c.validate(r)
	c.warnings = r.warnings.sorted()
	if len(r.errors) > 0 {
		return c, &InvalidError{path, r.errors.sorted()}
	}
	return c, nil
}

func syntaxProblem(err error) Problem {
	parts := regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`).FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1])
	return Problem{Line: line, Message: "this is not valid YAML: " + parts[2]}
}
