//go:build linux

package hosts

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/docker"
)

func TestAScriptGetsItsArgumentsAsText(t *testing.T) {
	args := []string{"", " two  words ", `it's "$HOME" \n; *`, shellStart}
	out, err := LocalShell().Script(t.Context(), "printf '<%s>' \"$@\"\n", args...)
	if want := "<" + strings.Join(args, "><") + ">"; err != nil || out != want {
		t.Errorf("got %q, %v; want %q", out, err, want)
	}
	_, err = LocalShell().Script(t.Context(), "true", "two\nlines")
	wantError(t, err, "line break")
	_, err = LocalShell().Script(t.Context(), "echo why >&2; (exit 7); echo not reached")
	if exit, ok := errors.AsType[*docker.ExitError](err); !ok || *exit != (docker.ExitError{Code: 7, Output: "why"}) {
		t.Errorf("got %v", err)
	}
}

func TestAScriptWhoseInputIsCutShortDoesNotRun(t *testing.T) {
	local := LocalShell().execute
	cut := &Shell{execute: func(ctx context.Context, command string, stdin io.Reader, stdout, stderr io.Writer) error {
		input, err := io.ReadAll(stdin)
		check(t, err)
		return local(ctx, command, strings.NewReader(strings.TrimSuffix(string(input), "st\n")), stdout, stderr)
	}}
	_, err := cut.Script(t.Context(), "true", "first", "last")
	wantError(t, err, "exit code 125")
}

// A standInSudo is a host that runs no command. It answers as sudo would.
type standInSudo struct {
	identity, password string
	commands           []string
}

func (h *standInSudo) execute(_ context.Context, command string, stdin io.Reader, stdout, stderr io.Writer) error {
	input, err := io.ReadAll(stdin)
	if err != nil {
		return err
	}
	h.commands = append(h.commands, command)
	if strings.HasPrefix(command, "sudo") && h.password != "" && !strings.HasPrefix(string(input), h.password+"\n") {
		_, err := io.WriteString(stderr, "sudo: no\n")
		return errors.Join(err, &docker.ExitError{Code: 1})
	}
	_, err = io.WriteString(stdout, "a login file's greeting\n"+shellStart+"\n"+h.identity)
	return err
}

func TestBecomingRoot(t *testing.T) {
	const admin = "1000\nadmin\n/usr/bin/sudo\n"
	for _, test := range []struct{ identity, password, typed, prefix, refusal string }{
		{identity: "0\nroot\n"},
		{identity: admin, typed: "not asked", prefix: "sudo -n "},
		{identity: admin, password: "secret", typed: "secret", prefix: `sudo -S -p "" `},
		{identity: admin, password: "secret", typed: "wrong", refusal: "(sudo: no)\ncheck the password"},
		{identity: admin, password: "secret", refusal: "on a terminal to type the password, or put `admin ALL="},
		{identity: "1000\nadmin\n", refusal: "the host has no sudo"},
		{refusal: "cannot run commands"},
	} {
		host := &standInSudo{identity: test.identity, password: test.password}
		var ask func(string) ([]byte, error)
		if test.typed != "" {
			ask = func(string) ([]byte, error) { return []byte(test.typed), nil }
		}
		shell := &Shell{execute: host.execute}
		wantError(t, shell.BecomeRoot(t.Context(), ask), test.refusal)
		if test.refusal != "" {
			continue
		}
		_, err := shell.Script(t.Context(), "true")
		check(t, err)
		if last := host.commands[len(host.commands)-1]; last != test.prefix+shellCommand {
			t.Errorf("the command is %q", last)
		}
	}
}
