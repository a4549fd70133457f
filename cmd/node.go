package cmd

import (
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/slipway-k8s/slipway/cluster"
	"github.com/slipway-k8s/slipway/config"
)

func (p *program) nodeCommand() *cli.Command {
	command := func(name, usage string, flags []cli.Flag, action func(*cli.Context, *config.Config) error) *cli.Command {
		return &cli.Command{
			Name: name, Usage: usage, Flags: flags, ArgsUsage: "HOST...", HideHelpCommand: true,
			Action: func(c *cli.Context) error {
				if !c.Args().Present() {
					return usageError(c, errors.New("name one or more nodes or pools"), true)
				}
				return p.withFile(action)(c)
			},
		}
	}
	return &cli.Command{
		Name: "node", Usage: "drain, uncordon or reboot some nodes",
		Subcommands: []*cli.Command{
			command("drain", "move the pods off some nodes, and keep new pods off them",
				append(hostFlags(), previewFlag(), p.eventsFlag()), p.drain),
			command("uncordon", "let pods onto some nodes again",
				append(hostFlags(), previewFlag(), p.eventsFlag()), p.uncordon),
			command("reboot", "drain some nodes in turn, reboot each, and put it back in service",
				p.rollFlags(), p.reboot),
		},
	}
}

func (p *program) drain(c *cli.Context, file *config.Config) error {
	plan, err := cluster.Drain(c.Context, file, p.options(c), c.Args().Slice(), !c.Bool("dry-run"))
	done := "Drained: " + hostList(hostsIn(plan)) + ". `slipway node uncordon` lets pods onto a node again.\n"
	return p.showOutcome(c, plan, err, done, done)
}

func (p *program) uncordon(c *cli.Context, file *config.Config) error {
	plan, err := cluster.Uncordon(c.Context, file, p.options(c), c.Args().Slice(), !c.Bool("dry-run"))
	return p.showOutcome(c, plan, err, "Uncordoned: "+hostList(hostsIn(plan))+".\n",
		"Nothing to do: none of these nodes is cordoned.\n")
}

func (p *program) reboot(c *cli.Context, file *config.Config) error {
	return p.roll(c, file, cluster.Maintenance{Hosts: c.Args().Slice(), Reboot: cluster.RebootAlways})
}
