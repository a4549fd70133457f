package services_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

func TestCalicosOtherPluginsAreListedUnlessTheHostHasThem(t *testing.T) {
	for plugin, want := range map[string]string{"canal": "/opt/cni/bin/tuning\n", "calico": "/opt/cni/bin/tuning\n", "flannel": ""} {
		host := t.TempDir()
		phasetest.WriteFiles(t, host, map[string]string{"opt/cni/bin/flannel": "the admin's"})
		command := phasetest.NewCluster(t, "ecw", "network: {plugin: "+plugin+"}").Desired.Plugins().Installer.Command
		script, later, list := strings.ReplaceAll(command[2], "/host", host), command[5], filepath.Join(host, "list")
		for range 2 {
			if _, err := docker.Shell(phasetest.LocalShell).Script(t.Context(), script, list, later); err != nil {
				t.Fatal(err)
			}
		}
		if got, err := os.ReadFile(list); string(got) != want || err != nil {
			t.Errorf("%s: want %q, got %q and %v", plugin, want, got, err)
		}
	}
}
