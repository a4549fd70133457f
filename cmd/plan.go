package cmd

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/slipway-k8s/slipway/cluster"
	"github.com/slipway-k8s/slipway/config"
)

func (p *program) planCommand() *cli.Command {
	return &cli.Command{
		Name: "plan", Usage: "show what up would do, and change nothing",
		Flags: slices.Concat(hostFlags(), planFlags(), []cli.Flag{
			outputFlag("text, json, markdown"),
			&cli.BoolFlag{Name: "detailed-exitcode", Usage: "exit with code 2 if the cluster would change"},
			&cli.StringFlag{Name: "out", TakesFile: true, Usage: "also save the plan in a `FILE`, for up --plan"},
		}),
		Action: p.plan,
	}
}

func (p *program) plan(c *cli.Context) error {
	file, err := p.load(c)
	var plan cluster.Plan
	if err == nil {
		plan, err = p.previewAndSave(c, file)
	}
	if c.String("output") == "markdown" {
		var name string
		if file != nil {
			name = file.ClusterName
		}
		err = errors.Join(p.result(renderMarkdown(name, plan, p.withoutSecrets(err))), err)
	} else {
		err = p.showPlan(plan, err)
	}
	if err == nil && plan.ChangesCluster() && c.Bool("detailed-exitcode") {
		return exitCode(2)
	}
	return err
}

func (p *program) previewAndSave(c *cli.Context, file *config.Config) (cluster.Plan, error) {
	if !c.IsSet("out") {
		return cluster.Preview(c.Context, file, p.options(c))
	}
	path := c.String("out")
	if slices.Contains([]string{"", "json", "markdown", "text"}, path) {
		return cluster.Plan{}, errors.New("--out takes the name of a file; to choose the format, use -o")
	}
	if err := cluster.CheckPlanPath(path); err != nil {
		return cluster.Plan{}, err
	}
	// If this plan fails, an older plan must not be taken for it.
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return cluster.Plan{}, err
	}
	options := p.options(c)
	options.ForApproval = true
	plan, err := cluster.Preview(c.Context, file, options)
	if err != nil {
		return plan, errors.Join(err, errors.New("the plan was not saved"))
	}
	return plan, plan.Save(path)
}

// A planDocument is a plan in JSON, with the error that came with it.
type planDocument struct {
	cluster.Plan
	Error string `json:"error,omitempty"`
}

// showPlan prints what a preview has returned, which may be both a plan and an error.
func (p *program) showPlan(plan cluster.Plan, err error) error {
	switch {
	case err != nil && len(plan.Stages) == 0:
		return err
	case p.json.wanted:
		return cmp.Or(resultJSON(p, planDocument{plan, errorText(p.withoutSecrets(err))}), err)
	}
	return errors.Join(p.result(renderPlan(plan)), err)
}
