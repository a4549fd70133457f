package cmd

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/slipway-k8s/slipway/cluster"
	"github.com/slipway-k8s/slipway/config"
)

func (p *program) configCommand() *cli.Command {
	return &cli.Command{
		Name: "config", Usage: "ask questions, and write a cluster.yml from the answers",
		Flags: []cli.Flag{
			&cli.StringFlag{
				Name: "name", Aliases: []string{"n"}, Value: "cluster.yml", TakesFile: true,
				Usage: "the `FILE` to write",
			},
			&cli.BoolFlag{
				Name: "empty", Aliases: []string{"e"}, Usage: "ask no questions, and write a template to fill in",
			},
			&cli.BoolFlag{Name: "print", Aliases: []string{"p"}, Usage: "print the file instead of writing it"},
			&cli.BoolFlag{Name: "list-version", Aliases: []string{"l"}, Usage: "print the default Kubernetes version"},
			&cli.BoolFlag{Name: "system-images", Aliases: []string{"s"}, Usage: "print the built-in images"},
			&cli.BoolFlag{
				Name: "all", Aliases: []string{"a"},
				Usage: "with -l or -s: print this for every supported minor version",
			},
			&cli.StringFlag{Name: "version", Usage: "the Kubernetes `VERSION`"}, outputFlag("text, json"),
		},
		Action: p.config,
		Subcommands: []*cli.Command{
			{
				Name: "defaults", Usage: "print a cluster.yml with every key, its default and its description",
				Flags:  []cli.Flag{&cli.BoolFlag{Name: "minimal", Usage: "print only the required keys"}},
				Action: func(c *cli.Context) error { return p.result(defaultsFile(c.Bool("minimal"))) },
			},
			{
				Name: "fetch", Usage: "print the cluster.yml that was last applied to a cluster, without its secrets",
				Action: p.fetchConfig,
				Flags: []cli.Flag{
					&cli.StringFlag{
						Name: "kubeconfig", TakesFile: true, Usage: "the cluster's kubeconfig `FILE`",
						DefaultText: "the kubeconfig that kubectl uses",
					},
				},
			},
			{
				Name: "render", Usage: "print the cluster file with its overlays merged, without its secrets",
				Flags: []cli.Flag{configFlag(), overlayFlag(), strictFlag()}, Action: p.withFile(p.renderConfig),
			},
			{
				Name: "schema", Usage: "print a JSON Schema of cluster.yml, for editors",
				Action: func(*cli.Context) error { return resultJSON(p, fileSchema()) },
			},
		},
	}
}

func (p *program) config(c *cli.Context) error {
	version, err := config.ParseVersion(cmp.Or(c.String("version"), config.DefaultVersion().String()))
	if err != nil {
		return err
	}
	if c.Bool("list-version") || c.Bool("system-images") {
		return p.listVersions(c, version)
	}
	if c.String("output") == "json" {
		return errors.New("-o json needs --list-version or --system-images")
	}
	path := c.String("name")
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) && !c.Bool("print") {
		return fmt.Errorf("%s exists already and was not changed: choose another --name, or use --print", path)
	}
	text := emptyFile
	if !c.Bool("empty") {
		text, err = p.wizard(version)
		if err != nil {
			return fmt.Errorf("%w; nothing was written", err)
		}
	}
	if c.Bool("print") {
		return p.result(text)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		return err
	}
	return p.result("Wrote " + path + ".\n")
}

func (p *program) listVersions(c *cli.Context, version config.Version) error {
	versions := []config.Version{version}
	if c.Bool("all") {
		versions = config.Versions()
	}
	var lines []string
	for _, v := range versions {
		if !c.Bool("system-images") {
			lines = append(lines, v.String())
			continue
		}
		for _, image := range new(config.Config).Images(v).All() {
			if !slices.Contains(lines, image) {
				lines = append(lines, image)
			}
		}
	}
	if c.String("output") == "json" {
		return resultJSON(p, lines)
	}
	return p.result(strings.Join(lines, "\n") + "\n")
}

func (p *program) fetchConfig(c *cli.Context) error {
	ctx, stop := p.untilInterrupted(c.Context)
	defer stop()
	text, warnings, err := cluster.FetchConfig(ctx, c.String("kubeconfig"))
	if err != nil {
		return err
	}
	for _, warning := range warnings {
		p.log.Warn(warning)
	}
	return p.result(text)
}

func (p *program) renderConfig(_ *cli.Context, file *config.Config) error {
	text, err := file.Shareable()
	if err != nil {
		return err
	}
	return p.result(text)
}
