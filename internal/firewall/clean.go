package firewall

import (
	"context"
	_ "embed"
	"slices"
	"strings"
)

//go:embed scripts/save-rules.sh
var saveRulesScript string

// A Host runs shell scripts.
type Host interface {
	Script(ctx context.Context, script string, args ...string) (string, error)
	ScriptWithInput(ctx context.Context, script, input string, args ...string) (string, error)
}

// Save returns the output of iptables-save for both back ends, because each container chooses its own.
func Save(ctx context.Context, engine Host) (string, error) {
	return engine.Script(ctx, saveRulesScript)
}

// Clean deletes the rules that undoOf selects, in both back ends.
func Clean(ctx context.Context, engine Host, undoOf func(program, saved string) string) error {
	saved, err := Save(ctx, engine)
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
	return nil
}

// The names of kube-router's and of Calico's IP sets.
const (
	policySets = `^(inet6:)?KUBE-(SRC|DST)-`
	calicoSets = `^cali[46]0`
)

func cleanWithSets(ctx context.Context, host Host, undoOf func(saved string) string, sets string) error {
	if err := Clean(ctx, host, func(_, saved string) string { return undoOf(saved) }); err != nil {
		return err
	}
	// Sets that no rule uses do nothing, so a host with no ipset can keep them until it reboots.
	const destroySets = `ipset list -n 2>/dev/null | grep -E "$1" | xargs -r -n 1 ipset destroy || true`
	_, err := host.Script(ctx, destroySets, sets)
	return err
}

// CleanCluster deletes the rules and sets of the kubelet, kube-proxy, the pod network and our pods' host ports.
func CleanCluster(ctx context.Context, host Host, calico bool) error {
	sets := policySets
	if calico {
		sets += "|" + calicoSets
	}
	return cleanWithSets(ctx, host, func(saved string) string { return Undo(saved, calico) }, sets)
}

// CleanPolicies deletes kube-router's rules and sets.
func CleanPolicies(ctx context.Context, host Host) error {
	return cleanWithSets(ctx, host, UndoPolicies, policySets)
}

// CleanCalico deletes Calico's rules and sets.
func CleanCalico(ctx context.Context, host Host) error {
	return cleanWithSets(ctx, host, UndoCalico, calicoSets)
}
