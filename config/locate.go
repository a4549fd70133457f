package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Locate finds a file or folder that cluster.yml names. A relative path is looked for beside cluster.yml and each of
// its overlays, and in the current folder, where RKE looked. It is an error if these are different files.
// A path that is in none of these places is returned as it is, for the reader to report.
func (c *Config) Locate(name string) (string, error) {
	if name == "" || filepath.IsAbs(name) || strings.HasPrefix(name, "~") {
		return name, nil
	}
	var found *candidate
	for _, next := range c.candidates(name) {
		info, err := os.Stat(next.path)
		switch {
		case errors.Is(err, fs.ErrNotExist), err != nil && next.beside == "":
		case err != nil:
			return "", err
		case found == nil:
			next.info, found = info, next
		case !os.SameFile(found.info, info):
			return "", ambiguous(name, found, next)
		}
	}
	if found == nil {
		return name, nil
	}
	return found.path, nil
}

// A candidate is one thing that a relative path may mean.
type candidate struct {
	path   string
	beside string // the cluster file or the overlay; empty for the current folder
	info   fs.FileInfo
}

func (c *Config) candidates(name string) []*candidate {
	var all []*candidate
	for _, file := range c.files {
		all = append(all, &candidate{path: filepath.Join(filepath.Dir(file), name), beside: file})
	}
	return append(all, &candidate{path: name})
}

func ambiguous(name string, first, second *candidate) error {
	firstPath, firstErr := filepath.Abs(first.path)
	secondPath, secondErr := filepath.Abs(second.path)
	if err := errors.Join(firstErr, secondErr); err != nil {
		return err
	}
	if second.beside != "" {
		return fmt.Errorf("%s could mean %s, beside %s, or %s, beside %s\nrename one of the two",
			name, firstPath, first.beside, secondPath, second.beside)
	}
	return fmt.Errorf("%s could mean %s, beside %s, or %s, in the current folder\n"+
		"run Slipway in the folder of %[3]s, or write an absolute path", name, firstPath, first.beside, secondPath)
}

// Invalid returns an [InvalidError] for a mistake in what a key names, such as a manifest, at that key's line.
func (c *Config) Invalid(mistakes map[string]error) error {
	if len(mistakes) == 0 {
		return nil
	}
	r := &report{files: c.files, lines: c.lines}
	for path, err := range mistakes {
		r.errorf(path, "%v", err)
	}
	return r.invalid()
}
