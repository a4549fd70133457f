//go:build lab

package e2e

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

// TestMain gives the tests a lab of their own, and checks that it leaves the machine as it found it.
func TestMain(m *testing.M) {
	bin, err := filepath.Abs("../../bin")
	if err == nil {
		// Only the tests of the add-ons turn those on.
		err = errors.Join(os.Setenv("LAB_ADDONS", "0"), os.Setenv("PATH", bin+":"+os.Getenv("PATH")), os.Setenv("LAB_NAME", cmp.Or(os.Getenv("LAB_NAME"), "test")))
	}
	if err != nil {
		panic(err)
	}
	machine := func() string {
		// LAB_KEEP leaves the hosts up between runs, which saves pulling the images again.
		if os.Getenv("LAB_KEEP") != "" {
			return kernelSettings()
		}
		if r := execute(context.Background(), "", "", "lab", "down"); r.code != 0 {
			panic(r.String())
		}
		return kernelSettings() + traces()
	}
	before := machine()
	m.Run()
	if after := machine(); after != before {
		fmt.Printf("FAIL: the lab changed the machine\nbefore:\n%s\nafter:\n%s\n", before, after)
		os.Exit(1)
	}
}

func kernelSettings() string {
	return execute(context.Background(), "", "", "sh", "-c", `
		sysctl -e kernel.panic kernel.panic_on_oops vm.overcommit_memory vm.panic_on_oom kernel.keys.root_maxkeys \
			kernel.keys.root_maxbytes net.ipv4.ip_forward net.netfilter.nf_conntrack_max fs.inotify.max_user_instances
		cat /sys/module/nf_conntrack/parameters/hashsize`).stdout
}

func traces() string {
	return execute(context.Background(), "", "", "sh", "-c", `
		ip -br link; ip route; ip netns list 2>/dev/null | grep "slipway-$LAB_NAME"
		grep "slipway-$LAB_NAME" /proc/mounts
		find /sys/fs/cgroup /var/lib -maxdepth 5 -name "slipway-$LAB_NAME*" -prune -print 2>/dev/null`).stdout
}

type result struct {
	command        string
	stdout, stderr string
	code           int
	took           time.Duration
}

func (r result) String() string {
	return fmt.Sprintf("%s\nexit code %d after %s\n%s%s", r.command, r.code, r.took.Round(time.Millisecond), r.stdout, r.stderr)
}

func execute(ctx context.Context, dir, stdin string, argv ...string) result {
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = dir, strings.NewReader(stdin), &stdout, &stderr, time.Second
	began := time.Now()
	if err := cmd.Run(); cmd.ProcessState == nil {
		stderr.WriteString(err.Error())
	}
	return result{strings.Join(argv, " "), stdout.String(), stderr.String(), cmd.ProcessState.ExitCode(), time.Since(began)}
}

// ok fails the test unless the command succeeded, and returns its output.
func (r result) ok(t *testing.T) string {
	t.Helper()
	if r.code != 0 {
		t.Fatal(r)
	}
	return strings.TrimSpace(r.stdout)
}

// fails fails the test unless the command exited with 1 and said all these things.
func (r result) fails(t *testing.T, says ...string) {
	t.Helper()
	if r.code != 1 {
		t.Fatalf("want exit code 1:\n%s", r)
	}
	contains(t, r.stderr, says...)
}

// paused fails the test unless the command exited with 3, and returns its output.
func (r result) paused(t *testing.T) string {
	t.Helper()
	if r.code != 3 {
		t.Fatalf("want exit code 3:\n%s", r)
	}
	return r.stdout
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("want %q in:\n%s", part, text)
		}
	}
}

func lacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Fatalf("want no %q in:\n%s", part, text)
		}
	}
}

func lab(t *testing.T, args ...string) string {
	t.Helper()
	return execute(context.Background(), "", "", append([]string{"lab"}, args...)...).ok(t)
}

func tryOn(host int, script string) result {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	return execute(ctx, "", "", "lab", "on", strconv.Itoa(host), "sh", "-ec", script)
}

// on runs a script as root on a host.
func on(t *testing.T, host int, script string) string {
	t.Helper()
	return tryOn(host, script).ok(t)
}

// eventually repeats a command until it succeeds and its output is as wanted.
func eventually(t *testing.T, limit time.Duration, try func() result, want func(string) bool) {
	t.Helper()
	deadline := time.After(limit)
	tick := time.NewTicker(max(500*time.Millisecond, limit/200))
	defer tick.Stop()
	for {
		r := try()
		if r.code == 0 && want(strings.TrimSpace(r.stdout)) {
			return
		}
		select {
		case <-deadline:
			t.Fatalf("still not as wanted after %s:\n%s", limit, r)
		case <-tick.C:
		}
	}
}

func is(want string) func(string) bool { return func(got string) bool { return got == want } }

func anything(string) bool { return true }
