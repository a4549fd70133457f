package cmd

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/slipway-k8s/slipway/cluster"
)

func (p *program) adoptCommand() *cli.Command {
	return &cli.Command{
		Name: "adopt", Usage: "take over a running cluster that was created by RKE",
		Flags: append(slices.Concat(hostFlags(), importFlags()),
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
		Action: p.adopt,
	}
}

func (p *program) adopt(c *cli.Context) error {
	a := cluster.Adoption{
		Check: c.Bool("check"), Finish: c.Bool("finish"), Rollback: c.Bool("rollback"), AddOns: c.StringSlice("addon"),
		Ignore: c.StringSlice("ignore"),
	}
	file, err := p.fileForAdoption(c, &a)
	if err != nil {
		return err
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
			"The old key stays valid until you run the same command with --finish.\n" +
			"`slipway status` lists all that is left from RKE, each with its next command.\n")
	case done.Finished:
		return p.result(adoptedAgainResult(done.Plan))
	}
	return p.result("Slipway runs the cluster, and RKE's containers are kept. Do not run rke on it any more.\n" +
		"When you are satisfied, run `slipway adopt --finish`. " +
		"Until then, `slipway adopt --rollback` undoes the adoption.\n")
}

// adoptedAgainResult is the result of adopt on a cluster whose adoption was already finished.
func adoptedAgainResult(plan cluster.Plan) string {
	if len(plan.Stages) == 0 {
		return nothingToDo(plan)
	}
	return unlessPending(plan, "The cluster is up to date.", "The nodes that are online are done.")
}

func renderReport(r cluster.AdoptionReport) string {
	var text strings.Builder
	list := func(title string, items []string) {
		if len(items) > 0 {
			fmt.Fprintf(&text, "%s:\n  - %s\n\n", title, strings.Join(items, "\n  - "))
		}
	}
	if r.Source != "" {
		fmt.Fprintf(&text, "RKE's state is read from %s.\n\n", r.Source)
	}
	list("Carries over", r.Kept)
	list("Changes", r.Changes)
	list("Will be down", r.Down)
	if r.First != "" {
		text.WriteString(r.First + "\n\n")
	}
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
	return text.String() + renderUpgrades(r.Upgrades)
}

func renderUpgrades(upgrades []cluster.RKEUpgrade) string {
	if len(upgrades) == 0 {
		return ""
	}
	var text strings.Builder
	text.WriteString("\nUpgrades. Remove system_images from cluster.yml first, since it overrides the version.\n" +
		"For each step, run `rke etcd snapshot-save`, set kubernetes_version, and run `rke up`:\n")
	for i, u := range upgrades {
		fmt.Fprintf(&text, "  %d. rke %s, kubernetes_version: %s\n", i+1, u.RKE, u.KubernetesVersion)
		for _, change := range u.Before {
			text.WriteString("     before: " + change + "\n")
		}
	}
	return text.String()
}
