package maintain

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/slipway-k8s/slipway/docker"
)

var (
	//go:embed scripts/progress.sh
	progressScript string
	//go:embed scripts/start.sh
	startScript string
	//go:embed scripts/job.sh
	jobScript string
	//go:embed scripts/needs-reboot.sh
	needsRebootScript string
	//go:embed scripts/reboot.sh
	rebootScript string
)

// progressDir has a folder for each maintenance that has reached the host.
const progressDir = "/var/lib/slipway/maintenance"

// askTimeout is how long a host that may be going down gets for an answer.
const askTimeout = 15 * time.Second

// killed is the lowest exit code of a script that a signal has ended.
const killed = 128

// A commandState is how far the user's command has come on a host. It is empty before the command starts.
type commandState string

const (
	running commandState = "running"
	ended   commandState = "ended"
	lost    commandState = "lost" // it was killed, or the host restarted
)

// A progress is how far one maintenance has come on one host. The host itself keeps it.
type progress struct {
	command  commandState
	exitCode int
	// boot is the id of the host's current boot. rebootedFrom is that of the boot in which it was told to reboot.
	boot, rebootedFrom string
	done               bool
	// otherCommand is the folder of another maintenance, whose command still runs.
	otherCommand string
}

func (p progress) begun() bool     { return p.command != "" || p.rebootedFrom != "" }
func (p progress) succeeded() bool { return p.command == ended && p.exitCode == 0 }
func (p progress) rebooted() bool  { return p.rebootedFrom != "" && p.rebootedFrom != p.boot }

// A machine is a host, as one maintenance sees it.
type machine struct {
	script func(ctx context.Context, script string, args ...string) (string, error)
	id     string
}

func (m machine) dir() string        { return path.Join(progressDir, m.id) }
func (m machine) outputPath() string { return path.Join(m.dir(), "output") }

func (m machine) progress(ctx context.Context) (p progress, err error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	out, err := m.script(ctx, progressScript, m.dir())
	if err != nil {
		return p, fmt.Errorf("ask the host how far the maintenance has come: %w", err)
	}
	for line := range strings.Lines(out) {
		switch kind, value, _ := strings.Cut(strings.TrimSpace(line), " "); kind {
		case "boot":
			p.boot = value
		case "other":
			p.otherCommand = value
		case "command":
			p.command = commandState(value)
		case "exit":
			p.exitCode, err = strconv.Atoi(value)
		case "reboot":
			p.rebootedFrom = value
		case "done":
			p.done = true
		}
	}
	return p, err
}

// start gives a command of one word to the shell, as ssh would. Several words are a program and its arguments.
func (m machine) start(ctx context.Context, command []string) error {
	if len(command) == 1 {
		command = []string{"/bin/sh", "-c", command[0]}
	}
	if _, err := m.script(ctx, startScript, append([]string{m.dir(), jobScript}, command...)...); err != nil {
		return fmt.Errorf("start the command: %w", err)
	}
	return nil
}

// outputTail returns the last lines that the command printed, indented.
func (m machine) outputTail(ctx context.Context) (string, error) {
	out, err := m.script(ctx, `[ ! -e "$1" ] || tail -c 4000 "$1" | tail -n 20`, m.outputPath())
	if err != nil {
		return "", fmt.Errorf("read the command's output: %w", err)
	}
	var tail strings.Builder
	for line := range strings.Lines(strings.TrimSpace(out)) {
		// A progress bar rewrites its line, and control codes would act on the user's terminal.
		line = strings.TrimRight(line, "\r\n")
		line = line[strings.LastIndexByte(line, '\r')+1:]
		tail.WriteString("\n  | " + strings.Map(printable, line))
	}
	return tail.String(), nil
}

func printable(r rune) rune {
	if unicode.IsControl(r) && r != '\t' {
		return -1
	}
	return r
}

// whyReboot is empty if the host needs no reboot.
func (m machine) whyReboot(ctx context.Context) (string, error) {
	out, err := m.script(ctx, needsRebootScript)
	if err != nil {
		return "", fmt.Errorf("ask whether the host needs a reboot: %w", err)
	}
	return strings.TrimSpace(out), nil
}

// reboot fails only if the host refuses. The host may go down before it has answered.
func (m machine) reboot(ctx context.Context, boot string) error {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	_, err := m.script(ctx, rebootScript, m.dir(), boot)
	if exit, refused := errors.AsType[*docker.ExitError](err); refused && exit.Code < killed {
		return fmt.Errorf("the host's reboot command failed: %w", err)
	}
	return nil
}

func (m machine) finish(ctx context.Context) error {
	const script = `umask 077; mkdir -p "$1"; : >"$1/done"; $flush "$1/done" "$1"`
	if _, err := m.script(ctx, script, m.dir()); err != nil {
		return fmt.Errorf("note that the host is done: %w", err)
	}
	return nil
}
