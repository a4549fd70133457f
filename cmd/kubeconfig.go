package cmd

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/slipway-k8s/slipway/cluster"
	"github.com/slipway-k8s/slipway/config"
)

func (p *program) kubeconfigCommand() *cli.Command {
	return &cli.Command{
		Name: "kubeconfig", Usage: "print a kubeconfig for a person or a pipeline", Action: p.withFile(p.kubeconfig),
		Flags: []cli.Flag{
			configFlag(), overlayFlag(),
			&cli.StringFlag{Name: "user", Usage: "the user's `NAME`"},
			&cli.StringSliceFlag{Name: "group", Usage: "a `GROUP` that the user belongs to; can be repeated"},
			&cli.StringFlag{
				Name: "ttl", Value: "8h",
				Usage: "how long the credential is valid, as a `DURATION` such as 30m, 8h or 7d",
			},
			&cli.BoolFlag{Name: "oidc", Usage: "hold no credential, and log in with kubelogin at authentication.oidc"},
			&cli.BoolFlag{Name: "static-token", Usage: "use the cluster's static token, which does not expire"},
			&cli.BoolFlag{
				Name: "merge", Usage: "add a context to your own kubeconfig instead of printing a kubeconfig",
			},
		},
	}
}

func (p *program) kubeconfig(c *cli.Context, file *config.Config) error {
	ttl := config.Duration(c.String("ttl")).Value()
	if ttl <= 0 {
		return fmt.Errorf("--ttl %q is not a duration: write it as 30m, 8h or 7d", c.String("ttl"))
	}
	who := cluster.Credential{
		User: c.String("user"), Groups: c.StringSlice("group"), TTL: ttl,
		StaticToken: c.Bool("static-token"), OIDC: c.Bool("oidc"),
	}
	issued, err := cluster.IssueKubeconfig(c.Context, file, p.options(c), who)
	if err != nil {
		return err
	} else if !c.Bool("merge") {
		return p.result(issued)
	}
	name, err := cluster.MergeKubeconfig(file, issued)
	if err != nil {
		return err
	}
	return p.result("Added the context. Try: kubectl --context " + name + " get pods\n")
}
