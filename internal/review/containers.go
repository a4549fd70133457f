package review

import (
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/phase/component"
	"github.com/slipway-k8s/slipway/internal/plan"
)

func (r *reviewer) containers(deploys []component.Deploy) []item {
	var items []item
	for _, deploy := range deploys {
		spec := deploy.Component.Spec
		one := item{effect: plan.Add, host: deploy.Host, subject: spec.Name, diff: "+ image: " + spec.Image + "\n"}
		if deploy.Replaces {
			old := r.in.Host(deploy.Host).LastHealthy(spec.Name)
			one.effect, one.exact = plan.Restart, old.Fingerprint()
			one.diff = r.containerDiff(r.before.Containers[old.ID], spec, spec.Differences(old))
		}
		items = append(items, one)
	}
	return items
}

// containerDiff has no lines of context: those have the host's own name and address, so no two hosts would be grouped.
func (r *reviewer) containerDiff(old docker.Status, spec docker.Spec, parts []string) string {
	var removed, diff strings.Builder
	for _, part := range parts {
		// The command names a folder after the image.
		if part == "command" && slices.Contains(parts, docker.ImagePart) {
			continue
		}
		was, now := r.settingLines(old.Settings(part)), r.settingLines(spec.Settings(part))
		if slices.Equal(was, now) {
			continue
		}
		for _, line := range was {
			removed.WriteString(line)
			diff.WriteString("-" + line + "\n")
		}
		for _, line := range now {
			diff.WriteString("+" + line + "\n")
		}
	}
	return r.masker.Finish(removed.String(), diff.String())
}

// settingLines puts a space before each line, which keeps a flag's dashes apart from the diff's sign.
func (r *reviewer) settingLines(settings []docker.Setting) []string {
	var lines []string
	for _, s := range settings {
		for line := range strings.SplitSeq(s.Name+r.masker.Value(s.Name, s.Value), "\n") {
			lines = append(lines, " "+line)
		}
	}
	return lines
}
