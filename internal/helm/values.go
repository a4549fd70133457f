package helm

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/slipway-k8s/slipway/config"
)

// A valueTree has no Go type, because each chart has its own.
type valueTree = map[string]any

// MergeValues returns a chart's values_files, values and values_env as one object.
func MergeValues(c *config.Config, wanted config.Chart) (config.Object, error) {
	if len(wanted.ValuesFiles)+len(wanted.ValuesEnv) == 0 {
		return wanted.Values, nil
	}
	all := valueTree{}
	for _, name := range wanted.ValuesFiles {
		values, err := readValues(c, name)
		if err != nil {
			return "", fmt.Errorf("values_files: %w", err)
		}
		all = loader.MergeMaps(all, values)
	}
	inline, err := loader.LoadValues(strings.NewReader(string(wanted.Values)))
	if err != nil {
		return "", err
	}
	all = loader.MergeMaps(all, inline)
	for key, value := range wanted.EnvValues() {
		all = loader.MergeMaps(all, treeWith(config.SplitValuePath(key), string(value)))
	}
	encoded, err := json.Marshal(all)
	return config.Object(encoded), err
}

func readValues(c *config.Config, name string) (valueTree, error) {
	content, err := c.ReadFile(name)
	if err == nil {
		content, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	}
	if err != nil {
		return nil, err
	}
	values, err := loader.LoadValues(bytes.NewReader(content))
	if err == nil {
		return values, nil
	}
	if slip, found := config.FindEditorSlip(string(content), 0); found {
		err = errors.New(slip.String())
	}
	return nil, fmt.Errorf("%s: %w", name, err)
}

func treeWith(path []string, value string) valueTree {
	if len(path) == 1 {
		return valueTree{path[0]: value}
	}
	return valueTree{path[0]: treeWith(path[1:], value)}
}

// secretLabel marks a value that has come from the environment. Helm keeps a release's labels through its upgrades, so
// the old value stays secret after it is dropped from values_env.
func secretLabel(path []string) string {
	return fmt.Sprintf("slipway-k8s.github.io/secret-%.8x", sha256.Sum256([]byte(strings.Join(path, "\x00"))))
}

func (c Chart) labels() map[string]string {
	labels := map[string]string{sumLabel: c.Sum}
	for _, key := range slices.Sorted(maps.Keys(c.ValuesEnv)) {
		labels[secretLabel(config.SplitValuePath(key))] = "true"
	}
	return labels
}

// SecretValues returns a function that is true of each value that comes from the environment, or did in the installed
// release, which may be nil.
func (c Chart) SecretValues(installed *Installed) func(path []string) bool {
	labels := c.labels()
	if installed != nil {
		maps.Copy(labels, installed.labels)
	}
	return func(path []string) bool { return labels[secretLabel(path)] != "" }
}
