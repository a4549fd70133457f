package cmd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/slipway-k8s/slipway/cluster"
	"github.com/slipway-k8s/slipway/config"
)

// rollFlags returns the flags of the commands that take hosts out of service.
func (p *program) rollFlags() []cli.Flag {
	return append(hostFlags(), previewFlag(), p.eventsFlag(),
		&cli.BoolFlag{
			Name: "yes", Aliases: []string{"y"}, Usage: "do not ask; required when there is no terminal",
		},
		&cli.StringFlag{
			Name: "gate", Usage: "a `COMMAND` for this machine's shell, which must succeed before the next hosts",
		},
		&cli.DurationFlag{
			Name: "timeout", Value: cluster.DefaultHostTimeout,
			Usage: "how long a host may take to come back, and a gate to pass, as a `DURATION`",
		},
		&cli.BoolFlag{Name: "allow-outage", Usage: "reboot a host even if etcd or the API cannot do without it"},
		&cli.BoolFlag{Name: "ignore-workloads", Usage: "go on though a workload that was ready is not"},
		&cli.BoolFlag{Name: "restart", Usage: "after an interruption, also do the hosts that are done"},
	)
}

func (p *program) maintainCommand() *cli.Command {
	return &cli.Command{
		Name: "maintain", Usage: "drain the hosts in turn, to run a command as root on each or to reboot it",
		ArgsUsage: "[-- COMMAND [ARGUMENT...]]", HideHelpCommand: true, Action: p.withFile(p.maintain),
		Flags: append(p.rollFlags(),
			&cli.BoolFlag{Name: "reboot", Usage: "reboot each host, after the command"},
			&cli.BoolFlag{Name: "reboot-if-needed", Usage: "reboot each host whose updates ask for that"},
			&cli.StringSliceFlag{
				Name: "limit", Usage: "only the nodes of a `POOL`, or one node; separate several with commas",
			},
			&cli.DurationFlag{
				Name: "command-timeout", Value: cluster.DefaultCommandTimeout,
				Usage: "how long to wait for the command on one host, as a `DURATION`",
			}),
	}
}

func (p *program) maintain(c *cli.Context, file *config.Config) error {
	m := cluster.Maintenance{Hosts: c.StringSlice("limit"), Command: c.Args().Slice()}
	switch always, ifNeeded := c.Bool("reboot"), c.Bool("reboot-if-needed"); {
	// Without the dashes, the -y of `apt-get upgrade -y` would be a yes to Slipway.
	case !slices.Equal(m.Command, p.afterDashes):
		return usageError(c, fmt.Errorf("unexpected %q: put -- before the command for the hosts, "+
			"and choose hosts with --limit", c.Args().First()), true)
	case c.IsSet("limit") && len(m.Hosts) == 0:
		return errors.New("--limit is empty: name a pool or a node, or leave --limit out for all nodes")
	case always && ifNeeded:
		return errors.New("use either --reboot or --reboot-if-needed")
	case always:
		m.Reboot = cluster.RebootAlways
	case ifNeeded:
		m.Reboot = cluster.RebootIfNeeded
	}
	return p.roll(c, file, m)
}

func (p *program) roll(c *cli.Context, file *config.Config, m cluster.Maintenance) error {
	m.Timeout, m.CommandTimeout = c.Duration("timeout"), c.Duration("command-timeout")
	m.AllowOutage, m.IgnoreWorkloads, m.Restart = c.Bool("allow-outage"), c.Bool("ignore-workloads"), c.Bool("restart")
	if line := c.String("gate"); line != "" {
		m.Gate = shellGate(line, cluster.KubeconfigPath(file))
	} else if c.IsSet("gate") {
		return errors.New("--gate is empty: give a command, or leave --gate out")
	}
	run := cluster.Maintain
	if c.Bool("dry-run") {
		run = cluster.PreviewMaintain
	}
	plan, err := run(c.Context, file, p.options(c), m)
	done := "The maintenance is done.\n"
	if hosts := hostsIn(plan); hosts != nil {
		done = "Maintained, and back in service: " + hostList(hosts) + ".\n"
	}
	return p.showOutcome(c, plan, err, done, "Nothing to do: no host needs a reboot.\n")
}

// showOutcome prints the plan of a dry run, or else says what was done.
func (p *program) showOutcome(c *cli.Context, plan cluster.Plan, err error, done, nothing string) error {
	isEmpty := err == nil && len(plan.Stages) == 0
	switch {
	case c.Bool("dry-run") && (p.json.wanted || !isEmpty):
		return p.showPlan(plan, err)
	case err != nil:
		return err
	case isEmpty:
		return p.result(nothing)
	}
	return p.result(done)
}

func hostsIn(plan cluster.Plan) []string {
	var hosts []string
	for _, stage := range plan.Stages {
		for _, step := range stage.Steps {
			if step.Host != "" {
				hosts = append(hosts, step.Host)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(hosts)))
}

// shellGate runs a line in this machine's shell, with the admin's kubeconfig.
func shellGate(line, kubeconfig string) func(context.Context, []string) error {
	shell, option := "/bin/sh", "-c"
	if runtime.GOOS == "windows" {
		shell, option = "cmd", "/c"
	}
	return func(ctx context.Context, next []string) error {
		command := exec.CommandContext(ctx, shell, option, line)
		command.Env = append(os.Environ(), "KUBECONFIG="+kubeconfig, "SLIPWAY_NEXT_HOSTS="+strings.Join(next, " "))
		command.WaitDelay = time.Second
		out, err := command.CombinedOutput()
		if err != nil && len(out) > 0 {
			return fmt.Errorf("%w: %s", err, strings.TrimSpace(string(out[max(0, len(out)-1000):])))
		}
		return err
	}
}
