// Package importer writes the files that an adoption starts from, for a cluster whose owner has no cluster.yml.
package importer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"gopkg.in/yaml.v3"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/adopt"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/rke"
	"github.com/slipway-k8s/slipway/internal/state"
)

const maxTerraformState = 256 << 20

// HasBegun reports whether Slipway has a state for the cluster.yml at path. RKE's state is then out of date.
func HasBegun(path string) bool {
	_, err := os.Stat(state.FilesBeside(path).State)
	return err == nil
}

// FromTerraform writes cluster.yml and RKE's state file from Terraform's state. It returns the resource's address.
func FromTerraform(path string, from io.Reader, address string) (string, error) {
	// PowerShell's > writes UTF-16.
	text := transform.NewReader(from, unicode.BOMOverride(transform.Nop))
	data, err := io.ReadAll(io.LimitReader(text, maxTerraformState+1))
	if err == nil && len(data) > maxTerraformState {
		err = fmt.Errorf("it is larger than %d MiB", maxTerraformState>>20)
	}
	var found rke.TerraformCluster
	if err == nil {
		found, err = rke.ParseTerraform(data, address)
	}
	if err != nil {
		return "", fmt.Errorf("Terraform's state: %w", err) //nolint:staticcheck // it is a name
	}
	stateFile := rke.StateFile(state.FilesBeside(path))
	if err := errors.Join(checkFree(path, found.ClusterFile), checkFree(stateFile, found.State)); err != nil {
		return "", err
	}
	return found.Address, errors.Join(
		state.WritePrivate(stateFile, found.State), state.WritePrivate(path, found.ClusterFile))
}

// checkFree refuses to write over a file that has other content.
func checkFree(path, content string) error {
	existing, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist), err == nil && string(existing) == content:
		return nil
	case err != nil:
		return err
	}
	return fmt.Errorf("%s exists, and differs from what would be written; nothing was changed\n"+
		"to use that file, leave out --tfstate and --from-host; "+
		"otherwise move it away, or name another file with --config", path)
}

// OneHost is a configuration that only says how to reach [USER@]HOST[:PORT]. The key file may be empty.
func OneHost(reader config.Reader, path, login, keyFile string) (*config.Config, error) {
	type node struct {
		Address string        `yaml:"address"`
		Port    string        `yaml:"port"`
		User    string        `yaml:"user"`
		KeyFile string        `yaml:"ssh_key_path"`
		Name    string        `yaml:"hostname_override,omitempty"`
		Roles   []config.Role `yaml:"role"`
	}
	// With every role, every place where RKE keeps its state is tried.
	n := node{Address: login, KeyFile: keyFile, Roles: []config.Role{config.ControlPlane, config.Etcd, config.Worker}}
	if at := strings.LastIndex(login, "@"); at >= 0 {
		n.User, n.Address = login[:at], login[at+1:]
	}
	if host, port, err := net.SplitHostPort(n.Address); err == nil {
		n.Address, n.Port = host, port
	}
	if strings.Contains(n.Address, ":") {
		n.Name = "host" // an IPv6 address is not a node's name
	}
	text, err := yaml.Marshal(struct{ Nodes []node }{[]node{n}})
	if err != nil {
		return nil, fmt.Errorf("write the host's settings: %w", err)
	}
	c, err := reader.Parse(path, text)
	if invalid, ok := errors.AsType[*config.InvalidError](err); ok {
		return nil, fmt.Errorf("--from-host %s: %s\nwrite it as USER@HOST or USER@HOST:PORT",
			login, strings.TrimPrefix(invalid.Problems[0].Path, "nodes[0].")+": "+invalid.Problems[0].Message)
	}
	return c, err
}

// FromHost writes the session's cluster.yml from RKE's state, which it finds through the session's one host.
// It returns where the state was.
func FromHost(ctx context.Context, s *observe.Session) (source string, err error) {
	if _, err := s.Connect(ctx, s.Nodes); err != nil {
		return "", err
	}
	source, theirs, err := adopt.FindState(ctx, s)
	if err != nil {
		return "", err
	}
	text, err := theirs.ClusterFile()
	if err == nil {
		err = checkFree(s.Config.Path(), text)
	}
	if err != nil {
		return "", err
	}
	return source, state.WritePrivate(s.Config.Path(), text)
}
