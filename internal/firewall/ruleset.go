package firewall

import (
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A packet is the first packet of a connection. An empty device or range is not known.
type packet struct {
	ipv6, forwarded     bool
	in, out             string
	source, destination netip.Prefix
	port                Port
}

// An answer says whether a packet meets a condition.
type answer int

const (
	no answer = iota
	maybe
	yes
)

func answerOf(met bool) answer {
	if met {
		return yes
	}
	return no
}

type condition func(packet) answer

type action int

const (
	proceed action = iota // the rule only logs or marks
	accept
	refuse
	leave // return from the chain
	jump
	goTo
)

// A filter is one rule in the kernel.
type filter struct {
	conditions []condition
	action     action
	target     string // a chain
	text       string
}

func (f filter) matches(p packet) answer {
	result := yes
	for _, meets := range f.conditions {
		result = min(result, meets(p))
		if result == no {
			break
		}
	}
	return result
}

// A ruleset is a firewall's rules in the kernel.
type ruleset struct {
	chains         map[string][]filter
	input, forward string // the chains that packets enter
	dropsInput     bool   // the policy of the input chain
}

// A fate is what becomes of a packet in a chain.
type fate struct {
	decided, blocked bool
	chain, rule      string // of the rule that blocks the packet
}

// adminChains are the chains that hold the admin's own rules, and that come before Slipway's rules.
var adminChains = regexp.MustCompile(`^ufw6?-(user|before)-|_(deny|pre)$`)

// blocks reports whether a packet is certain to be blocked. Any doubt counts for the packet.
// If one of the admin's own rules blocks the packet, then blocks returns that rule too.
func (r ruleset) blocks(p packet) (blocked bool, rule string) {
	entry := r.input
	if p.forwarded {
		entry = r.forward
	}
	end := r.walk(entry, p, 0)
	switch {
	case !end.decided:
		// The policy for forwarding does not count: each pod network adds a rule that accepts its packets.
		return r.dropsInput && !p.forwarded, ""
	case adminChains.MatchString(end.chain):
		return end.blocked, end.rule
	}
	return end.blocked, ""
}

// maxDepth is more jumps than the kernel allows.
const maxDepth = 32

func (r ruleset) walk(chain string, p packet, depth int) fate {
	mayPass := fate{decided: true}
	if depth > maxDepth {
		return mayPass
	}
	for _, f := range r.chains[chain] {
		matches := f.matches(p)
		if matches == no {
			continue
		}
		var end fate
		switch f.action {
		case accept:
			end = mayPass
		case refuse:
			end = fate{decided: true, blocked: true, chain: chain, rule: f.text}
		case jump, goTo:
			end = r.walk(f.target, p, depth+1)
		}
		endsChain := end.decided || f.action == leave || f.action == goTo
		switch {
		case endsChain && matches == yes:
			return end
		case endsChain && !end.blocked:
			return mayPass
		}
	}
	return fate{}
}

func unknown(packet) answer { return maybe }

func not(c condition) condition { return func(p packet) answer { return yes - c(p) } }

// anyOf is the condition that one of several values matches.
func anyOf(values []string, conditionFor func(string) condition) condition {
	var all []condition
	for _, value := range values {
		all = append(all, conditionFor(value))
	}
	return func(p packet) answer {
		result := no
		for _, meets := range all {
			result = max(result, meets(p))
		}
		return result
	}
}

func isIPv6(p packet) answer { return answerOf(p.ipv6) }

func sourceIn(text string) condition {
	return rangeIn(text, func(p packet) netip.Prefix { return p.source })
}

func destinationIn(text string) condition {
	return rangeIn(text, func(p packet) netip.Prefix { return p.destination })
}

func rangeIn(text string, rangeOf func(packet) netip.Prefix) condition {
	listed, ok := parseRange(text)
	if !ok {
		return unknown
	}
	return func(p packet) answer {
		switch own := rangeOf(p); {
		case holds(listed, own):
			return yes
		case !own.IsValid() || listed.Overlaps(own):
			return maybe
		}
		return no
	}
}

func comesIn(pattern string) condition {
	return func(p packet) answer { return deviceMatches(pattern, p.in) }
}

func goesOut(pattern string) condition {
	return func(p packet) answer { return deviceMatches(pattern, p.out) }
}

// deviceMatches takes the wildcards of both iptables and nftables.
func deviceMatches(pattern, device string) answer {
	if device == "" {
		return maybe
	}
	if prefix := strings.TrimRight(pattern, "+*"); prefix != pattern {
		return answerOf(strings.HasPrefix(device, prefix))
	}
	return answerOf(device == pattern)
}

func protocolIs(name string) condition {
	numbers := map[string]string{"6": tcp, "17": udp}
	if known, isNumber := numbers[name]; isNumber {
		name = known
	}
	return func(p packet) answer { return answerOf(p.port.Protocol == name) }
}

// portIn takes a port, or a range as iptables or nftables writes it.
func portIn(text string) condition {
	first, last, isRange := strings.Cut(strings.ReplaceAll(text, ":", "-"), "-")
	if !isRange {
		last = first
	}
	low, lowErr := strconv.Atoi(first)
	high, highErr := strconv.Atoi(last)
	if lowErr != nil || highErr != nil {
		return unknown
	}
	return func(p packet) answer { return answerOf(low <= p.port.Number && p.port.Number <= high) }
}

// stateIs takes a state or a status of a connection. The packet is new, and no NAT has changed its destination.
func stateIs(state string) condition {
	state = strings.ToLower(state)
	if state != "new" && !slices.Contains([]string{"established", "related", "invalid", "untracked", "dnat"}, state) {
		return unknown
	}
	return func(packet) answer { return answerOf(state == "new") }
}

// A word of a rule is a quoted text, a set in braces, or anything else up to a space.
var ruleWord = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\{[^}]*\}|\S+`)

// valuesOf splits a word that may be a set or a list.
func valuesOf(word string) []string {
	return strings.FieldsFunc(word, func(r rune) bool { return strings.ContainsRune(`{}", `, r) })
}
