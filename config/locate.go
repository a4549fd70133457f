package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Locate finds a file or folder that cluster.yml names. A relative path is looked for beside cluster.yml,
// and in the current folder, where RKE looked. It is an error if these are two different files.
// A path that is in neither place is returned as it is, for the reader to report.
func (c *Config) Locate(name string) (string, error) {
	if name == "" || filepath.IsAbs(name) || strings.HasPrefix(name, "~") {
		return name, nil
	}
	beside := filepath.Join(filepath.Dir(c.path), name)
	besideInfo, err := os.Stat(beside)
	if errors.Is(err, fs.ErrNotExist) {
		return name, nil
	} else if err != nil {
		return "", err
	}
	hereInfo, err := os.Stat(name)
	if err != nil || os.SameFile(besideInfo, hereInfo) {
		return beside, nil
	}
	here, hereErr := filepath.Abs(name)
	beside, besideErr := filepath.Abs(beside)
	if err := errors.Join(hereErr, besideErr); err != nil {
		return "", err
	}
	return "", fmt.Errorf("%s could mean %s, beside %s, or %s, in the current folder\n"+
		"run Slipway in the folder of %[3]s, or write an absolute path", name, beside, c.path, here)
}

// Invalid returns an [InvalidError] for a mistake in what a key names, such as a manifest, at that key's line.
func (c *Config) Invalid(mistakes map[string]error) error {
	if len(mistakes) == 0 {
		return nil
	}
	r := &report{lines: c.lines}
	for path, err := range mistakes {
		r.errorf(path, "%v", err)
	}
	return &InvalidError{c.path, r.errors.sorted()}
}
