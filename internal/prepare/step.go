package prepare

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/firewall"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/poll"
)

//go:embed scripts/write.sh
var writeScript string

const (
	// lockedCode is the exit code of a script that must be run again when another package manager has finished.
	lockedCode = 75
	// stepTimeout includes the wait for that package manager.
	stepTimeout = time.Hour
)

// A Step runs a fixed script on a host as root. It is safe to run twice.
type Step struct {
	plan.Description
	Script string
	Args   []string
	Fix    string // what to do if the script fails
}

// Describe implements [plan.Step].
func (s Step) Describe() plan.Description { return s.Description }

// Run implements [plan.Step].
func (s Step) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	return s.run(ctx, env.Shells[s.Host].Script, report)
}

func (s Step) run(ctx context.Context, shell firewall.Shell, report plan.Report) error {
	err := poll.Until(ctx, stepTimeout, func(ctx context.Context) error {
		_, err := shell(ctx, s.Script, s.Args...)
		if exit, ok := errors.AsType[*docker.ExitError](err); ok && exit.Code == lockedCode {
			report(0, 0, "waiting for another package manager, such as unattended-upgrades")
			return poll.NotYet(errors.New("another program has the package manager's lock"))
		}
		return err
	})
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("%w\n%s", err, s.Fix)
	}
	return err
}

func newStep(action, subject, reason, fix, script string, args ...string) Step {
	return Step{plan.Description{Action: action, Subject: subject, Reason: reason}, script, args, fix}
}

const fileHeader = "# Written by slipway prepare, which replaces any change."

// writeSteps returns the step that gives one of Slipway's files these lines, unless the file has them.
// A file with no lines is deleted.
func writeSteps(f *Facts, path, reason string, lines []string) []Step {
	const fix = "check that the host's /etc can be written to"
	content, exists := f.Files[path]
	if len(lines) == 0 && exists {
		return []Step{newStep("delete", path, "it is no longer needed", fix, writeScript, path)}
	}
	if len(lines) == 0 || content == fileHeader+"\n"+strings.Join(lines, "\n")+"\n" {
		return nil
	}
	return []Step{newStep("write", path, reason, fix, writeScript, append([]string{path, fileHeader}, lines...)...)}
}
