//go:build linux

package prepare

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/firewall"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

// standInShell runs scripts in a temporary folder, with stand-ins for some programs.
// Each stand-in adds its arguments to "calls".
func standInShell(t *testing.T, programs map[string]string) (shell firewall.Shell, dir string) {
	t.Helper()
	dir = t.TempDir()
	for name, body := range programs {
		content := "#!/bin/sh\necho \"$*\" >>calls\n" + body + "\n"
		phasetest.WantError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o700), "")
	}
	return func(ctx context.Context, script string, args ...string) (string, error) {
		command := exec.CommandContext(ctx, "/bin/sh", append([]string{"-euc", script, "sh"}, args...)...)
		command.Dir, command.Env = dir, []string{"PATH=" + dir + ":/usr/bin:/bin", "TMPDIR=" + dir}
		out, err := command.Output()
		if exit, ok := errors.AsType[*exec.ExitError](err); ok {
			return "", &docker.ExitError{Code: exit.ExitCode(), Output: string(exit.Stderr)}
		}
		return string(out), err
	}, dir
}

func TestAnInstallationWaitsForTheLockAndGoesOnWithoutADeadSource(t *testing.T) {
	const install = "install -q -y --no-install-recommends --no-upgrade --no-remove docker.io\n"
	// The first update and the first installation find the lock taken. The other updates find a dead source.
	shell, dir := standInShell(t, map[string]string{"apt-get": `
		[ -e "$1" ] || { touch "$1"; echo "E: Could not get lock"; exit 100; }
		[ "$1" = install ]`})
	step, waits := newStep("install", "", "", "", installScript, "apt-get", "docker.io"), 0
	phasetest.WantError(t, step.run(t.Context(), shell, func(int64, int64, string) { waits++ }), "")
	same(t, "the calls", read(t, dir+"/calls"), "update -q\nupdate -q\n"+install+"update -q\n"+install)
	if waits != 2 {
		t.Errorf("%d waits were reported", waits)
	}
}

func TestAFailedInstallationShowsWhyAndTheFix(t *testing.T) {
	shell, dir := standInShell(t, map[string]string{"dnf": "echo No match for argument; exit 1"})
	step := newStep("install", "", "", "the fix", installScript, "dnf", "docker-ce")
	err := step.run(t.Context(), shell, phasetest.NoReport)
	phasetest.WantError(t, err, "No match for argument\n\nthe fix")
	same(t, "the calls", read(t, dir+"/calls"), "install -y docker-ce\n")
}

func TestAUnitThatNamesNoTargetIsStillStartedAtBoot(t *testing.T) {
	for state, want := range map[string]bool{"enabled": false, "static": true} {
		shell, dir := standInShell(t, map[string]string{"systemctl": "echo " + state})
		_, err := shell(t.Context(), enableDockerScript)
		phasetest.WantError(t, err, "")
		if calls := read(t, dir+"/calls"); strings.Contains(calls, "add-wants multi-user.target") != want {
			t.Errorf("%s: %s", state, calls)
		}
	}
}

func TestASysctlIsNeverLowered(t *testing.T) {
	shell, dir := standInShell(t, nil)
	phasetest.WriteFiles(t, dir, map[string]string{"low": "128\n", "high": "65536\n"})
	_, err := shell(t.Context(), raiseSysctlsScript, "low", "8192", "high", "8192")
	phasetest.WantError(t, err, "")
	same(t, "the values", read(t, dir+"/low")+read(t, dir+"/high"), "8192\n65536\n")
}

func TestAWrittenFileNeedsNoSecondWrite(t *testing.T) {
	shell, dir := standInShell(t, nil)
	path, lines := dir+"/conf.d/file", []string{"[keyfile]", "a+=b*;$c"}
	facts := &Facts{Files: map[string]string{}}
	phasetest.WantError(t, writeSteps(facts, path, "", lines)[0].run(t.Context(), shell, phasetest.NoReport), "")
	facts.Files[path] = read(t, path)
	if again := writeSteps(facts, path, "", lines); again != nil {
		t.Errorf("the file has %q", facts.Files[path])
	}
	phasetest.WantError(t, writeSteps(facts, path, "", nil)[0].run(t.Context(), shell, phasetest.NoReport), "")
	same(t, "what is left", phasetest.List(t, dir+"/conf.d"), "")
}

func TestThePasswordIsAskedOnceForEachUser(t *testing.T) {
	var asked []string
	ask := askOnce(func(user string) ([]byte, error) {
		asked = append(asked, user)
		return []byte("of " + user), nil
	})
	for _, user := range []string{"a", "b", "a"} {
		password, err := ask(user)
		phasetest.WantError(t, err, "")
		same(t, "the password", string(password), "of "+user)
	}
	same(t, "the questions", strings.Join(asked, " "), "a b")
}

func TestTheFactsNameEachInstalledPackageOfModules(t *testing.T) {
	const release = "6.12.0-100.28.2.el10uek.x86_64"
	shell, _ := standInShell(t, map[string]string{
		"uname": "echo " + release, "rpm": `case $2 in *-netfilter-*) ;; *) exit 1 ;; esac`,
	})
	out, err := shell(t.Context(), factsScript, "docker.sock", "root", sysctlFile, dockerRepositoryFile)
	phasetest.WantError(t, err, "")
	facts, err := parseFacts(out)
	phasetest.WantError(t, err, "")
	if len(facts.Packages) != 1 || !facts.Packages["kernel-uek-modules-extra-netfilter-"+release] {
		t.Errorf("the packages are %v", facts.Packages)
	}
}

func TestDockerIsSeenToRunWhileAnotherProcessEnds(t *testing.T) {
	shell, dir := standInShell(t, map[string]string{"systemctl": "exit 3"})
	t.Chdir(dir) // the path of a socket must be short
	socket, err := net.Listen("unix", "docker.sock")
	phasetest.WantError(t, err, "")
	defer socket.Close()
	phasetest.WantError(t, errors.Join(os.Symlink("ended", "1.comm"), os.WriteFile("2.comm", []byte("dockerd\n"), 0o600)), "")
	script := strings.Replace(factsScript, "/proc/[0-9]*/comm", "./*.comm", 1)
	out, err := shell(t.Context(), script, "docker.sock", "root", sysctlFile, dockerRepositoryFile)
	if err != nil || !strings.Contains(out, "has docker-runs\n") {
		t.Errorf("%v: %s", err, out)
	}
}
