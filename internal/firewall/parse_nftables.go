package firewall

import (
	"slices"
	"strings"
)

// parseNftables reads the output of `nft list table inet firewalld`.
func parseNftables(text string) ruleset {
	r := ruleset{chains: map[string][]filter{}, input: "filter_INPUT", forward: "filter_FORWARD"}
	var chain string
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		words := ruleWord.FindAllString(line, -1)
		switch {
		case len(words) == 3 && words[0] == "chain":
			chain = words[1]
		case line == "}":
			chain = ""
		case chain != "":
			f := nftablesFilter(words)
			f.text = line
			r.chains[chain] = append(r.chains[chain], f)
		}
	}
	return r
}

func nftablesFilter(words []string) filter {
	// A map of verdicts, or a program, decides about the packet, so the packet may pass.
	if slices.Contains(words, "vmap") || slices.Contains(words, "queue") {
		return filter{conditions: []condition{unknown}, action: accept}
	}
	var f filter
	for len(words) > 0 {
		switch words[0] {
		case "accept":
			f.action = accept
		case "drop", "reject":
			f.action = refuse
		case "return":
			f.action = leave
		case "jump":
			f.action = jump
		case "goto":
			f.action = goTo
		}
		if f.action != proceed {
			if len(words) > 1 {
				f.target = words[1]
			}
			return f
		}
		var conditions []condition
		conditions, words = nftablesMatch(words)
		f.conditions = append(f.conditions, conditions...)
	}
	return f
}

// nftablesMatch reads one match, such as `tcp dport != 22`, from the start of a rule.
func nftablesMatch(words []string) (conditions []condition, rest []string) {
	key, rest := words[0], words[1:]
	switch key {
	case tcp, udp, "sctp", "dccp", "icmp", "icmpv6":
		conditions = append(conditions, protocolIs(key))
	case "ip":
		conditions = append(conditions, not(isIPv6))
	case "ip6":
		conditions = append(conditions, isIPv6)
	}
	if len(rest) > 0 && nftablesCondition(key+" "+rest[0]) != nil {
		key, rest = key+" "+rest[0], rest[1:]
	}
	conditionFor := nftablesCondition(key)
	negated := len(rest) > 0 && rest[0] == "!="
	if negated {
		rest = rest[1:]
	}
	if conditionFor == nil || len(rest) == 0 {
		return append(conditions, unknown), rest
	}
	meets := anyOf(valuesOf(rest[0]), conditionFor)
	if negated {
		meets = not(meets)
	}
	return append(conditions, meets), rest[1:]
}

func nftablesCondition(key string) func(string) condition {
	switch key {
	case "ip saddr", "ip6 saddr":
		return sourceIn
	case "ip daddr", "ip6 daddr":
		return destinationIn
	case "iifname":
		return comesIn
	case "oifname":
		return goesOut
	case "meta l4proto":
		return protocolIs
	case "meta nfproto":
		return familyIs
	case "tcp dport", "udp dport":
		return portIn
	case "ct state", "ct status":
		return stateIs
	}
	return nil
}

func familyIs(family string) condition {
	return func(p packet) answer { return answerOf(p.ipv6 == (family == "ipv6")) }
}
