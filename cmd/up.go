package cmd

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/urfave/cli/v2"

	"github.com/slipway-k8s/slipway/cluster"
	"github.com/slipway-k8s/slipway/config"
)

const nothingToDo = "Nothing to do: the cluster is up to date.\n"

func (p *program) upCommand() *cli.Command {
	return &cli.Command{
		Name: "up", Usage: "create the cluster, or bring it up to date with cluster.yml",
		Flags: slices.Concat(hostFlags(), planFlags(), []cli.Flag{
			yesFlag(),
			&cli.BoolFlag{Name: "dry-run", Usage: "show the plan and change nothing; the same as the plan command"},
			&cli.BoolFlag{Name: "timings", Usage: "print how long each stage took"},
			&cli.BoolFlag{
				Name: "init", Usage: "only write the state file of a new cluster; do not connect to any host",
			},
			dindFlag(), &cli.StringFlag{Name: "dind-storage-driver", Hidden: true},
			&cli.StringFlag{Name: "dind-dns-server", Hidden: true},
		}),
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
	if c.Bool("init") {
		path, err := cluster.Init(file, p.options(c))
		if err != nil {
			return err
		}
		return p.result("The state is in " + path + ". No host was contacted.\n")
	}
	options := p.options(c)
	if c.Bool("timings") {
		defer p.timed(&options)()
	}
	plan, err := cluster.Up(c.Context, file, options)
	switch {
	case err != nil:
		return err
	case len(plan.Stages) == 0:
		return p.result(nothingToDo)
	case file.Hosted != nil:
		return p.result(fmt.Sprintf("The control plane is at %s. Try: kubectl --kubeconfig %s get nodes\n",
			cluster.Endpoint(file), cluster.KubeconfigPath(file)))
	}
	return p.result(fmt.Sprintf("%s Try: kubectl --kubeconfig %s get nodes\n", readiness(file),
		cluster.KubeconfigPath(file)))
}

// readiness says what is ready after a run. It claims only what the run has waited for.
func readiness(file *config.Config) string {
	switch {
	case len(file.Nodes) == 0:
		return "The control plane is ready."
	case file.Network.Plugin == config.None:
		return "The cluster is up. Its nodes are Ready once it has your pod network."
	}
	return "The cluster is ready."
}

func (p *program) planCommand() *cli.Command {
	return &cli.Command{
		Name: "plan", Usage: "show what up would do, and change nothing",
		Flags: slices.Concat(hostFlags(), planFlags(), []cli.Flag{
			outputFlag("text, json"),
			&cli.BoolFlag{Name: "detailed-exitcode", Usage: "exit with code 2 if the cluster would change"},
		}),
		Action: p.plan,
	}
}

func (p *program) plan(c *cli.Context) error {
	file, err := p.load(c)
	if err != nil {
		return err
	}
	plan, incomplete := cluster.Preview(c.Context, file, p.options(c))
	if incomplete != nil && len(plan.Stages) == 0 {
		return incomplete
	}
	if c.String("output") == "json" {
		err = resultJSON(p, plan)
	} else {
		err = p.result(renderPlan(plan))
	}
	if err = errors.Join(err, incomplete); err == nil && plan.ChangesCluster() && c.Bool("detailed-exitcode") {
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

// showPlan prints what a preview has returned, which may be both a plan and an error.
func (p *program) showPlan(plan cluster.Plan, err error) error {
	if err != nil && len(plan.Stages) == 0 {
		return err
	}
	return errors.Join(p.result(renderPlan(plan)), err)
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
	if !plan.ChangesCluster() {
		text.WriteString("The cluster is up to date: only files on this workstation would change.\n")
	} else if len(plan.Destructive()) > 0 {
		text.WriteString("\n" + plan.Losses() + "The run will ask before it starts. " +
			"With no terminal, it needs --yes.\n")
	}
	return text.String()
}
