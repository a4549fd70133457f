package cmd

import (
	"context"
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/slipway-k8s/slipway/cluster"
	"github.com/slipway-k8s/slipway/config"
)

func snapshotFlags(more ...cli.Flag) []cli.Flag {
	flags := append(hostFlags(), &cli.StringFlag{Name: "name", Usage: "the snapshot's `NAME`"},
		&cli.BoolFlag{Name: "s3", Hidden: true, Action: refuseFlag("--s3 is not supported: copy the file between S3 and /opt/rke/etcd-snapshots yourself")})
	for _, name := range []string{"s3-endpoint", "s3-endpoint-ca", "access-key", "secret-key", "bucket-name", "region", "folder"} {
		flags = append(flags, &cli.StringFlag{Name: name, Hidden: true})
	}
	return append(flags, more...)
}

func (p *program) etcdCommand() *cli.Command {
	return &cli.Command{Name: "etcd", Usage: "save and restore snapshots", Subcommands: []*cli.Command{
		{Name: "snapshot-save", Usage: "put a snapshot on every etcd host", Flags: snapshotFlags(), Action: p.saveSnapshot},
		{
			Name: "snapshot-restore", Usage: "bring the cluster back to a snapshot on its hosts", Action: p.restoreSnapshot,
			// The cluster's own state is always the one used.
			Flags: snapshotFlags(yesFlag(), &cli.BoolFlag{Name: "use-local-state", Hidden: true}),
		},
	}}
}

func (p *program) saveSnapshot(c *cli.Context) error {
	file, err := p.load(c)
	if err != nil {
		return err
	}
	name, err := cluster.SaveSnapshot(c.Context, file, p.options(c), c.String("name"))
	if err != nil {
		return err
	}
	return p.result(name + "\n")
}

func (p *program) restoreSnapshot(c *cli.Context) error {
	if c.String("name") == "" {
		return errors.New("name the snapshot with --name")
	}
	file, err := p.load(c)
	if err != nil {
		return err
	}
	if err := cluster.RestoreSnapshot(c.Context, file, p.options(c), c.String("name")); err != nil {
		return err
	}
	return p.result("The snapshot is restored, and the cluster is ready.\n")
}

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
	return &cli.Command{Name: "util", Usage: "fetch lost files from the hosts", Subcommands: []*cli.Command{
		{Name: "get-state-file", Usage: "fetch the state over SSH", Flags: hostFlags(), Action: fetching(cluster.RecoverState)},
		{Name: "get-kubeconfig", Usage: "fetch the admin's kubeconfig over SSH", Flags: hostFlags(), Action: fetching(cluster.RecoverKubeconfig)},
	}}
}
