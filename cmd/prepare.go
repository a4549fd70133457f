package cmd

import (
	"github.com/urfave/cli/v2"

	"github.com/slipway-k8s/slipway/cluster"
	"github.com/slipway-k8s/slipway/config"
)

const nothingToPrepare = "Nothing to do: the hosts are prepared.\n"

func (p *program) prepareCommand() *cli.Command {
	return &cli.Command{
		Name: "prepare", Usage: "install Docker, set up the kernel and open the firewall on each host, with sudo",
		Flags: append(hostFlags(), strictFlag(), previewFlag(), p.eventsFlag(), &cli.BoolFlag{
			Name: "yes", Aliases: []string{"y"},
			Usage: "do not ask before closing ports that the cluster no longer needs; " +
				"required for that when there is no terminal",
		}),
		Action: p.withFile(p.prepare),
	}
}

func (p *program) prepare(c *cli.Context, file *config.Config) error {
	o := p.options(c)
	if isTerminal(p.stdin) {
		o.SudoPassword = func(user string) ([]byte, error) {
			return p.askSecret("Password of " + user + " for sudo on the hosts: ")
		}
	}
	run := cluster.Prepare
	if c.Bool("dry-run") {
		run = cluster.PreviewPrepare
	}
	plan, err := run(c.Context, file, o)
	switch {
	case c.Bool("dry-run") && p.json.wanted:
		return p.showPlan(plan, err)
	case err == nil && len(plan.Stages) == 0:
		return p.result(nothingToPrepare)
	case c.Bool("dry-run"):
		return p.showPlan(plan, err)
	case err != nil:
		return err
	}
	return p.result("The hosts are prepared. Next: slipway up\n")
}
