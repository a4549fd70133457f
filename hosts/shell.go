package hosts

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/slipway-k8s/slipway/docker"
)

// A Shell runs fixed scripts on a host that need not have Docker, one script at a time.
type Shell struct {
	// User is the name of the user who logged in. [Shell.BecomeRoot] sets it.
	User string

	execute  func(ctx context.Context, command string, stdin io.Reader, stdout, stderr io.Writer) error
	sudo     string // what goes before each command
	password string // a line for sudo, if sudo wants a password
	busy     sync.Mutex
}

const (
	shellProbeTimeout  = time.Minute
	shellScriptTimeout = time.Hour

	// shellStart begins a script's input, and its output. sudo may leave its password unread before the input, and
	// the user's login files may print something before the output.
	shellStart = "slipway-script"

	// shellCommand reads a script and its arguments from standard input, so nothing that varies is in a command line.
	// It runs nothing if the input was cut short. The user's login shell parses this line, and may be fish or csh.
	shellCommand = `/bin/sh -c 'line=; until [ "$line" = ` + shellStart + ` ]; do read -r line || exit 125; done; ` +
		`read -r count line && script=$(echo "$line" | base64 -d) || exit 125; ` +
		`while IFS= read -r line; do set -- "$@" "$line"; done; [ $# = "$count" ] || exit 125; eval "$script"' sh`

	shellPreamble = "set -eu; umask 022; cd /\n" +
		"export LC_ALL=C PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin\n" +
		"echo " + shellStart + "\n"
)

// Shell logs in to a host.
func (d *Dialer) Shell(ctx context.Context, target Target) (*Shell, error) {
	l, err := d.findLink(ctx, target)
	if err != nil {
		return nil, err
	}
	if _, err := l.connect(ctx); err != nil {
		return nil, err
	}
	execute := func(ctx context.Context, command string, stdin io.Reader, stdout, stderr io.Writer) error {
		client, err := l.connect(ctx)
		if err != nil {
			return err
		}
		session, err := client.NewSession()
		if err != nil {
			return fmt.Errorf("open an SSH session: %w", err)
		}
		defer session.Close()
		defer context.AfterFunc(ctx, func() { _ = session.Close() })()
		session.Stdin, session.Stdout, session.Stderr = stdin, stdout, stderr
		err = session.Run(command)
		if exit, ok := errors.AsType[*ssh.ExitError](err); ok {
			return &docker.ExitError{Code: exit.ExitStatus()}
		}
		return err
	}
	return &Shell{execute: execute}, nil
}

// LocalShell returns a shell on this machine.
func LocalShell() *Shell {
	return &Shell{execute: func(ctx context.Context, command string, stdin io.Reader, stdout, stderr io.Writer) error {
		process := exec.CommandContext(ctx, "/bin/sh", "-c", command)
		process.Stdin, process.Stdout, process.Stderr, process.WaitDelay = stdin, stdout, stderr, time.Second
		err := process.Run()
		if exit, ok := errors.AsType[*exec.ExitError](err); ok {
			return &docker.ExitError{Code: exit.ExitCode()}
		}
		return err
	}}
}

// BecomeRoot makes all later scripts run as root: through sudo, unless the user is root.
// If sudo wants a password, askPassword is called. If askPassword is nil, nobody is asked.
func (s *Shell) BecomeRoot(ctx context.Context, askPassword func(user string) ([]byte, error)) error {
	limited, cancel := context.WithTimeout(ctx, shellProbeTimeout)
	defer cancel()
	out, err := s.Script(limited, `id -u; id -un; command -v sudo || true`)
	answers := strings.Split(strings.TrimSpace(out), "\n")
	if err == nil && len(answers) < 2 {
		err = errors.New("no answer")
	}
	if err != nil {
		return fmt.Errorf("the user cannot run commands: %w\n"+
			"log in as a user who has a shell and sudo, or as root", err)
	}
	s.User = answers[1]
	if answers[0] == "0" {
		return nil
	}
	if len(answers) < 3 {
		return fmt.Errorf("the user %s is not root, and the host has no sudo\n"+
			"install sudo and let the user run every command, or log in as root", s.User)
	}
	return s.useSudo(ctx, askPassword)
}

func (s *Shell) useSudo(ctx context.Context, askPassword func(user string) ([]byte, error)) error {
	const withoutPassword, withPassword = "sudo -n ", `sudo -S -p "" `
	// The input has nothing but the password, so a wrong password is only one failed attempt.
	try := func(sudo, input string) error {
		ctx, cancel := context.WithTimeout(ctx, shellProbeTimeout)
		defer cancel()
		_, err := s.run(ctx, sudo+"/bin/sh -c true", input)
		return err
	}
	err := try(withoutPassword, "")
	refusal, refused := errors.AsType[*docker.ExitError](err)
	switch {
	case !refused:
		s.sudo = withoutPassword
		return err
	case askPassword == nil:
		return fmt.Errorf("sudo refuses the user %s (%s)\n"+
			"run this command on a terminal to type the password, or put `%[1]s ALL=(ALL) NOPASSWD: ALL` in sudoers",
			s.User, oneLine(refusal.Output))
	}
	password, err := askPassword(s.User)
	if err != nil {
		return fmt.Errorf("ask for the sudo password: %w", err)
	}
	s.sudo, s.password = withPassword, string(password)+"\n"
	err = try(s.sudo, s.password)
	if refusal, refused := errors.AsType[*docker.ExitError](err); refused {
		return fmt.Errorf("sudo refuses the user %s (%s)\n"+
			"check the password, and that sudoers lets the user run every command", s.User, oneLine(refusal.Output))
	}
	return err
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// Script runs a script with `sh -eu`, and returns what it printed. The script is fixed text: whatever varies goes in
// args. A script that fails gives a [docker.ExitError].
func (s *Shell) Script(ctx context.Context, script string, args ...string) (string, error) {
	if slices.ContainsFunc(args, func(arg string) bool { return strings.ContainsAny(arg, "\n\x00") }) {
		return "", errors.New("an argument of a script has a line break")
	}
	s.busy.Lock()
	defer s.busy.Unlock()
	ctx, cancel := context.WithTimeout(ctx, shellScriptTimeout)
	defer cancel()
	encoded := base64.StdEncoding.EncodeToString([]byte(shellPreamble + script))
	lines := append([]string{shellStart, fmt.Sprint(len(args), " ", encoded)}, args...)
	out, err := s.run(ctx, s.sudo+shellCommand, s.password+strings.Join(lines, "\n")+"\n")
	_, out, started := strings.Cut(out, shellStart+"\n")
	if err == nil && !started {
		return "", errors.New("the host did not run the script")
	}
	return out, err
}

func (s *Shell) run(ctx context.Context, command, input string) (string, error) {
	var stdout, stderr strings.Builder
	err := s.execute(ctx, command, strings.NewReader(input), &stdout, &stderr)
	if err != nil && ctx.Err() != nil {
		return "", context.Cause(ctx)
	}
	if exit, ok := errors.AsType[*docker.ExitError](err); ok {
		exit.Output = strings.TrimSpace(stderr.String())
	}
	return stdout.String(), err
}
