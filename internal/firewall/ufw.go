package firewall

import (
	_ "embed"
	"encoding/hex"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

var (
	//go:embed scripts/ufw-port.sh
	ufwPortScript string
	//go:embed scripts/ufw-ranges.sh
	ufwRangesScript string
)

// ufwComment marks Slipway's own rules.
const ufwComment = "slipway"

// A ufwRule is what ufw tells its rules apart by. Adding a rule again replaces its action and its comment, so Slipway
// never adds a rule that the admin has.
type ufwRule struct {
	route bool
	to    netip.Prefix
	allowance
}

type ufw struct {
	rules         map[ufwRule]bool
	allowed, ours allowances
	// adminPorts are the ports, and ranges of ports, that the admin has a rule for.
	adminPorts []string
	hasIPv6    bool
}

// parseUFW reads lines such as "allow tcp 2379 0.0.0.0/0 any 192.0.2.1 in comment=6162".
func parseUFW(parts map[string]string) ufw {
	u := ufw{rules: map[ufwRule]bool{}, allowed: allowances{}, ours: allowances{}}
	u.hasIPv6 = strings.TrimSpace(parts["ipv6"]) != ""
	for line := range strings.Lines(parts["rules"]) {
		line, comment, _ := strings.Cut(strings.TrimSpace(line), " comment=")
		fields := strings.Fields(line)
		if len(fields) < 7 {
			continue
		}
		verb, protocol, port, sourcePort, direction := fields[0], fields[1], fields[2], fields[4], fields[len(fields)-1]
		var r ufwRule
		verb, r.route = strings.CutPrefix(verb, "route:")
		r.to, _ = parseRange(fields[3]) // a range that cannot be read equals no other
		r.from, _ = parseRange(fields[5])
		if protocol != "any" || port != "any" {
			number, _ := strconv.Atoi(port) // a list or a range of ports equals no single port
			r.port = Port{protocol, number}
		}
		isOurs := comment == hex.EncodeToString([]byte(ufwComment))
		if !isOurs && !r.route && strings.HasPrefix(direction, "in") {
			u.adminPorts = append(u.adminPorts, valuesOf(port)...)
		}
		if direction != "in" || sourcePort != "any" {
			continue
		}
		u.rules[r] = true
		opensPort := !r.route && r.to.Bits() == 0 && r.port.Number != 0
		if opensPort && strings.HasPrefix(verb, "allow") {
			u.allowed[r.allowance] = true
		}
		if opensPort && isOurs {
			u.ours[r.allowance] = true
		}
	}
	return u
}

func anyAddressLike(r netip.Prefix) netip.Prefix { return netip.PrefixFrom(r.Addr(), 0).Masked() }

func (u ufw) changes(needs Needs, node Peer, mayClose bool) (Changes, error) {
	openings := needs.openings(node)
	wanted := allowances{}
	for _, o := range openings {
		// ufw has no rule for IP-in-IP. Calico puts a rule of its own before ufw's rules.
		if o.port.Protocol == ipInIP {
			continue
		}
		sources := o.sources(node)
		if o.isForEveryone(u.adminPorts) {
			sources = append(sources, everywhere(node)...)
		}
		for _, source := range sources {
			wanted[allowance{o.port, source}] = true
		}
	}
	isIPv6 := func(r netip.Prefix) bool { return r.Addr().Is6() }
	if !u.hasIPv6 && slices.ContainsFunc(append(everywhere(node), needs.podRanges(node)...), isIPv6) {
		return Changes{}, errors.New("the cluster uses IPv6, and ufw blocks all IPv6\n" +
			"set IPV6=yes in /etc/default/ufw, and run `sudo ufw reload` on the host")
	}
	add, remove := difference(wanted, u.allowed, u.ours, mayClose)
	maps.DeleteFunc(add, func(a allowance, _ bool) bool { return u.rules[ufwRule{false, anyAddressLike(a.from), a}] })

	var list []Change
	for port, ranges := range add.byPort {
		list = append(list, ufwPortChange("add", port, ranges, purposeOf(openings, port)))
	}
	list = append(list, u.rangeChanges(needs, node)...)
	for port, ranges := range remove.byPort {
		change := ufwPortChange("delete", port, ranges, noLongerNeeded)
		change.Closes = true
		list = append(list, change)
	}
	return Changes{List: list}, nil
}

func ufwPortChange(verb string, port Port, ranges []netip.Prefix, purpose string) Change {
	return Change{
		Subject: port.String() + " in ufw", Sources: ranges, Purpose: purpose, Script: ufwPortScript,
		Args: append([]string{ufwComment, verb, port.Protocol, strconv.Itoa(port.Number)}, texts(ranges)...),
	}
}

// rangeChanges lets pods reach the host, and lets their traffic be forwarded. That includes host ports and NodePorts,
// whose packets have a pod's address by the time that ufw sees them.
func (u ufw) rangeChanges(needs Needs, node Peer) []Change {
	change := Change{Subject: "ufw", Purpose: forPods, Script: ufwRangesScript, Args: []string{ufwComment}}
	need := func(way string, r netip.Prefix, rule ufwRule) {
		if !u.rules[rule] {
			change.Args = append(change.Args, way, r.String())
			change.Sources = slices.Compact(append(change.Sources, r))
		}
	}
	for _, pods := range needs.podRanges(node) {
		all := anyAddressLike(pods)
		need("in", pods, ufwRule{false, all, allowance{from: pods}})
		need("from", pods, ufwRule{true, all, allowance{from: pods}})
		need("to", pods, ufwRule{true, pods, allowance{from: all}})
	}
	for _, services := range needs.config.ServiceCIDRs() {
		need("in", services, ufwRule{false, anyAddressLike(services), allowance{from: services}})
	}
	if change.Sources == nil {
		return nil
	}
	return []Change{change}
}
