package cmd

import (
	"fmt"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/slipway-k8s/slipway/cluster"
)

func renderPlan(plan cluster.Plan) string {
	if plan.Limit != nil && !plan.ChangesCluster() {
		return limitedResult(plan)
	}
	if len(plan.Stages) == 0 {
		return nothingToDo(plan)
	}
	if !plan.ChangesCluster() {
		return printable(stepsText(plan) + onlyLocal(plan))
	}
	text := stepsText(plan)
	if len(plan.Changes) > 0 {
		text += "\n" + changesText(plan.Changes)
	}
	if plan.Impact != nil {
		text += "\nImpact:\n" + indented(impactText(plan.Impact), "  ")
	}
	if len(plan.Destructive()) > 0 {
		text += "\n" + lossesText(plan)
	}
	if plan.Totals != nil {
		text += "\n" + totalsText(plan) + "\n"
	}
	return printable(text)
}

func onlyLocal(plan cluster.Plan) string {
	return unlessPending(plan, "The cluster is up to date: only files on this workstation would change.",
		"Only files on this workstation would change.")
}

func lossesText(plan cluster.Plan) string {
	return plan.Losses() + either(plan.ForApproval, "Applying the saved plan does this without asking again.\n",
		"The run will ask before it starts. With no terminal, it needs --yes.\n")
}

func totalsText(plan cluster.Plan) string {
	const onlySteps = " But the cluster is not settled: see the steps."
	return "Plan: " + plan.Totals.String() + "." + either(len(plan.Changes) == 0, onlySteps, "") + pendingText(plan)
}

// printable keeps a file's content from steering the terminal, or from showing as other text than it is.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

func indented(text, prefix string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		out.WriteString(prefix + line)
	}
	return out.String()
}

// hostList names the first hosts, and counts the others. The plan's JSON has them all.
func hostList(hosts []string) string {
	const most = 6
	if len(hosts) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(hosts[:most], ", "), len(hosts)-most)
	}
	return strings.Join(hosts, ", ")
}

func stepsText(plan cluster.Plan) string {
	var text strings.Builder
	for i, stage := range plan.Stages {
		fmt.Fprintf(&text, "%d. %s", i+1, stage.Name)
		if stage.Parallel > 0 && len(stage.Steps) > stage.Parallel {
			fmt.Fprintf(&text, " (%d at a time)", stage.Parallel)
		}
		text.WriteString("\n")
		table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.DiscardEmptyColumns)
		steps := stage.Steps
		// Other plans than that of up may list each host's steps in their order.
		if plan.Totals != nil {
			steps = groupSteps(steps)
		}
		for _, s := range steps {
			hosts := s.Host
			s.Host = ""
			fmt.Fprintln(table, "   "+hosts+"\t"+s.String())
		}
		_ = table.Flush() // a Builder takes every write
	}
	return text.String()
}

// groupSteps returns each distinct step once, with a list of hosts in place of its host.
func groupSteps(all []cluster.Step) (steps []cluster.Step) {
	hosts := map[cluster.Step][]string{}
	for _, s := range all {
		shared := cluster.Step{Action: s.Action, Subject: s.Subject, Reason: s.Reason}
		if _, listed := hosts[shared]; !listed {
			steps, hosts[shared] = append(steps, shared), nil
		}
		if s.Host != "" {
			hosts[shared] = append(hosts[shared], s.Host)
		}
	}
	for i, s := range steps {
		steps[i].Host = hostList(hosts[s])
	}
	return steps
}

func changesText(changes []cluster.Change) string {
	var text strings.Builder
	for _, c := range changes {
		text.WriteString(changeText(c))
	}
	return text.String()
}

func changeText(c cluster.Change) string {
	text := "# " + string(c.Effect) + " " + c.Subject
	if len(c.Hosts) > 0 {
		text += " on " + hostList(c.Hosts)
	}
	if c.Note != "" {
		text += " (" + c.Note + ")"
	}
	return text + "\n" + c.Diff
}

func impactText(impact *cluster.Impact) string {
	var lines []string
	for _, r := range impact.Restarts {
		lines = append(lines, "Restarts: "+r.Name+either(len(r.Hosts) > 0, " on "+hostList(r.Hosts), ""))
	}
	if lines == nil {
		lines = append(lines, "No component restarts.")
	}
	apiDown := "The API is down for a while: " + impact.APIDown + "."
	lines = append(lines, either(impact.APIDown == "", "The API stays up.", apiDown))
	lines = append(lines, either(len(impact.Drains) == 0, "No node is drained.", "Drains: "+hostList(impact.Drains)))
	for _, o := range impact.Down {
		lines = append(lines, either(o.Certain, "Will be down: ", "May be down: ")+o.Description)
	}
	for _, b := range impact.Blockers {
		lines = append(lines, either(b.Certain, "Stops the run: ", "May stop the run: ")+b.Cause+"; "+b.Fix)
	}
	for _, api := range impact.RemovedAPIs {
		lines = append(lines, "A client still calls "+api)
	}
	return strings.Join(lines, "\n") + "\n"
}
