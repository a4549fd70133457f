// Package firewall knows what the cluster needs of a host's firewall. It tells what firewalld or ufw would block, works
// out the rules that open them, and picks the cluster's own rules out of a host's iptables.
package firewall

import (
	"regexp"
	"slices"
	"strings"
)

// Undo reads the output of iptables-save, and returns input for
// `iptables-restore --noflush` that deletes the rules and chains of the
// kubelet, kube-proxy, the pod network and our pods' host ports. It is empty if there are none.
func Undo(saved string, calico bool) string {
	if calico {
		return undo(saved, "k8s-pod-network", "KUBE-", "FLANNEL-", "SLIPWAY-", "cali-")
	}
	return undo(saved, "slipway", "KUBE-", "FLANNEL-", "SLIPWAY-")
}

// UndoPolicies is [Undo] for kube-router's rules alone.
func UndoPolicies(saved string) string {
	return undo(saved, "", "KUBE-ROUTER-", "KUBE-POD-FW-", "KUBE-NWPLCY-")
}

// UndoCalico is [Undo] for Calico's rules alone.
func UndoCalico(saved string) string { return undo(saved, "", "cali-") }

// PolicedPods reads the output of iptables-save, and returns the addresses for which kube-router enforces policies.
func PolicedPods(saved string) []string {
	var addresses []string
	jump := regexp.MustCompile(`(?m)^-A KUBE-ROUTER-FORWARD -d ([0-9.]+)/32 .* -j KUBE-POD-FW-`)
	for _, m := range jump.FindAllStringSubmatch(saved, -1) {
		addresses = append(addresses, m[1])
	}
	return addresses
}

// undo takes the chains with these prefixes, and the host ports of a CNI network if one is named.
func undo(saved, network string, prefixes ...string) string {
	return eachTable(saved, func(t table) []string { return t.undo(network, prefixes) })
}

func eachTable(saved string, commandsFor func(table) []string) string {
	var undo strings.Builder
	var t table
	for line := range strings.Lines(saved) {
		line = strings.TrimSpace(line)
		switch {
		case strings.HasPrefix(line, "*"):
			t = table{name: line}
		case strings.HasPrefix(line, ":"):
			t.chains = append(t.chains, strings.Fields(line[1:])[0])
		case strings.HasPrefix(line, "-A "):
			t.rules = append(t.rules, parseRule(line))
		case line == "COMMIT":
			if commands := commandsFor(t); len(commands) > 0 {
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
	// The last -j or -g counts, since a comment before it may hold the same word.
	for i, word := range words[:len(words)-1] {
		if word == "-j" || word == "-g" {
			r.target = words[i+1]
		}
	}
	return r
}

func (t table) undo(network string, prefixes []string) []string {
	ours := map[string]bool{}
	// Every CNI network on the host shares the portmap plugin's top chains, Podman's among them.
	shared := network == ""
	for _, r := range t.rules {
		if r.chain == "CNI-HOSTPORT-DNAT" && network != "" {
			ours[r.target] = strings.Contains(r.text, `name: \"`+network+`\"`)
			shared = shared || !ours[r.target]
		}
	}
	hasPrefix := func(chain string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(chain, prefix) })
	}
	for _, chain := range t.chains {
		if hasPrefix(chain) || !shared && strings.HasPrefix(chain, "CNI-HOSTPORT-") {
			ours[chain] = true
		}
	}
	var unlink []string
	for _, r := range t.rules {
		// kube-router and Calico also put rules of their own straight into the built-in chains.
		ofCalico := strings.Contains(r.text, `"cali:`) && hasPrefix("cali-FORWARD")
		ofKubeRouter := strings.Contains(r.text, "rule to explicitly ACCEPT traffic that comply") &&
			hasPrefix("KUBE-ROUTER-FORWARD")
		if (ours[r.target] || ofCalico || ofKubeRouter) && !ours[r.chain] {
			unlink = append(unlink, "-D "+r.text)
		}
	}
	chains := slices.DeleteFunc(t.chains, func(chain string) bool { return !ours[chain] })
	return append(unlink, deleteChains(chains)...)
}

// UndoSandboxes is [Undo] for the host-port and masquerading rules that the CNI plugins made.
// It takes the rules of the sandboxes with these ids, and of every sandbox in the given network.
func UndoSandboxes(saved, network string, ids []string) string {
	comment := regexp.MustCompile(`name: \\"([^"\\]*)\\" id: \\"([^"\\]*)\\"`)
	return eachTable(saved, func(t table) []string {
		var unlink, chains []string
		for _, r := range t.rules {
			m := comment.FindStringSubmatch(r.text)
			selected := m != nil && (m[1] == network || slices.Contains(ids, m[2]))
			if !selected || !strings.HasPrefix(r.target, "CNI-") {
				continue
			}
			unlink = append(unlink, "-D "+r.text)
			if !slices.Contains(chains, r.target) {
				chains = append(chains, r.target)
			}
		}
		return append(unlink, deleteChains(chains)...)
	})
}

// UndoServices is [Undo] for kube-proxy's rules alone.
func UndoServices(saved string) string {
	return undo(saved, "", "KUBE-SERVICES", "KUBE-SVC-", "KUBE-SVL-", "KUBE-SEP-", "KUBE-EXT", "KUBE-FW-",
		"KUBE-NODE", "KUBE-PROXY-",
		"KUBE-FORWARD", "KUBE-POSTROUTING", "KUBE-MARK-", "KUBE-LOAD-BALANCER", "KUBE-IPVS-", "KUBE-SOURCE-RANGES-")
}

func deleteChains(chains []string) []string {
	var flush, drop []string
	for _, chain := range chains {
		flush, drop = append(flush, "-F "+chain), append(drop, "-X "+chain)
	}
	return append(flush, drop...)
}
