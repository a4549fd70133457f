package cmd

import (
	"errors"
	"io/fs"

	"github.com/urfave/cli/v2"

	"github.com/slipway-k8s/slipway/cluster"
)

func (p *program) versionCommand() *cli.Command {
	return &cli.Command{
		Name: "version", Usage: "show the versions of Slipway and of the running cluster",
		Flags:  hostFlags(),
		Action: p.version,
	}
}

func (p *program) version(c *cli.Context) error {
	if err := p.result("Slipway Version: " + buildVersion() + "\n"); err != nil {
		return err
	}
	file, err := p.load(c)
	if errors.Is(err, fs.ErrNotExist) && !c.IsSet("config") {
		return nil
	} else if err != nil {
		return err
	}
	options := p.options(c)
	options.Progress = nil
	version, err := cluster.ServerVersion(c.Context, file, options)
	if err != nil {
		return err
	}
	return p.result("Server Version: " + version + "\n")
}
