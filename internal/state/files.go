package state

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Files are the workstation's files of one cluster.
type Files struct {
	State, Kubeconfig string
	RKEState          string
}

// FilesBeside names the files that belong to a cluster.yml.
func FilesBeside(configPath string) Files {
	dir, name := filepath.Split(configPath)
	stem := filepath.Join(dir, strings.TrimSuffix(name, filepath.Ext(name)))
	return Files{State: stem + ".slipstate", Kubeconfig: filepath.Join(dir, "kube_config_"+name), RKEState: stem + ".rkestate"}
}

// Previous is the state as it was before its last change.
func (f Files) Previous() string { return f.State + ".previous" }

// Load returns nil if there is no state. One that cannot be read is an error, never "no state".
func (f Files) Load() (*State, error) {
	data, err := os.ReadFile(f.State)
	if _, linkErr := os.Lstat(f.State); errors.Is(err, fs.ErrNotExist) && linkErr != nil {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("read the state: %w", err)
	}
	s, err := Decode(data)
	if _, newer := errors.AsType[*NewerError](err); newer {
		return nil, fmt.Errorf("cannot use the state %s: %w", f.State, err)
	} else if err != nil {
		return nil, fmt.Errorf("cannot use the state %s: %w\nput back a good copy, such as %s", f.State, err, f.Previous())
	}
	return s, nil
}

// Save replaces the state, and keeps the one before.
func (f Files) Save(s *State) error {
	encoded := s.Encode()
	switch old, err := os.ReadFile(f.State); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return fmt.Errorf("read the state: %w", err)
	case string(old) == encoded:
		return nil
	default:
		if err := WritePrivate(f.Previous(), string(old)); err != nil {
			return err
		}
	}
	return WritePrivate(f.State, encoded)
}

// Delete removes the files of a cluster that is gone.
func (f Files) Delete() error {
	for _, path := range []string{f.Kubeconfig, f.Previous(), f.State} {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// Retire is [Files.Delete], but keeps the state under a name that no run uses, and returns that.
func (f Files) Retire(s *State) (string, error) {
	path := f.State + ".removed-" + s.ClusterID
	if err := WritePrivate(path, s.Encode()); err != nil {
		return "", err
	}
	return path, f.Delete()
}

// WritePrivate replaces a file, whole or not at all, with one that only its owner reads.
func WritePrivate(path, content string) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	temp, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	defer os.Remove(temp.Name())
	_, err = temp.WriteString(content)
	if err = errors.Join(err, temp.Sync(), temp.Close()); err == nil {
		err = os.Rename(temp.Name(), path)
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	// Not every system can sync a folder, and the file is whole either way.
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_, _ = dir.Sync(), dir.Close()
	}
	return nil
}
