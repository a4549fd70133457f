package state

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// Files are the workstation's files of one cluster.
type Files struct {
	State, Kubeconfig string

	Certificates string // a folder
	Seal         Seal
}

// FilesBeside names the files that belong to a cluster.yml.
func FilesBeside(configPath string) Files {
	dir, name := filepath.Split(configPath)
	stem := filepath.Join(dir, strings.TrimSuffix(name, filepath.Ext(name)))
	return Files{
		State: stem + ".slipstate", Kubeconfig: filepath.Join(dir, "kube_config_"+name), Certificates: stem + "_certs",
	}
}

// Previous is the state as it was before its last change.
func (f Files) Previous() string { return f.State + ".previous" }

// Load returns nil if there is no state. A state file that cannot be read is an error, never "no state".
func (f Files) Load() (*State, error) { return new(Cache).Load(f) }

// A Cache spares a run from decoding the same file again, which checks every key.
type Cache struct {
	sum   [sha256.Size]byte
	state *State
}

// Load is [Files.Load]. The caller must not change the state.
func (c *Cache) Load(f Files) (*State, error) {
	data, err := os.ReadFile(f.State)
	if _, linkErr := os.Lstat(f.State); errors.Is(err, fs.ErrNotExist) && linkErr != nil {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("read the state: %w", err)
	}
	sum := sha256.Sum256(data)
	if sum == c.sum {
		return c.state, nil
	}
	s, err := f.Seal.Decode(data)
	if _, newer := errors.AsType[*NewerError](err); newer || errors.Is(err, ErrSealed) {
		return nil, fmt.Errorf("cannot use the state %s: %w", f.State, err)
	} else if err != nil {
		return nil, fmt.Errorf("cannot use the state %s: %w\n"+
			"`slipway util get-state-file` fetches the hosts' copy, "+
			"and keeps this file under another name", f.State, err)
	}
	c.sum, c.state = sum, s
	return s, nil
}

// Unsealed reports whether the state should be encrypted, and is not yet.
func (f Files) Unsealed() bool {
	data, err := os.ReadFile(f.State)
	return err == nil && f.Seal.identities != nil && !sealed(data)
}

// CheckSeal refuses to replace an encrypted state with an unencrypted state, because the file may be in git.
func (f Files) CheckSeal() error {
	if data, _ := os.ReadFile(f.State); sealed(data) && f.Seal.identities == nil {
		return fmt.Errorf("cannot replace the state %s: %w", f.State, ErrSealed)
	}
	return nil
}

// Save replaces the state, and keeps the previous state.
func (f Files) Save(s *State) error {
	old, err := os.ReadFile(f.State)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return fmt.Errorf("read the state: %w", err)
	case sealed(old):
		err = WritePrivate(f.Previous(), string(old))
	case string(old) == s.Encode() && !f.Unsealed():
		return nil
	default:
		err = f.write(f.Previous(), string(old))
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return f.write(f.State, s.Encode())
}

func (f Files) write(path, plain string) error {
	content, err := f.Seal.close(plain)
	if err != nil {
		return err
	}
	return WritePrivate(path, content)
}

// KeepCopy copies the state, if there is one, to a name that no run uses, and returns that name.
func (f Files) KeepCopy() (string, error) {
	content, err := os.ReadFile(f.State)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	aside := asideName(f.State)
	return aside, WritePrivate(aside, string(content))
}

func asideName(path string) string {
	return path + ".before-" + time.Now().UTC().Format("20060102T150405.000Z")
}

// SetAside renames a file, if there is one, and returns its new name.
func SetAside(path string) (string, error) {
	aside := asideName(path)
	if err := os.Rename(path, aside); errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	return aside, nil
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

// DeleteKubeconfig is [Files.Delete] for a cluster whose data stays.
func (f Files) DeleteKubeconfig() error {
	if err := os.Remove(f.Kubeconfig); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Retire is [Files.Delete], but keeps the state under a name that no run uses, and returns that name.
func (f Files) Retire(s *State) (string, error) {
	path := f.State + ".removed-" + s.ClusterID
	if err := f.write(path, s.Encode()); err != nil {
		return "", err
	}
	return path, f.Delete()
}

// WritePrivate replaces a file atomically. Only the owner can read the new file.
func WritePrivate(path, content string) error { return CopyPrivate(path, strings.NewReader(content)) }

// CopyPrivate is [WritePrivate] for a stream.
func CopyPrivate(path string, content io.Reader) error {
	return FillPrivate(path, func(to io.Writer) error { _, err := io.Copy(to, content); return err })
}

// FillPrivate is [WritePrivate] for what a function writes.
func FillPrivate(path string, fill func(io.Writer) error) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	temp, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	defer os.Remove(temp.Name())
	err = errors.Join(fill(temp), temp.Sync(), temp.Close())
	if err == nil {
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
