package cmd

import (
	"errors"
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/slipway-k8s/slipway/cluster"
	"github.com/slipway-k8s/slipway/config"
)

func (p *program) upCommand() *cli.Command {
	return &cli.Command{
		Name: "up", Usage: "create the cluster, or bring it up to date with cluster.yml",
		Flags: slices.Concat(hostFlags(), planFlags(), []cli.Flag{
			yesFlag(), p.eventsFlag(),
			&cli.StringFlag{
				Name: "plan", TakesFile: true,
				Usage: "do what the saved plan in `FILE` says, without asking; fail if the run would do anything else",
			},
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

func checkPlanFlag(c *cli.Context) error {
	if !c.IsSet("plan") {
		return nil
	}
	for _, name := range []string{"limit", "update-only", "prune-data", "skip-addons", "rename"} {
		if c.IsSet(name) {
			return fmt.Errorf("--%s cannot be used with --plan: give it to `slipway plan --out`, which saves it", name)
		}
	}
	if c.Bool("dry-run") || c.Bool("init") {
		return errors.New("--plan applies a saved plan, so it cannot be used with --dry-run or --init")
	}
	return nil
}

func (p *program) up(c *cli.Context) error {
	if err := checkPlanFlag(c); err != nil {
		return err
	}
	if c.Bool("dry-run") {
		return p.plan(c)
	}
	file, err := p.load(c)
	if err != nil {
		return err
	}
	options := p.options(c)
	if c.Bool("init") {
		path, err := cluster.Init(file, options)
		if err != nil {
			return err
		}
		return p.result("The state is in " + path + ". No host was contacted.\n")
	}
	if c.Bool("timings") {
		defer p.timed(&options)()
	}
	var plan cluster.Plan
	if c.IsSet("plan") {
		plan, err = cluster.UpAsPlanned(c.Context, file, options, c.String("plan"))
	} else {
		plan, err = cluster.Up(c.Context, file, options)
	}
	if err != nil {
		return err
	}
	return p.result(upResult(file, plan))
}

func upResult(file *config.Config, plan cluster.Plan) string {
	try := pendingText(plan) + " Try: kubectl --kubeconfig " + cluster.KubeconfigPath(file) + " get nodes\n"
	switch {
	case plan.Limit != nil:
		return limitedResult(plan)
	case len(plan.Stages) == 0:
		return nothingToDo(plan)
	case file.Hosted != nil:
		return "The control plane is at " + cluster.Endpoint(file) + "." + try
	}
	return readiness(file) + try
}

// pendingText is a sentence to append to a result. It is empty if every node could be read.
func pendingText(plan cluster.Plan) string {
	if len(plan.Pending) == 0 {
		return ""
	}
	return " Pending: " + hostList(plan.Pending) + "."
}

// unlessPending keeps a result from calling a cluster up to date while some of its nodes could not be read.
func unlessPending(plan cluster.Plan, whole, partial string) string {
	if len(plan.Pending) == 0 {
		return whole + "\n"
	}
	return partial + pendingText(plan) + "\n"
}

func nothingToDo(plan cluster.Plan) string {
	return unlessPending(plan, "Nothing to do: the cluster is up to date.", "Nothing to do on the nodes that are online.")
}

func limitedResult(plan cluster.Plan) string {
	const rest = " `slipway up` updates the other nodes and the add-ons."
	chosen := "The nodes of --limit " + hostList(plan.Limit)
	return unlessPending(plan, chosen+" are up to date."+rest, chosen+" are done, if they are online."+rest)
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
