// Package firewall picks the cluster's rules out of a host's iptables.
package firewall

import (
	"slices"
	"strings"
)

// Undo reads the output of iptables-save, and returns input for
// `iptables-restore --noflush` that deletes the rules and chains of the
// kubelet, kube-proxy, Flannel and our pods' host ports. It is empty if there are none.
func Undo(saved string) string {
	var undo strings.Builder
	var t table
	for line := range strings.Lines(saved) {
		switch line = strings.TrimSpace(line); {
		case strings.HasPrefix(line, "*"):
			t = table{name: line}
		case strings.HasPrefix(line, ":"):
			t.chains = append(t.chains, strings.Fields(line[1:])[0])
		case strings.HasPrefix(line, "-A "):
			t.rules = append(t.rules, parseRule(line))
		case line == "COMMIT":
			if commands := t.undo(); len(commands) > 0 {
				undo.WriteString(t.name + "\n" + strings.Join(commands, "\n") + "\nCOMMIT\n")
			}
		}
	}
	return undo.String()
}

type table struct {
	name   string
	chains []string
	rules  []rule
}

type rule struct{ chain, target, text string }

func parseRule(line string) rule {
	words := strings.Fields(line)
	r := rule{chain: words[1], text: line[len("-A "):]}
	// The last one, since a comment before it may hold the same word.
	for i, word := range words[:len(words)-1] {
		if word == "-j" || word == "-g" {
			r.target = words[i+1]
		}
	}
	return r
}

func (t table) undo() []string {
	ours := map[string]bool{}
	// Every CNI network on the host shares the portmap plugin's top chains, Podman's among them.
	shared := false
	for _, r := range t.rules {
		if r.chain == "CNI-HOSTPORT-DNAT" {
			ours[r.target] = strings.Contains(r.text, `name: \"slipway\"`)
			shared = shared || !ours[r.target]
		}
	}
	for _, chain := range t.chains {
		if strings.HasPrefix(chain, "KUBE-") || strings.HasPrefix(chain, "FLANNEL-") || !shared && strings.HasPrefix(chain, "CNI-HOSTPORT-") {
			ours[chain] = true
		}
	}
	var unlink, flush, drop []string
	for _, r := range t.rules {
		if ours[r.target] && !ours[r.chain] {
			unlink = append(unlink, "-D "+r.text)
		}
	}
	for _, chain := range t.chains {
		if ours[chain] {
			flush, drop = append(flush, "-F "+chain), append(drop, "-X "+chain)
		}
	}
	return slices.Concat(unlink, flush, drop)
}
