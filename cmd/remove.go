package cmd

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/slipway-k8s/slipway/cluster"
)

func (p *program) removeCommand() *cli.Command {
	return &cli.Command{
		Name: "remove", Usage: "take the cluster off its hosts, with all its data",
		Flags: append(hostFlags(), &cli.BoolFlag{Name: "force", Usage: "do not ask first"}, archiveFlag(), dindFlag(),
			&cli.BoolFlag{Name: "delete-volumes", Usage: "also delete a hosted etcd's data and snapshots"}),
		Action: p.remove,
	}
}

func (p *program) remove(c *cli.Context) error {
	file, err := p.load(c)
	if err != nil {
		return err
	}
	keeps := cluster.KeepsVolumes(file, p.options(c))
	if !c.Bool("force") {
		question := fmt.Sprintf("This deletes the cluster %q, with its %s, from:\n", file.ClusterName, either(keeps, "pods", "pods, keys and etcd's data"))
		if file.Hosted != nil {
			question += "  the namespace " + file.Hosted.Namespace + " of the host cluster\n"
		}
		for _, n := range file.Nodes {
			question += fmt.Sprintf("  %s (%s)\n", n.Name, n.Address)
		}
		yes, err := p.confirm(question + "Remove it?")
		if err != nil {
			return fmt.Errorf("%w; nothing was removed\nto remove without being asked, add --force", err)
		}
		if !yes {
			return p.result("Nothing was removed.\n")
		}
	}
	if err := cluster.Remove(c.Context, file, p.options(c)); err != nil {
		return err
	}
	return p.result("The cluster is removed.\n" + either(keeps,
		"Its volumes and its state are kept: `slipway remove --delete-volumes` deletes them.\n", ""))
}
