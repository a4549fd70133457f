package cmd

import (
	"encoding/json"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/urfave/cli/v2"

	"github.com/slipway-k8s/slipway/cluster"
)

const nothingToDo = "Nothing to do: the cluster is as the file says.\n"

func portCheckFlag() cli.Flag {
	return &cli.BoolFlag{Name: "disable-port-check", Usage: "do not check the ports between hosts"}
}

func outputFlag(formats string) cli.Flag {
	return &cli.StringFlag{
		Name: "output", Aliases: []string{"o"}, Value: "text", Usage: "`FORMAT`: " + formats,
		Action: func(_ *cli.Context, format string) error {
			for known := range strings.SplitSeq(formats, ", ") {
				if format == known {
					return nil
				}
			}
			return fmt.Errorf("--output is %q: use one of %s", format, formats)
		},
	}
}

func (p *program) upCommand() *cli.Command {
	return &cli.Command{
		Name: "up", Usage: "make the cluster as the file says",
		Flags: []cli.Flag{
			configFlag(), portCheckFlag(),
			&cli.BoolFlag{Name: "dry-run", Usage: "show the plan and change nothing, as plan does"},
		},
		Action: p.up,
	}
}

func (p *program) up(c *cli.Context) error {
	if c.Bool("dry-run") {
		return p.plan(c)
	}
	file, err := p.load(c)
	if err != nil {
		return err
	}
	plan, err := cluster.Up(c.Context, file, p.options(c))
	switch {
	case err != nil:
		return err
	case len(plan.Stages) == 0:
		return p.result(nothingToDo)
	}
	return p.result(fmt.Sprintf("The cluster is ready. Try: kubectl --kubeconfig %s get nodes\n", cluster.KubeconfigPath(file)))
}

func (p *program) planCommand() *cli.Command {
	return &cli.Command{
		Name: "plan", Usage: "show what up would do, and change nothing",
		Flags: []cli.Flag{
			configFlag(), portCheckFlag(), outputFlag("text, json"),
			&cli.BoolFlag{Name: "detailed-exitcode", Usage: "exit with 2 if there is something to do"},
		},
		Action: p.plan,
	}
}

func (p *program) plan(c *cli.Context) error {
	file, err := p.load(c)
	if err != nil {
		return err
	}
	plan, err := cluster.Preview(c.Context, file, p.options(c))
	if err != nil {
		return err
	}
	if c.String("output") == "json" {
		err = resultJSON(p, plan)
	} else {
		err = p.result(renderPlan(plan))
	}
	if err == nil && len(plan.Stages) > 0 && c.Bool("detailed-exitcode") {
		return exitCode(2)
	}
	return err
}

func resultJSON[T any](p *program, value T) error {
	encoded, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return fmt.Errorf("write JSON: %w", err)
	}
	return p.result(string(encoded) + "\n")
}

func renderPlan(plan cluster.Plan) string {
	if len(plan.Stages) == 0 {
		return nothingToDo
	}
	var text strings.Builder
	for i, stage := range plan.Stages {
		fmt.Fprintf(&text, "%d. %s", i+1, stage.Name)
		if stage.Parallel > 0 && len(stage.Steps) > stage.Parallel {
			fmt.Fprintf(&text, " (%d at a time)", stage.Parallel)
		}
		text.WriteString("\n")
		table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.DiscardEmptyColumns)
		for _, s := range stage.Steps {
			line := "   " + s.Host + "\t" + s.Action + " " + s.Subject
			if s.Reason != "" {
				line += " (" + s.Reason + ")"
			}
			fmt.Fprintln(table, line)
		}
		_ = table.Flush() // a Builder takes every write
	}
	return text.String()
}
