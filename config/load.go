package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"syscall"
)

// A Reader reads cluster files. The zero value works.
type Reader struct {
	// Strict reports an error for each key that is unknown, is repeated or has no effect.
	Strict bool
	// Local replaces the nodes with this machine, in every role. The file need not exist.
	Local bool
	// SSHUser, if set, returns the user for a host that has no user in cluster.yml.
	SSHUser func(address string) string
	// Overlays are the paths of files to merge over the cluster file, in this order.
	Overlays []string
	// SkipReferences reads no variable and no file that the text names. It is for a text that is only shown.
	SkipReferences bool
}

// Load reads a cluster.yml, as [Reader.Parse] does.
func Load(path string) (*Config, error) { return Reader{}.Load(path) }

// Parse is [Reader.Parse] with no options.
func Parse(path string, data []byte) (*Config, error) { return Reader{}.Parse(path, data) }

// Load reads a cluster.yml, as [Reader.Parse] does.
func (o Reader) Load(path string) (*Config, error) {
	file, err := os.Open(path)
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && o.Local:
		return o.Parse(path, nil)
	case missing:
		return nil, fmt.Errorf("%w: go to the cluster's folder, or name its file with --config; "+
			"for a new cluster, `slipway config` creates the file", err)
	case err != nil:
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if errors.Is(err, syscall.EISDIR) {
		return nil, fmt.Errorf("%w: name the file in it, such as %s", err, filepath.Join(path, "cluster.yml"))
	}
	if err != nil {
		return nil, err
	}
	return o.Parse(path, data)
}

// Parse reads the text of a cluster.yml that belongs at path, fills in its
// defaults and validates it. Mistakes come back together in an [InvalidError];
// if the text was YAML at all, so does the Config, which is then for display only.
func (o Reader) Parse(path string, data []byte) (*Config, error) {
	r := newReport(append([]string{path}, o.Overlays...))
	r.sshUser = o.SSHUser
	root := r.readYAML(data)
	if root != nil {
		root, path = r.applyOverlays(root)
	}
	if root == nil {
		return nil, r.invalid()
	}
	c := &Config{path: path, files: r.files, local: o.Local, lines: r.lines}
	r.decode(root, reflect.ValueOf(c).Elem(), "")
	if o.Local {
		if len(c.Nodes) > 0 {
			r.advisef("nodes", "are not used: with --local, the one node is this machine")
		}
		c.Nodes = []Node{{Address: "127.0.0.1", Name: "localhost", Roles: []Role{ControlPlane, Etcd, Worker}}}
		if c.Services.Etcd.External() {
			c.Nodes[0].Roles = []Role{ControlPlane, Worker}
		}
	}
	c.fillEmptyPools()
	c.readReferences(r, o.SkipReferences)
	c.applyPools(r)
	c.dropRKEImages(r)
	c.takeKeysFromFlags(r)
	c.fillDefaults()
	r.reportReplacedZeros()
	c.validate(r)
	c.warnings = r.placed(slices.DeleteFunc(r.warnings, func(p Problem) bool {
		if o.Strict && !p.advice {
			r.errors = append(r.errors, p)
		}
		return o.Strict && !p.advice
	}))
	if len(r.errors) > 0 {
		return c, r.invalid()
	}
	return c, nil
}
