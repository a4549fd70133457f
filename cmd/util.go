package cmd

import (
	"context"

	"github.com/urfave/cli/v2"

	"github.com/slipway-k8s/slipway/cluster"
	"github.com/slipway-k8s/slipway/config"
)

func (p *program) utilCommand() *cli.Command {
	fetching := func(fetch func(context.Context, *config.Config, cluster.Options) (string, error)) cli.ActionFunc {
		return func(c *cli.Context) error {
			file, err := p.load(c)
			if err != nil {
				return err
			}
			path, err := fetch(c.Context, file, p.options(c))
			if err != nil {
				return err
			}
			return p.result("Wrote " + path + ".\n")
		}
	}
	return &cli.Command{Name: "util", Usage: "recover a lost state file or kubeconfig from the hosts",
		Subcommands: []*cli.Command{
			{
				Name: "get-state-file", Usage: "fetch the state file over SSH", Flags: hostFlags(),
				Action: fetching(cluster.RecoverState),
			},
			{
				Name: "get-kubeconfig", Usage: "fetch the admin's kubeconfig over SSH", Flags: hostFlags(),
				Action: fetching(cluster.RecoverKubeconfig),
			},
		}}
}
