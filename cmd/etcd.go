package cmd

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/slipway-k8s/slipway/cluster"
	"github.com/slipway-k8s/slipway/config"
)

func s3Flags(more ...cli.Flag) []cli.Flag {
	return slices.Concat(hostFlags(), more, []cli.Flag{
		&cli.BoolFlag{
			Name: "s3", Usage: "use the S3 bucket that the flags below describe, instead of the bucket in cluster.yml",
		},
		&cli.StringFlag{Name: "s3-endpoint", Value: "s3.amazonaws.com", Usage: "the S3 endpoint, as `HOST[:PORT]`"},
		&cli.StringFlag{
			Name: "s3-endpoint-ca", TakesFile: true, Usage: "a `FILE` with the CA certificate of the S3 endpoint",
		},
		&cli.StringFlag{
			Name:  "access-key",
			Usage: "the S3 access `KEY` (default: AWS_ACCESS_KEY_ID, or the etcd host's instance credentials)",
		},
		&cli.StringFlag{Name: "secret-key", Usage: "the S3 secret `KEY`"},
		&cli.StringFlag{Name: "bucket-name", Usage: "the name of the S3 `BUCKET`"},
		&cli.StringFlag{Name: "region", Usage: "the bucket's `REGION`"},
		&cli.StringFlag{Name: "folder", Usage: "a `FOLDER` in the bucket"},
	})
}

func (p *program) etcdCommand() *cli.Command {
	name := func(usage string) cli.Flag { return &cli.StringFlag{Name: "name", Usage: usage} }
	return &cli.Command{Name: "etcd", Usage: "save and restore snapshots; recover and defragment etcd",
		Subcommands: []*cli.Command{
			{
				Name: "snapshot-save", Usage: "save a snapshot on every etcd host, and in S3 if a bucket is configured",
				Action: p.withSnapshot(p.saveSnapshot),
				Flags: s3Flags(name("the snapshot's `NAME`"), &cli.StringFlag{
					Name: "output", Aliases: []string{"o"}, TakesFile: true,
					Usage: "also copy the snapshot to a local `FILE`; the word json prints events instead",
					Action: func(_ *cli.Context, value string) error {
						if value == "json" {
							p.startEvents()
						}
						return nil
					},
				}),
			},
			{
				Name: "snapshot-list", Usage: "list the snapshots on the hosts and in S3",
				Flags: s3Flags(outputFlag("text, json")), Action: p.withSnapshot(p.listSnapshots),
			},
			{
				Name:   "snapshot-restore",
				Usage:  "restore the cluster from a snapshot, on the same hosts or on new hosts",
				Action: p.withSnapshot(p.restoreSnapshot),
				Flags: s3Flags(name("the snapshot's `NAME`, a local file, or s3://BUCKET/KEY"), yesFlag(),
					archiveFlag(), customCertsFlag(), certDirFlag(),
					previewFlag(), p.eventsFlag(), &cli.BoolFlag{
						Name: "rehearse",
						Usage: "test the restore on empty hosts: the copy gets new CAs and a new service-account " +
							"key, runs no workloads and uploads no snapshots",
					},
					&cli.BoolFlag{
						Name:  "use-local-state",
						Usage: "use the cluster's current state if the snapshot has no state, or none that can be decrypted",
					}),
			},
			{
				Name: "snapshot-remove", Usage: "delete a snapshot from the hosts and S3",
				Flags:  s3Flags(name("the snapshot's `NAME`"), yesFlag(), p.eventsFlag()),
				Action: p.withSnapshot(p.removeSnapshot),
			},
			{
				Name: "recover", Usage: "rebuild an etcd that has lost its quorum", Action: p.withFile(p.recoverEtcd),
				Flags: append(hostFlags(), yesFlag(), previewFlag(), p.eventsFlag(), &cli.StringFlag{
					Name: "from", Usage: "rebuild etcd from the data on this `HOST`",
				}),
			},
			{
				Name: "defrag", Usage: "defragment etcd one member at a time, and clear a NOSPACE alarm",
				Flags: append(hostFlags(), p.eventsFlag()), Action: p.withFile(p.defragment),
			},
		}}
}

func (p *program) withSnapshot(
	action func(*cli.Context, *config.Config, cluster.SnapshotOptions) error,
) cli.ActionFunc {
	return p.withFile(func(c *cli.Context, file *config.Config) (err error) {
		o := cluster.SnapshotOptions{
			Name: c.String("name"), UseLocalState: c.Bool("use-local-state"), Rehearse: c.Bool("rehearse"),
		}
		o.S3, err = s3Of(c)
		if err != nil {
			return err
		}
		return action(c, file, o)
	})
}

