// Package phasetest builds the input of phases for unit tests. Only tests import it.
package phasetest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/services"
)

// Config parses a cluster.yml whose node hN has the roles in the Nth word: e for etcd, c for controlplane and
// w for worker. The word "-" leaves the node out. More is appended to the file.
func Config(t testing.TB, roles, more string) *config.Config {
	t.Helper()
	text := "ingress: {provider: none}\nmonitoring: {provider: none}\nnodes:\n"
	for i, letters := range strings.Fields(roles) {
		if letters == "-" {
			continue
		}
		names := strings.NewReplacer("e", "etcd,", "c", "controlplane,", "w", "worker,").Replace(letters)
		text += fmt.Sprintf("- {address: 192.0.2.%d, hostname_override: h%[1]d, user: u, role: [%s]}\n", i+1, names)
	}
	c, err := config.Parse("cluster.yml", []byte(text+more))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// EmptyHost is what a host with Docker and nothing else shows.
func EmptyHost(address string) *actual.Host {
	ip := netip.MustParseAddr(address)
	return &actual.Host{
		Info:       docker.Info{Version: "28.5.2", OS: "linux", CgroupDriver: "systemd"},
		Containers: map[string]docker.Container{}, Images: docker.ImageSet{}, Unhealthy: map[string]string{},
		Facts: &hosts.Facts{
			Address: ip, Addresses: []netip.Addr{ip}, Listening: map[hosts.Port]bool{}, Exists: map[string]bool{},
			Contents: map[string]string{}, Files: map[string]string{},
			Nameservers: map[string][]string{services.HostResolvConf: {"192.0.2.53"}},
		},
	}
}

// NewCluster is the input of a first run on empty hosts. The arguments are those of [Config].
func NewCluster(t testing.TB, roles, more string) phase.Input {
	t.Helper()
	c := Config(t, roles, more)
	seen := actual.Cluster{Hosts: map[string]*actual.Host{}}
	for _, n := range c.Nodes {
		seen.Hosts[n.Name] = EmptyHost(n.Address)
	}
	return Input(t, c, seen)
}

// Input is the input of a run that has observed a cluster. It has no control plane, members or changes.
func Input(t testing.TB, c *config.Config, seen actual.Cluster) phase.Input {
	t.Helper()
	d, err := desired.Build(c, seen, desired.Request{}, desired.Constraints{Config: c}, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	return phase.NewInput(d, seen, nil, phase.Options{})
}

// Steps lists the steps of a plan in one line.
func Steps(p plan.Plan) string {
	var all []string
	for s := range p.Steps() {
		d := s.Describe()
		all = append(all, strings.TrimSpace(d.Host+" "+d.String()))
	}
	return strings.Join(all, "; ")
}

// WantError fails the test unless the error contains a text. With an empty text, it wants no error.
func WantError(t testing.TB, err error, text string) {
	t.Helper()
	switch {
	case text == "" && err != nil:
		t.Errorf("want no error, got: %v", err)
	case text != "" && (err == nil || !strings.Contains(err.Error(), text)):
		t.Errorf("want an error with %q, got: %v", text, err)
	}
}

// NoReport discards a step's progress.
func NoReport(int64, int64, string) {}

// LocalShell is a [docker.Shell] that runs the script with this machine's /bin/sh. Give it only temporary folders.
func LocalShell(ctx context.Context, script string, args []string, stdin io.Reader, stdout io.Writer) error {
	command := exec.CommandContext(ctx, "/bin/sh", append([]string{"-ec", script, "sh"}, args...)...)
	command.Stdin, command.Stdout = stdin, stdout
	return command.Run()
}

// WriteFiles writes files, by their paths below a folder.
func WriteFiles(t testing.TB, dir string, contents map[string]string) {
	t.Helper()
	for name, content := range contents {
		file := filepath.Join(dir, name)
		err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, []byte(content), 0o600))
		if err != nil {
			t.Fatal(err)
		}
	}
}

// List names the entries of a folder in one line.
func List(t testing.TB, dir string) string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return strings.Join(names, " ")
}

// Calls records what a stand-in is asked to do.
type Calls struct {
	// Fails, if set, is the call that returns an error.
	Fails string
	made  []string
}

// Record notes a call, and returns its error.
func (c *Calls) Record(call string) error {
	c.made = append(c.made, call)
	if call == c.Fails {
		return errors.New(call + " failed")
	}
	return nil
}

// Want fails the test unless exactly these calls were made, in this order.
func (c *Calls) Want(t testing.TB, calls string) {
	t.Helper()
	if got := strings.Join(c.made, ", "); got != calls {
		t.Errorf("the calls are %q, want %q", got, calls)
	}
}
