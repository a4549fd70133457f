package docker

import (
	"context"
	_ "embed"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
)

// GuardName is the container that makes a [GuardedReplacement]. It is no one-off container, since a later run must
// let it finish.
const GuardName = "tunnel-guard"

// guardDir has the guard's progress. It is on the disk, so that a power cut undoes an unproven change too.
const guardDir = "/opt/slipway/guard"

var (
	//go:embed scripts/guard.sh
	guardScript string
	//go:embed scripts/tell-guard.sh
	tellGuardScript string
)

// A GuardedReplacement replaces a container through which the workstation's own connection goes. So the host makes the
// change by itself, and undoes it unless the workstation comes back in time.
type GuardedReplacement struct {
	Spec Spec
	// Files are written first. Paths are all the files whose old content is put back, or else deleted.
	Files []File
	Paths []string
	// Dialer is the container that opens the connection. It restarts, to show that it can connect anew.
	Dialer   string
	Socket   string // Docker's, on the host
	Patience time.Duration
}

// A Verdict ends a [GuardedReplacement]. Of the workstation's and the host's, the first counts.
type Verdict string

// The verdicts.
const (
	Keep Verdict = "keep"
	Undo Verdict = "undo"
)

// A GuardStatus says how far a [GuardedReplacement] has come.
type GuardStatus struct {
	// Swapped is set once the old connection has been cut. So an answer that has it came over a new connection.
	Swapped bool
	Verdict Verdict
	Done    bool
	Log     string // of the new container, after it was undone; indented for an error
}

func next(name string) string { return name + "-next" }

func guardProgram() string {
	return "commit() {\n" + commitScript + "}\nrevert() {\n" + revertScript + "}\n" + guardScript
}

// putUnlessDecided takes the files back at once if the guard has stopped waiting, since nothing else would.
// The folder is fixed text.
func putUnlessDecided(dir string) string {
	return putScript + "[ -L " + dir + "/verdict ] || exit 0\nset -- \"$keep\" \"$@\"\n" + revertScript +
		"echo 'the link was too slow, and the node has stopped waiting'; exit 1\n"
}

// BeginGuarded starts the guard, and then prepares the change. It returns the id for [Engine.Proceed].
// No earlier guard may exist.
func (e *Engine) BeginGuarded(ctx context.Context, r GuardedReplacement) (id string, err error) {
	name := r.Spec.Name
	old, err := e.keepOnlyRunning(ctx, r)
	if err != nil {
		return "", err
	}
	if _, err := e.Script(ctx, `rm -rf "$1"; mkdir -p "$1"; $flush "${1%/*}"`, guardDir); err != nil {
		return "", fmt.Errorf("make the guard's folder: %w", err)
	}
	args := []string{
		guardDir, GuardName, strconv.Itoa(int(r.Patience.Seconds())), name, Previous(name), next(name), old, r.Dialer,
		PreviousSuffix,
	}
	if err := e.Launch(ctx, r.Socket, GuardName, guardProgram(), append(args, r.Paths...)...); err != nil {
		return "", err
	}
	if err := e.put(ctx, r.Files, PreviousSuffix, putUnlessDecided(guardDir)); err != nil {
		return "", err
	}
	waiting := r.Spec
	waiting.Name = next(name)
	if err := e.create(ctx, waiting, container.RestartPolicyDisabled); err != nil {
		return "", err
	}
	created, err := e.Inspect(ctx, waiting.Name)
	return created.ID, err
}

// keepOnlyRunning removes what an interrupted replacement has left, and returns the id of the container that works.
func (e *Engine) keepOnlyRunning(ctx context.Context, r GuardedReplacement) (string, error) {
	name := r.Spec.Name
	if err := e.Remove(ctx, next(name)); err != nil {
		return "", err
	}
	current, err := e.Inspect(ctx, name)
	if err != nil {
		return "", err
	}
	previous, err := e.Inspect(ctx, Previous(name))
	switch {
	case err != nil || !previous.Exists:
		return current.ID, err
	case previous.Running:
		return previous.ID, e.Remove(ctx, name)
	}
	// The current container works with the current files, so those are what an undo must come back to.
	if _, err := e.Script(ctx, commitScript, append([]string{PreviousSuffix}, r.Paths...)...); err != nil {
		return "", err
	}
	return current.ID, e.Remove(ctx, Previous(name))
}

// Proceed lets the guard swap the containers, and returns its status. It may be called any number of times.
func (e *Engine) Proceed(ctx context.Context, id string) (GuardStatus, error) {
	return e.tellGuard(ctx, "new", id)
}

// Decide gives the guard a verdict, unless it has one, and returns its status.
func (e *Engine) Decide(ctx context.Context, v Verdict) (GuardStatus, error) {
	return e.tellGuard(ctx, "verdict", string(v))
}

func (e *Engine) tellGuard(ctx context.Context, subject, value string) (GuardStatus, error) {
	out, err := e.Script(ctx, tellGuardScript, guardDir, subject, value)
	if err != nil {
		return GuardStatus{}, fmt.Errorf("ask the guard: %w", err)
	}
	first, log, _ := strings.Cut(out, "\n")
	status := GuardStatus{Log: errorLines(log)}
	for word := range strings.FieldsSeq(first) {
		switch word {
		case "swapped":
			status.Swapped = true
		case "done":
			status.Done = true
		default:
			status.Verdict = Verdict(word)
		}
	}
	return status, nil
}
