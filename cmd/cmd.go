// Package cmd owns the command line: flags, prompts, rendering and exit codes.
// Results go to standard output; progress and logs go to standard error.
package cmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/sirupsen/logrus"
	"github.com/urfave/cli/v2"
)

// An exitCode is an error that ends the program with this code and prints no message.
type exitCode int

// paused is the exit code of a command that waits for a next step from the user.
const paused exitCode = 3

func (e exitCode) Error() string { return fmt.Sprint("exit code ", int(e)) }

// A program is one invocation.
type program struct {
	stdin          *os.File
	stdout, stderr *os.File
	log            *logrus.Logger
	display        display
	interrupt      chan struct{}
	stopsAtOnce    atomic.Bool
	json           jsonOutput
	// afterDashes are the words of the command line that follow "--".
	afterDashes []string
	// These are set once the cluster file is loaded.
	statePath string
	secrets   func() []string
}

// Main runs the command line, whose first word is the program's name, and returns the exit code.
func Main(args []string) int {
	p := &program{
		stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, log: logrus.New(), interrupt: make(chan struct{}),
	}
	p.log.SetFormatter(lineFormatter{})
	p.display = &plainDisplay{log: p.log}
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	go p.watchSignals(ctx, cancel)

	app := p.app()
	p.json.wanted = asksForJSON(args)
	if i := slices.Index(args, "--"); i >= 0 {
		p.afterDashes = args[i+1:]
	}
	err := app.RunContext(ctx, flagsFirst(app, args))
	p.display.finish()
	code, isSilent := errors.AsType[exitCode](err)
	if isSilent {
		err = nil
	} else if err != nil {
		code = 1
		p.log.Error(p.withoutSecrets(err))
	}
	if err := p.finishJSON(int(code), err); err != nil {
		p.log.Errorf("write JSON: %v", err)
		return 1
	}
	return int(code)
}

// watchSignals handles interrupts. The first signal lets the running steps finish, the second rolls them back, and the
// third kills the program.
func (p *program) watchSignals(ctx context.Context, cancel context.CancelCauseFunc) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	defer signal.Stop(signals)
	for _, react := range []func(){
		func() {
			close(p.interrupt)
			if !p.stopsAtOnce.Load() {
				p.log.Warn("stopping at the next safe point; interrupt again to roll back the running steps")
			}
		},
		func() { cancel(errors.New("interrupted; run the same command again to continue")) },
	} {
		select {
		case <-signals:
			react()
		case <-ctx.Done():
			return
		}
	}
}

// untilInterrupted returns a context that the first interrupt cancels. Use it for work that is safe to stop at any
// moment.
func (p *program) untilInterrupted(ctx context.Context) (context.Context, context.CancelFunc) {
	p.stopsAtOnce.Store(true)
	ctx, stop := context.WithCancel(ctx)
	go func() {
		select {
		case <-p.interrupt:
			stop()
		case <-ctx.Done():
		}
	}()
	return ctx, stop
}

func (p *program) app() *cli.App {
	app := &cli.App{
		Name: "slipway", Usage: "run Kubernetes on your own machines", Version: buildVersion(),
		Writer: p.stdout, ErrWriter: p.stderr,
		Flags: []cli.Flag{
			&cli.BoolFlag{
				Name: "debug", Aliases: []string{"d"}, Usage: "also log the start of each step, and each connection",
			},
			&cli.BoolFlag{Name: "trace", Usage: "like --debug, and also log the progress of each step"},
			&cli.BoolFlag{Name: "quiet", Aliases: []string{"q"}, Usage: "log only errors"},
			&cli.StringFlag{Name: "log-format", Value: "text", Usage: "the `FORMAT` of the log: text or json"},
		},
		Before: p.setUpOutput,
		Commands: []*cli.Command{
			p.prepareCommand(),
			p.upCommand(), p.planCommand(), p.removeCommand(), p.adoptCommand(), p.validateCommand(), p.configCommand(),
			p.maintainCommand(), p.nodeCommand(),
			p.statusCommand(), p.checkCommand(), p.logsCommand(), p.bundleCommand(),
			p.imagesCommand(), p.certCommand(), p.encryptCommand(), p.kubeconfigCommand(), p.etcdCommand(),
			p.utilCommand(),
			p.tunnelCommand(), p.versionCommand(), p.completionCommand(), p.manCommand(),
		},
		EnableBashCompletion: true,
		ExitErrHandler:       func(*cli.Context, error) {},
		OnUsageError:         usageError,
		Action:               helpOrUnknown,
	}
	refuseExtraArguments(app.Commands)
	return app
}

// refuseExtraArguments makes each command fail on an argument that it does not take: `slipway remove staging.yml` must
// not remove the cluster that cluster.yml describes.
func refuseExtraArguments(commands []*cli.Command) {
	for _, command := range commands {
		command.OnUsageError = usageError
		refuseExtraArguments(command.Subcommands)
		if command.Action == nil {
			command.Action = helpOrUnknown
		} else if command.ArgsUsage == "" {
			command.HideHelpCommand = true
			action := command.Action
			command.Action = func(c *cli.Context) error {
				if c.Args().Present() {
					err := fmt.Errorf("unexpected %q: this command takes no arguments; "+
						"to choose a cluster file, use --config", c.Args().First())
					return usageError(c, err, true)
				}
				return action(c)
			}
		}
	}
}

func helpOrUnknown(c *cli.Context) error {
	if c.Args().Present() {
		return usageError(c, fmt.Errorf("there is no command %q", c.Args().First()), false)
	}
	if len(c.Lineage()) > 2 {
		return cli.ShowSubcommandHelp(c)
	}
	return cli.ShowAppHelp(c)
}

func usageError(c *cli.Context, err error, _ bool) error {
	isBeforeCommand := c.Command.HelpName == c.App.HelpName
	if isBeforeCommand && strings.HasPrefix(err.Error(), "flag provided but not defined") {
		err = fmt.Errorf("%w\nput a command's own flags after its name, as in `slipway up --config FILE`", err)
	}
	return fmt.Errorf("%w\nsee `%s --help`", err, c.Command.HelpName)
}

func (p *program) setUpOutput(c *cli.Context) error {
	switch {
	case c.Bool("trace"):
		p.log.SetLevel(logrus.TraceLevel)
	case c.Bool("debug"):
		p.log.SetLevel(logrus.DebugLevel)
	case c.Bool("quiet"):
		p.log.SetLevel(logrus.ErrorLevel)
	}
	switch format := c.String("log-format"); {
	case format == "json":
		p.log.SetFormatter(&logrus.JSONFormatter{})
	case format != "text":
		return fmt.Errorf("--log-format is %q: use text or json", format)
	case p.log.Level == logrus.InfoLevel && isTerminal(p.stderr) && os.Getenv("TERM") != "dumb":
		live := newLiveDisplay(p.stderr, os.Getenv("NO_COLOR") == "")
		p.display = live
		p.log.SetOutput(live)
	case p.log.Level == logrus.InfoLevel:
		p.display = &plainDisplay{log: p.log, brief: true}
	}
	return nil
}

// result prints to standard output, below whatever progress is showing.
func (p *program) result(text string) error {
	p.display.finish()
	if events := p.json.events; events != nil {
		events.message += text
		return nil
	}
	_, err := io.WriteString(p.stdout, text)
	return err
}
