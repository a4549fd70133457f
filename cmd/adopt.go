package cmd

import (
	"errors"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/slipway-k8s/slipway/cluster"
	"github.com/slipway-k8s/slipway/config"
)

func (p *program) adoptCommand() *cli.Command {
	return &cli.Command{
		Name: "adopt", Usage: "take over a running cluster that was created by RKE",
		Flags: append(hostFlags(),
			&cli.BoolFlag{
				Name: "check", Aliases: []string{"dry-run"},
				Usage: "report what is kept, what changes and what blocks the adoption, " +
					"or show the plan of the next phase; change nothing",
			},
			&cli.BoolFlag{
				Name: "finish", Usage: "remove RKE's containers and delete its insecure objects; this cannot be undone",
			},
			&cli.BoolFlag{Name: "rollback", Usage: "undo the adoption: start RKE's containers again on every host"},
			&cli.StringSliceFlag{
				Name:  "addon",
				Usage: "replace RKE's add-on `NAME` with Slipway's: " + strings.Join(cluster.AdoptableAddOns(), ", "),
			},
			&cli.StringSliceFlag{
				Name:  "ignore",
				Usage: "ignore the blockers of a `TOPIC`: " + strings.Join(cluster.IgnorableTopics(), ", "),
			},
			skipAddOnsFlag(), outputFlag("text, json"), strictFlag(), yesFlag(), archiveFlag(), customCertsFlag(),
			certDirFlag(),
		),
		Action: p.withFile(p.adopt),
	}
}

func (p *program) adopt(c *cli.Context, file *config.Config) error {
	a := cluster.Adoption{
		Check: c.Bool("check"), Finish: c.Bool("finish"), Rollback: c.Bool("rollback"), AddOns: c.StringSlice("addon"),
		Ignore: c.StringSlice("ignore"),
	}
	done, err := cluster.Adopt(c.Context, file, p.options(c), a)
	switch blocked := errors.Is(err, cluster.ErrBlocked); {
	case err != nil && !blocked:
		return err
	case c.String("output") == "json":
		return errors.Join(resultJSON(p, done), err)
	case done.Report != nil && (a.Check || blocked):
		return errors.Join(p.result(renderReport(*done.Report)), err)
	case a.Check:
		return p.result(renderPlan(done.Plan))
	case a.Rollback:
		return p.result("The adoption is rolled back: RKE runs the cluster again.\n")
	case a.Finish:
		return p.result("The adoption is finished. " +
			"Under RKE, any node could read the CA's key and the key that signs tokens, so replace both:\n" +
			"  slipway cert rotate --rotate-ca\n  slipway cert rotate --service-account\n" +
			"Each rotation may pause so that you can restart pods. " +
			"The old key stays valid until you run the same command with --finish.\n")
	case len(done.Plan.Stages) == 0 && done.Finished:
		return p.result(nothingToDo)
	case done.Finished:
		return p.result("The cluster is up to date.\n")
	}
	return p.result("Slipway runs the cluster, and RKE's containers are kept. Do not run rke on it any more.\n" +
		"When you are satisfied, run `slipway adopt --finish`. " +
		"Until then, `slipway adopt --rollback` undoes the adoption.\n")
}

func renderReport(r cluster.AdoptionReport) string {
	var text strings.Builder
	fmt.Fprintf(&text, "RKE's state is read from %s.\n\nCarries over:\n  - %s\n\nChanges:\n  - %s\n\n", r.Source,
		strings.Join(r.Kept, "\n  - "), strings.Join(r.Changes, "\n  - "))
	if len(r.Blockers) == 0 {
		return text.String() + "Nothing blocks the adoption: run `slipway adopt`.\n"
	}
	text.WriteString("Blocks:\n")
	for _, b := range r.Blockers {
		fix := b.Cure
		if b.Ignored {
			fix = "(ignored)"
		} else if b.Topic != "" {
			fix += " (or --ignore " + b.Topic + ")"
		}
		text.WriteString(strings.TrimRight("  - "+b.Problem+"\n    "+fix, "\n ") + "\n")
	}
	return text.String()
}
