package cmd

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/slipway-k8s/slipway/cluster"
	"github.com/slipway-k8s/slipway/config"
)

func (p *program) removeCommand() *cli.Command {
	return &cli.Command{
		Name: "remove", Usage: "remove the cluster and all its data from the hosts",
		Flags: append(hostFlags(), yesFlag(), previewFlag(), archiveFlag(), dindFlag(), p.eventsFlag(),
			&cli.BoolFlag{Name: "force", Usage: "the same as --yes"},
			&cli.BoolFlag{
				Name: "delete-volumes", Usage: "for a hosted control plane, also delete etcd's data and snapshots",
			}),
		Action: p.withFile(p.remove),
	}
}

func (p *program) remove(c *cli.Context, file *config.Config) error {
	o := p.options(c)
	if c.Bool("dry-run") {
		return p.showPlan(cluster.PreviewRemove(c.Context, file, o))
	}
	if c.Bool("force") {
		o.Confirm = p.agree
	}
	err := cluster.Remove(c.Context, file, o)
	if _, unasked := errors.AsType[*cluster.ConsentError](err); unasked {
		return fmt.Errorf("%w or --force", err)
	} else if err != nil {
		return err
	}
	return p.result("The cluster is removed.\n" + either(cluster.KeepsVolumes(file, o),
		"Its volumes and its state are kept: `slipway remove --delete-volumes` deletes them.\n", ""))
}
