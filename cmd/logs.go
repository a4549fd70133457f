package cmd

import (
	"cmp"
	"errors"
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/slipway-k8s/slipway/cluster"
)

func (p *program) logsCommand() *cli.Command {
	return &cli.Command{
		Name: "logs", Usage: "print a component's log", ArgsUsage: "HOST COMPONENT [-f]", Action: p.logs,
		HideHelpCommand: true,
		Flags: append(hostFlags(),
			&cli.BoolFlag{Name: "follow", Aliases: []string{"f"}, Usage: "keep printing new lines until interrupted"},
			&cli.IntFlag{Name: "tail", Value: 1000, Usage: "start with this many recent `LINES`; -1 prints all"}),
	}
}

func (p *program) logs(c *cli.Context) error {
	words := c.Args().Slice()
	if len(words) != 2 {
		return usageError(c, errors.New("expected two arguments: a host and a component"), true)
	}
	file, err := p.load(c)
	if err != nil {
		return err
	}
	options := p.options(c)
	options.Progress = nil
	ctx, stop := p.untilInterrupted(c.Context)
	defer stop()
	query := cluster.LogQuery{Host: words[0], Component: words[1], Tail: c.Int("tail"), Follow: c.Bool("follow")}
	return cluster.Logs(ctx, file, options, query, p.stdout)
}

func (p *program) bundleCommand() *cli.Command {
	return &cli.Command{
		Name: "support-bundle", Usage: "write an archive of logs and host information, without secrets",
		Action: p.bundle,
		Flags: append(hostFlags(), &cli.StringFlag{
			Name: "output", Aliases: []string{"o"}, TakesFile: true, Usage: "the `FILE` to write",
			DefaultText: "slipway-support-TIME.tar.gz",
		}),
	}
}

func (p *program) bundle(c *cli.Context) error {
	file, err := p.load(c)
	if err != nil {
		return err
	}
	path := cmp.Or(c.String("output"), "slipway-support-"+time.Now().UTC().Format("20060102T150405Z")+".tar.gz")
	out, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(cluster.SupportBundle(c.Context, file, p.options(c), out), out.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return p.result("Wrote " + path + ".\n")
}
