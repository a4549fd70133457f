package cmd

import (
	"errors"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/slipway-k8s/slipway/cluster"
	"github.com/slipway-k8s/slipway/config"
)

func archiveFlag() cli.Flag {
	return &cli.StringFlag{
		Name: "images", TakesFile: true,
		Usage: "read images, manifests and charts from an archive `FILE` that 'slipway images save' wrote",
	}
}

func (p *program) imagesCommand() *cli.Command {
	arch := func() cli.Flag {
		return &cli.StringSliceFlag{
			Name:  "arch",
			Usage: "an `ARCHITECTURE` that every image must have (default: whichever of amd64 and arm64 the image has)",
		}
	}
	return &cli.Command{Name: "images", Usage: "list, save and push the images that cluster.yml needs",
		Subcommands: []*cli.Command{
			{
				Name: "list", Usage: "print the names of the images", Flags: []cli.Flag{
					configFlag(), overlayFlag(), archiveFlag(), outputFlag("text, json"),
				}, Action: p.withFile(p.listImages),
			},
			{
				Name: "save", Usage: "write the images, remote manifests and charts to one archive",
				Action: p.withFile(p.saveImages),
				Flags: []cli.Flag{
					configFlag(), overlayFlag(), arch(), &cli.StringFlag{
						Name: "output", Aliases: []string{"o"}, Value: "slipway-images.tar", TakesFile: true,
						Usage: "the archive `FILE` to write",
					},
				},
			},
			{
				Name: "push", Usage: "copy the images to a registry", ArgsUsage: "REGISTRY",
				Flags: []cli.Flag{configFlag(), overlayFlag(), arch(), archiveFlag()}, Action: p.withFile(p.pushImages),
			},
		}}
}

func (p *program) listImages(c *cli.Context, file *config.Config) error {
	names, err := cluster.ListImages(c.Context, file, p.options(c))
	if err != nil {
		return err
	} else if c.String("output") == "json" {
		return resultJSON(p, names)
	}
	return p.result(strings.Join(names, "\n") + "\n")
}

func (p *program) saveImages(c *cli.Context, file *config.Config) error {
	ctx, stop := p.untilInterrupted(c.Context)
	defer stop()
	if err := cluster.SaveImages(ctx, file, p.options(c), c.String("output"), c.StringSlice("arch")); err != nil {
		return err
	}
	return p.result("Wrote " + c.String("output") + ". Use it with: slipway up --images " + c.String("output") + "\n")
}

func (p *program) pushImages(c *cli.Context, file *config.Config) error {
	if c.NArg() != 1 {
		return usageError(c, errors.New("expected one argument: the registry to push to"), true)
	}
	ctx, stop := p.untilInterrupted(c.Context)
	defer stop()
	pushed, err := cluster.PushImages(ctx, file, p.options(c), c.Args().First(), c.StringSlice("arch"))
	if err != nil {
		return err
	}
	return p.result(strings.Join(pushed, "\n") + "\n")
}
