//go:build unix

package hosts

import (
	"bufio"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
)

// hardened returns an sshd that forwards nothing. Every script in its helper prints the output.
func hardened(t *testing.T, output string) *sshd {
	s := newSSHD(t)
	s.routes, s.refusal = nil, ssh.Prohibited
	s.greeting, s.stdioDocker = "a line of the login shell\nslipway: ready\n", startDocker(t, output)
	return s
}

func TestMoreLongConnectionsToDockerThanMaxSessions(t *testing.T) {
	s := hardened(t, "locked\n")
	s.maxSessions = 2
	d, target := newHome(t).dialer(Options{}), s.start(t)
	host, err := d.Connect(t.Context(), target, socket)
	check(t, err)
	var locks []*Lock
	for range 12 {
		lock, err := host.Lock(t.Context(), "me")
		check(t, err)
		locks = append(locks, lock)
	}
	_, err = d.Connect(t.Context(), target, socket)
	check(t, err)
	for i, lock := range locks {
		if !lock.Held() {
			t.Errorf("connection %d has ended", i)
		}
	}
	d.Close()
	for _, lock := range locks {
		<-lock.Gone()
	}
	if _, err := host.Lock(t.Context(), "me"); !errors.Is(err, net.ErrClosed) {
		t.Errorf("after the dialer was closed: %v", err)
	}
}

func TestAForbiddenTunnelGoesThroughTheHelper(t *testing.T) {
	const output = "connected\nhello\n"
	for refusal, want := range map[ssh.OpenChannelError]string{
		{Reason: ssh.Prohibited}:                               "",
		{Reason: ssh.ConnectionFailed, Message: "open failed"}: "", // as under SELinux
		{Reason: ssh.ConnectionFailed}:                         "no route",
	} {
		s := hardened(t, output)
		s.refusal, s.cause = refusal.Reason, refusal.Message
		host, err := newHome(t).dialer(Options{}).Connect(t.Context(), s.start(t), socket)
		check(t, err)
		conn, err := host.Dial(t.Context(), "service.invalid:80")
		wantError(t, err, want)
		if err != nil {
			continue
		}
		if line, err := bufio.NewReader(conn).ReadString('\n'); line != "hello\n" {
			t.Errorf("got %q, %v", line, err)
		}
		check(t, conn.Close())
	}
}

func TestTheScriptSaysWhyItCannotReachDocker(t *testing.T) {
	sh, err := exec.LookPath("sh")
	check(t, err)
	// The script must not find this machine's own Docker.
	script := strings.NewReplacer(":/usr/local/bin:/usr/bin:/snap/bin", "", ":/usr/sbin", "").Replace(dockerStdioScript)
	for files, want := range map[string]string{
		"":                 "absent",
		"dockerd":          "stopped",
		"docker":           "stopped",
		"it's.sock":        "no-client",
		"docker it's.sock": "ready",
	} {
		dir := t.TempDir()
		check(t, os.Symlink(sh, filepath.Join(dir, "sh")))
		for name := range strings.FieldsSeq(files) {
			const echo = "#!/bin/sh\nread -r sent; echo \"$* $sent\""
			check(t, os.WriteFile(filepath.Join(dir, name), []byte(echo), 0o700))
		}
		cmd := exec.Command(sh, "-c", runFromInput)
		cmd.Dir, cmd.Env = dir, []string{"PATH=" + dir}
		input, inputErr := cmd.StdinPipe()
		stdout, outputErr := cmd.StdoutPipe()
		check(t, errors.Join(inputErr, outputErr, cmd.Start()))
		_, err := io.WriteString(input, "it's.sock\n"+script)
		check(t, err)
		output := bufio.NewReader(stdout)
		if word, _ := readWord(output); word != want {
			t.Errorf("with %q: got %q, want %q", files, word, want)
		}
		if want == "ready" {
			_, err := io.WriteString(input, "a request\n")
			check(t, err)
			if got, _ := output.ReadString('\n'); got != "--host unix://it's.sock system dial-stdio a request\n" {
				t.Errorf("docker got %q", got)
			}
		}
		check(t, cmd.Wait())
	}
}
