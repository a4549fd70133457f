package main

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/slipway-k8s/slipway/cluster"
	"github.com/slipway-k8s/slipway/test/standin"
)

// The hosts are stand-ins. The lab runs this program on real hosts.
func TestTheExampleMakesAClusterAndRemovesNoNode(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	hosts, path := standin.New(t, 2), filepath.Join(t.TempDir(), "cluster.yml")
	runWith := func(roles string) error {
		if err := os.WriteFile(path, []byte(hosts.Nodes(roles)), 0o600); err != nil {
			t.Fatal(err)
		}
		return run(path)
	}
	if err := runWith("ecw w"); err != nil {
		t.Fatal(err)
	}
	err := runWith("ecw")
	if _, refused := errors.AsType[*cluster.ConsentError](err); !refused {
		t.Errorf("without h2, got %v", err)
	}
	if hosts.Host(2).Containers()["kubelet"] == "" {
		t.Error("h2 has no kubelet")
	}
}
