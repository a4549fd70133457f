//go:build lab && release

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func head(t *testing.T) string {
	return "commit " + execute(t.Context(), "", "", "git", "rev-parse", "--short=12", "HEAD").ok(t)
}

// Host 2 is the workstation here: a Debian that has never seen the checkout.
func TestReleasedPackage(t *testing.T) {
	execute(t.Context(), "../../dist", "", "sha256sum", "--check", "SHA256SUMS").ok(t)
	lab(t, "up", "2")
	c := newCluster(t, "ecw")
	key := c.run("", "sh", "-c", "cat ~/.ssh/id_ed25519").ok(t) + "\n"
	c.merge(t, "ssh_key_path: key")
	on(t, 2, "mkdir -m 700 /root/desk")
	t.Cleanup(func() { on(t, 2, "rm -r /root/desk; dpkg --purge slipway; test ! -e /usr/bin/slipway") })
	deb := must(os.ReadFile(must(filepath.Glob("../../dist/*_amd64.deb"))[0]))
	for name, content := range map[string]string{"slipway.deb": string(deb), "key": key, "cluster.yml": c.read(t, "cluster.yml")} {
		execute(t.Context(), "", content, "lab", "on", "2", "sh", "-c", `cat >"/root/desk/$0"`, name).ok(t)
	}
	contains(t, on(t, 2, "dpkg --install /root/desk/slipway.deb; slipway --version"), head(t))
	contains(t, on(t, 2, "zcat /usr/share/man/man1/slipway.1.gz"), ".TH slipway", "snapshot-restore")
	contains(t, on(t, 2, "cat /usr/share/doc/slipway/THIRD-PARTY-LICENSES.txt"), "== Go: LICENSE", "== helm.sh/helm/v4@", "Apache License")
	var sbom struct {
		Metadata   struct{ Tools []struct{ Hashes []any } }
		Components []struct{ Name string }
	}
	must(0, json.Unmarshal(must(os.ReadFile("../../dist/slipway_linux-amd64.cdx.json")), &sbom))
	contains(t, fmt.Sprint(sbom), "{{[{[]}]} ", "{helm.sh/helm/v4}", "{std}")
	same(t, "the completion", "plan", on(t, 2, `bash -c '. /usr/share/bash-completion/completions/slipway; COMP_WORDS=(slipway pl) COMP_CWORD=1; _slipway; echo $COMPREPLY'`))
	contains(t, on(t, 2, "cd /root/desk; slipway up; slipway version; slipway status"), "The cluster is ready", "Server Version: v1.")
}

func TestReleaseFromAClone(t *testing.T) {
	c := newCluster(t, "ecw")
	source := "file://" + must(filepath.Abs("../.."))
	execute(t.Context(), c.dir, "", "git", "clone", "--quiet", source, "clone").ok(t)
	// GOFLAGS is as Go has it by default.
	execute(t.Context(), filepath.Join(c.dir, "clone"), "", "env", "GOBIN="+c.dir, "GOFLAGS=-buildvcs=auto", "go", "install", "./cmd/slipway").ok(t)
	c.run("", "rm", "-r", "clone").ok(t)
	if version := c.run("", "./slipway", "--version").ok(t); !strings.HasSuffix(version, head(t)+")") {
		t.Errorf("%s is not of %s", version, head(t))
	}
	c.run("", "./slipway", "up").ok(t)
	c.members(t, "h1", "h1")
}