var errNoName = errors.New(
	"--name is missing: give the snapshot's name; `slipway etcd snapshot-list` lists the snapshots")

// s3Of returns the bucket that the flags describe, or nil without --s3. A name that starts with s3:// implies --s3.
func s3Of(c *cli.Context) (*config.S3, error) {
	names := []string{"s3-endpoint", "s3-endpoint-ca", "access-key", "secret-key", "bucket-name", "region", "folder"}
	given := slices.ContainsFunc(names, c.IsSet)
	object, isURL := strings.CutPrefix(c.String("name"), "s3://")
	switch {
	case c.Bool("s3"), given && isURL:
	case given:
		return nil, errors.New("the S3 flags need --s3: add --s3, or remove them")
	default:
		return nil, nil
	}
	s3 := &config.S3{
		Bucket: c.String("bucket-name"), Folder: c.String("folder"), Endpoint: c.String("s3-endpoint"),
		Region:    c.String("region"),
		AccessKey: config.Secret(c.String("access-key")), SecretKey: config.Secret(c.String("secret-key")),
	}
	if isURL {
		s3.Bucket, _, _ = strings.Cut(object, "/")
	}
	if path := c.String("s3-endpoint-ca"); path != "" {
		content, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("--s3-endpoint-ca: %w", err)
		}
		s3.CustomCA = string(content)
	}
	return s3, s3.Check()
}

func (p *program) saveSnapshot(c *cli.Context, file *config.Config, o cluster.SnapshotOptions) error {
	if p.json.events == nil {
		o.Output = c.String("output")
	}
	name, err := cluster.SaveSnapshot(c.Context, file, p.options(c), o)
	if err != nil {
		return err
	}
	return p.result(name + "\n")
}

func (p *program) listSnapshots(c *cli.Context, file *config.Config, o cluster.SnapshotOptions) error {
	list, err := cluster.ListSnapshots(c.Context, file, p.quietOptions(c), o.S3)
	switch {
	case err != nil && len(list) == 0:
		return err
	case c.String("output") == "json":
		return errors.Join(resultJSON(p, list), err)
	case len(list) == 0:
		return p.result("There are no snapshots.\n")
	}
	rows := "NAME\tTIME\tSIZE\tWHERE\n"
	for _, s := range list {
		if s.S3 != "" {
			s.Hosts = append(s.Hosts, "S3")
		}
		rows += fmt.Sprintf("%s\t%s\t%.1f MB\t%s\n", s.Name, s.Time.Format(time.RFC3339), float64(s.Bytes)/1e6,
			strings.Join(s.Hosts, ", "))
	}
	return errors.Join(p.result(aligned(rows)), err)
}

func (p *program) restoreSnapshot(c *cli.Context, file *config.Config, o cluster.SnapshotOptions) error {
	if o.Name == "" {
		return errNoName
	}
	if c.Bool("dry-run") {
		return p.showPlan(cluster.PreviewRestore(c.Context, file, p.options(c), o))
	}
	if err := cluster.RestoreSnapshot(c.Context, file, p.options(c), o); err != nil {
		return err
	}
	if o.Rehearse {
		return p.result("The rehearsal is ready, and runs no workload. Try: " +
			"kubectl --kubeconfig " + cluster.KubeconfigPath(file) + " get all -A\n")
	}
	return p.result("The snapshot is restored. " + readiness(file) + "\n")
}

func (p *program) removeSnapshot(c *cli.Context, file *config.Config, o cluster.SnapshotOptions) error {
	if o.Name == "" {
		return errNoName
	}
	if err := cluster.RemoveSnapshot(c.Context, file, p.options(c), o); err != nil {
		return err
	}
	return p.result("The snapshot is removed.\n")
}

func (p *program) recoverEtcd(c *cli.Context, file *config.Config) error {
	if c.Bool("dry-run") {
		return p.showPlan(cluster.PreviewRecoverEtcd(c.Context, file, p.options(c), c.String("from")))
	}
	if err := cluster.RecoverEtcd(c.Context, file, p.options(c), c.String("from")); err != nil {
		return err
	}
	return p.result("etcd is rebuilt. " + readiness(file) + "\n")
}

func (p *program) defragment(c *cli.Context, file *config.Config) error {
	members, err := cluster.Defragment(c.Context, file, p.options(c))
	if err != nil {
		return err
	}
	var rows string
	for _, m := range members {
		rows += fmt.Sprintf("%s\t%.1f MB\n", m.Name, float64(m.Bytes)/1e6)
	}
	return p.result(aligned(rows))
}
