package firewall

import (
	"context"
	_ "embed"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/docker"
)

//go:embed scripts/save-rules.sh
var saveRulesScript string

// Clean deletes the rules that undoOf selects.
// It checks both iptables back ends, because each container chooses its own.
func Clean(ctx context.Context, engine *docker.Engine, undoOf func(program, saved string) string) error {
	saved, err := engine.Script(ctx, saveRulesScript)
	if err != nil {
		return err
	}
	for _, dump := range slices.Collect(strings.SplitSeq("\n"+saved, "\n@"))[1:] {
		program, rules, _ := strings.Cut(dump, "\n")
		if undo := undoOf(program, rules); undo != "" {
			_, err := engine.ScriptWithInput(ctx, `"$1-restore" --noflush --wait`, undo, program)
			if err != nil {
				return err
			}
		}
	}
	// Sets that no rule uses do nothing, so a host with no ipset can keep them until it reboots.
	const destroySets = `ipset list -n 2>/dev/null | grep -E '^(inet6:)?KUBE-(SRC|DST)-' | ` +
		`xargs -r -n 1 ipset destroy || true`
	_, err = engine.Script(ctx, destroySets)
	return err
}
