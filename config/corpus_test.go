package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// The corpus is public cluster files, kept beside the checkout. They are only read.
func TestCorpus(t *testing.T) {
	const dir = "../../shared/corpus"
	index, err := os.ReadFile(filepath.Join(dir, "expected.json"))
	if err != nil {
		t.Skip("there is no corpus at", dir)
	}
	var files map[string]struct {
		Nodes, Etcd, ControlPlane, Worker int
		Version                           string   `json:"kubernetes_version"`
		Plugin                            string   `json:"network_plugin"`
		Unknown                           []string `json:"unknown_keys"`
	}
	if err := json.Unmarshal(index, &files); err != nil || len(files) == 0 {
		t.Fatal("cannot read the index: ", err)
	}
	for name, want := range files {
		t.Run(name, func(t *testing.T) {
			c, err := Load(filepath.Join(dir, name))
			if c == nil {
				t.Fatal(err)
			}
			if want.Version == "" && c.lines["system_images.kubernetes"] > 0 {
				want.Version = c.KubernetesVersion // TestVersionFromRKEsImage covers these
			}
			got := []int{len(c.Nodes), len(c.NodesWith(Etcd)), len(c.NodesWith(ControlPlane)), len(c.NodesWith(Worker))}
			if !slices.Equal(got, []int{want.Nodes, want.Etcd, want.ControlPlane, want.Worker}) ||
				c.KubernetesVersion != want.Version || c.Network.Plugin != cmp.Or(want.Plugin, "flannel") {
				t.Errorf("got %v, %q and %q; want %+v", got, c.KubernetesVersion, c.Network.Plugin, want)
			}
			problems := c.Warnings()
			if invalid, ok := errors.AsType[*InvalidError](err); ok {
				problems = append(problems, invalid.Problems...)
			}
			for _, path := range want.Unknown {
				if !slices.ContainsFunc(problems, func(p Problem) bool { return p.Path == path && p.Line > 0 }) {
					t.Errorf("%s is not reported", path)
				}
			}
			for _, p := range problems {
				if (strings.Contains(p.Message, "unknown key") || strings.Contains(p.Message, "misplaced")) && !slices.Contains(want.Unknown, p.Path) {
					t.Errorf("RKE knows this: %s", p)
				}
			}
		})
	}
}
