package firewall

import "strings"

// parseIptables reads the output of `iptables -S`.
func parseIptables(text string) ruleset {
	r := ruleset{chains: map[string][]filter{}, input: "INPUT", forward: "FORWARD"}
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		words := ruleWord.FindAllString(line, -1)
		switch {
		case line == "-P INPUT DROP":
			r.dropsInput = true
		case len(words) > 2 && words[0] == "-A":
			f := iptablesFilter(words[2:])
			f.text = line
			r.chains[words[1]] = append(r.chains[words[1]], f)
		}
	}
	return r
}

func iptablesFilter(words []string) filter {
	var f filter
	for i := 0; i < len(words)-1; i++ {
		option, value := words[i], words[i+1]
		switch option {
		case "-j", "-g":
			f.action, f.target = iptablesAction(option, value), value
			return f
		case "-m", "--comment":
			i++
			continue
		case "!":
			continue
		}
		meets := condition(unknown)
		if conditionFor := iptablesCondition(option); conditionFor != nil {
			meets = anyOf(valuesOf(value), conditionFor)
		}
		if i > 0 && words[i-1] == "!" {
			meets = not(meets)
		}
		f.conditions = append(f.conditions, meets)
		if !strings.HasPrefix(value, "-") && value != "!" {
			i++
		}
	}
	return f
}

func iptablesCondition(option string) func(string) condition {
	switch option {
	case "-s":
		return sourceIn
	case "-d":
		return destinationIn
	case "-i":
		return comesIn
	case "-o":
		return goesOut
	case "-p":
		return protocolIs
	case "--dport", "--dports":
		return portIn
	case "--ctstate", "--state":
		return stateIs
	case "--dst-type":
		return destinationTypeIs
	}
	return nil
}

func destinationTypeIs(kind string) condition {
	return func(p packet) answer {
		if p.forwarded {
			return answerOf(kind == "UNICAST")
		}
		return answerOf(kind == "LOCAL")
	}
}

func iptablesAction(option, target string) action {
	switch target {
	case "ACCEPT", "NFQUEUE": // a program decides about a queued packet, so that packet may pass
		return accept
	case "DROP", "REJECT":
		return refuse
	case "RETURN":
		return leave
	}
	if option == "-g" {
		return goTo
	}
	return jump // a target such as LOG is like an empty chain
}
