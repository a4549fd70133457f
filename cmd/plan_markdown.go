package cmd

import (
	"fmt"
	"strings"

	"github.com/slipway-k8s/slipway/cluster"
)

// These keep a plan within the 65,536 characters of a comment on GitHub.
const (
	mostSectionBytes = 5000
	mostDiffBytes    = 35000
)

// renderMarkdown writes a plan for a comment on a pull request. All that comes from the user or from the cluster is in
// code blocks, where nothing is a link, a mention or HTML.
func renderMarkdown(clusterName string, plan cluster.Plan, failure error) string {
	var text strings.Builder
	switch {
	case failure != nil:
		text.WriteString("### This plan cannot be applied\n\n")
	case !plan.ChangesCluster() && plan.Limit != nil:
		const chosen = "Nothing to do on the chosen nodes"
		text.WriteString("### " + unlessPending(plan, chosen+".", chosen+" that are online.") + "\n")
	case !plan.ChangesCluster():
		text.WriteString("### " + nothingToDo(plan) + "\n")
	default:
		text.WriteString("### " + totalsText(plan) + "\n\n")
	}
	section := func(title, content string) {
		if content != "" {
			text.WriteString("**" + title + "**\n\n" + codeBlock("text", content, mostSectionBytes))
		}
	}
	section("Cluster", clusterName)
	section("Limited to", strings.Join(plan.Limit, ", "))
	if failure != nil {
		section("Error", failure.Error())
	}
	section("Warnings", strings.Join(plan.Warnings, "\n"))
	if !plan.ChangesCluster() {
		return text.String()
	}
	if len(plan.Destructive()) > 0 {
		section("Destroys", lossesText(plan))
	}
	if plan.Impact != nil {
		section("Impact", impactText(plan.Impact))
	}
	if len(plan.Changes) > 0 {
		text.WriteString("**Changes**\n\n" + codeBlock("diff", changesText(plan.Changes), mostDiffBytes))
	}
	text.WriteString("<details><summary>Steps</summary>\n\n")
	text.WriteString(codeBlock("text", stepsText(plan), mostSectionBytes) + "</details>\n")
	return text.String()
}

// codeBlock has a longer fence than any in the content, so the content cannot end the block.
func codeBlock(language, content string, mostBytes int) string {
	content = strings.TrimSuffix(printable(content), "\n") + "\n"
	var rest string
	if len(content) > mostBytes {
		end := strings.LastIndex(content[:mostBytes], "\n") + 1
		rest = fmt.Sprintf("**%d more lines do not fit here.** `slipway plan` prints them.\n\n",
			strings.Count(content[end:], "\n"))
		content = content[:end]
	}
	fence := "```"
	for strings.Contains(content, fence) {
		fence += fence
	}
	return fence + language + "\n" + content + fence + "\n\n" + rest
}
