package firewall

import (
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Slipway never reloads firewalld. A reload drops each rule that is not permanent, which may be the one for SSH, and in
// some versions also the rules of Docker, kube-proxy and pods' host ports. A new zone, service or ipset would need a
// reload, so ports are opened by rich rules in the zones that exist. No host's address is bound to a zone, since that
// would take its SSH connections there too.

var (
	//go:embed scripts/firewalld-zone.sh
	firewalldZoneScript string
	//go:embed scripts/firewalld-policy.sh
	firewalldPolicyScript string
)

const (
	// ownPriority marks Slipway's rich rules, which cannot have a comment. It puts them after the admin's usual rules.
	ownPriority      = "6443"
	trustedZone      = "trusted"
	forwardingPolicy = "slipway-pods"
)

type zone struct {
	acceptsAll       bool
	devices, sources []string
	ours             allowances
	// adminPorts are the ports, and ranges of ports, that the admin has a rich rule for.
	adminPorts []string
}

type firewalld struct {
	Settings
	defaultZone        string
	runtime, permanent map[string]zone
}

func parseFirewalld(s Settings) firewalld {
	return firewalld{
		s, strings.TrimSpace(s.parts["default zone"]), parseZones(s.parts["runtime"]), parseZones(s.parts["permanent"]),
	}
}

// parseZones reads the output of `firewall-cmd --list-all-zones`.
func parseZones(text string) map[string]zone {
	zones := map[string]zone{}
	var name string
	for line := range strings.Lines(text) {
		words := strings.Fields(line)
		if len(words) == 0 {
			continue
		}
		if strings.HasPrefix(line, words[0]) {
			name = words[0]
			zones[name] = zone{ours: allowances{}}
		}
		z, known := zones[name]
		if !known {
			continue
		}
		switch words[0] {
		case "target:":
			z.acceptsAll = slices.Contains(words, "ACCEPT")
		case "interfaces:":
			z.devices = words[1:]
		case "sources:":
			z.sources = words[1:]
		case "rule":
			z.addRichRule(line)
		}
		zones[name] = z
	}
	return zones
}

var richAttribute = regexp.MustCompile(`(\w+)="([^"]*)"`)

func (z *zone) addRichRule(text string) {
	values := map[string]string{}
	for _, match := range richAttribute.FindAllStringSubmatch(text, -1) {
		values[match[1]] = match[2]
	}
	number, _ := strconv.Atoi(values["port"]) // a range of ports equals no single port
	a := allowance{port: Port{values["protocol"] + values["value"], number}}
	switch {
	case values["address"] != "":
		a.from, _ = parseRange(values["address"]) // then the rule differs from Slipway's below
	case values["family"] == "ipv6":
		a.from = netip.PrefixFrom(netip.IPv6Unspecified(), 0)
	default:
		a.from = netip.PrefixFrom(netip.IPv4Unspecified(), 0)
	}
	// The order of the words varies with firewalld's version.
	if slices.Equal(sortedWords(text), sortedWords(a.richRule())) {
		z.ours[a] = true
		return
	}
	portOfService := map[string]string{
		"http": "80", "https": "443", "kube-api": "6443", "kube-apiserver": "6443", "kube-control-plane": "6443",
	}
	z.adminPorts = append(z.adminPorts, values["port"], portOfService[values["name"]])
}

func sortedWords(text string) []string { return slices.Sorted(strings.FieldsSeq(text)) }

func familyOf(r netip.Prefix) string {
	if r.Addr().Is6() {
		return "ipv6"
	}
	return "ipv4"
}

func (a allowance) richRule() string {
	text := fmt.Sprintf("rule priority=%q family=%q", ownPriority, familyOf(a.from))
	if a.from.Bits() > 0 {
		text += fmt.Sprintf(" source address=%q", a.from)
	}
	if a.port.Number == 0 {
		return text + fmt.Sprintf(" protocol value=%q accept", a.port.Protocol)
	}
	return text + fmt.Sprintf(` port port="%d" protocol=%q accept`, a.port.Number, a.port.Protocol)
}

// deviceZones names the zones of some devices.
func (f firewalld) deviceZones(devices []string) []string {
	var names []string
	for _, device := range devices {
		name := f.defaultZone
		for candidate, z := range f.runtime {
			if slices.ContainsFunc(z.devices, func(bound string) bool { return deviceMatches(bound, device) == yes }) {
				name = candidate
			}
		}
		names = append(names, name)
	}
	if names == nil {
		return []string{f.defaultZone}
	}
	return names
}

// zonesFor names the zones that may get the packets from a source. A zone's sources count before its devices.
func (f firewalld) zonesFor(source netip.Prefix, deviceZones []string) []string {
	var names []string
	certain := false
	for name, z := range f.runtime {
		for _, text := range z.sources {
			bound, isRange := parseRange(text) // or else an ipset or a MAC address, which may be the source's
			if !isRange || holds(bound, source) {
				names, certain = append(names, name), certain || isRange
			}
		}
	}
	if certain {
		return names
	}
	return append(names, deviceZones...)
}

// wanted returns the rules that each zone needs.
func (f firewalld) wanted(openings []opening, node Peer) map[string]allowances {
	var devices []string
	for _, address := range node.Addresses {
		if device := f.devices[address]; device != "" {
			devices = append(devices, device)
		}
	}
	inner, outer := f.deviceZones(devices), f.deviceZones(slices.Concat(devices, f.defaultDevices))
	var adminPorts []string
	wanted := map[string]allowances{}
	for name, z := range f.runtime {
		adminPorts = append(adminPorts, z.adminPorts...)
		wanted[name] = allowances{}
	}
	want := func(zones []string, a allowance) {
		for _, name := range zones {
			if z, exists := f.runtime[name]; exists && !z.acceptsAll {
				wanted[name][a] = true
			}
		}
	}
	for _, o := range openings {
		for _, source := range o.sources(node) {
			want(f.zonesFor(source, inner), allowance{o.port, source})
		}
		if !o.isForEveryone(adminPorts) {
			continue
		}
		for _, source := range everywhere(node) {
			want(outer, allowance{o.port, source})
		}
	}
	return wanted
}

func (f firewalld) changes(needs Needs, node Peer, mayClose bool) (Changes, error) {
	openings := needs.openings(node)
	wanted := f.wanted(openings, node)
	var opens, closes []Change
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		inBoth, inEither := allowances{}, maps.Clone(f.runtime[name].ours)
		for a := range f.permanent[name].ours {
			if inEither[a] {
				inBoth[a] = true
			}
			inEither[a] = true
		}
		add, remove := difference(wanted[name], inBoth, inEither, mayClose)
		for port, ranges := range add.byPort {
			opens = append(opens, richRuleChange("--add-rich-rule", name, port, ranges, purposeOf(openings, port)))
		}
		for port, ranges := range remove.byPort {
			change := richRuleChange("--remove-rich-rule", name, port, ranges, noLongerNeeded)
			change.Closes = true
			closes = append(closes, change)
		}
	}
	trust, err := f.trustChanges(slices.Concat(needs.podRanges(node), needs.config.ServiceCIDRs()))
	if err != nil {
		return Changes{}, err
	}
	policy, unresolved := f.policyChanges(needs, node)
	return Changes{slices.Concat(opens, trust, policy, closes), unresolved}, nil
}

func richRuleChange(option, zone string, port Port, ranges []netip.Prefix, purpose string) Change {
	change := Change{
		Subject: port.String() + " in firewalld's zone " + zone, Sources: ranges, Purpose: purpose,
		Script: firewalldZoneScript, Args: []string{zone},
	}
	for _, r := range ranges {
		change.Args = append(change.Args, option+"="+allowance{port, r}.richRule())
	}
	return change
}

// trustChanges binds ranges to the zone that accepts everything, which also forwards their traffic.
func (f firewalld) trustChanges(ranges []netip.Prefix) ([]Change, error) {
	change := Change{
		Subject: "firewalld's zone " + trustedZone, Purpose: forPods, Script: firewalldZoneScript,
		Args: []string{trustedZone},
	}
	for _, r := range ranges {
		now, later := zoneOf(f.runtime, r), zoneOf(f.permanent, r)
		if f.runtime[now].acceptsAll && f.permanent[later].acceptsAll {
			continue
		}
		for _, name := range []string{now, later} {
			if name != "" && name != trustedZone {
				return nil, fmt.Errorf("firewalld has the cluster's range %s in the zone %s\n"+
					"remove the range from that zone: `sudo firewall-cmd --zone=%[2]s --remove-source=%[1]s`, "+
					"and the same with --permanent", r, name)
			}
		}
		if !f.runtime[trustedZone].acceptsAll {
			return nil, errors.New("firewalld's zone trusted does not accept all traffic\n" +
				"bind the pod and Service ranges to a zone whose target is ACCEPT")
		}
		change.Sources, change.Args = append(change.Sources, r), append(change.Args, "--add-source="+r.String())
	}
	if change.Sources == nil {
		return nil, nil
	}
	return []Change{change}, nil
}

// zoneOf names the zone that has exactly this range as a source. It is empty if there is none.
func zoneOf(zones map[string]zone, r netip.Prefix) string {
	for name, z := range zones {
		if slices.Contains(z.sources, r.String()) {
			return name
		}
	}
	return ""
}

// policyChanges lets other traffic than the pods' own be forwarded to pods. Few hosts need that: firewalld forwards to
// host ports and NodePorts anyway, unless it has StrictForwardPorts.
func (f firewalld) policyChanges(needs Needs, node Peer) (changes []Change, unresolved error) {
	has := func(part string) bool { return strings.TrimSpace(f.parts[part]) != "" }
	if !needs.routesToPods(node) && !has("strict forwarding") {
		return nil, nil
	}
	if !has("permanent policy") {
		change := Change{
			Subject: "forwarding to pods in firewalld's new policy " + forwardingPolicy, Sources: everywhere(node),
			Purpose: "it needs a reload, which is left to you", Script: firewalldPolicyScript,
			Args: []string{forwardingPolicy},
		}
		for _, pods := range needs.podRanges(node) {
			rule := fmt.Sprintf("rule family=%q destination address=%q accept", familyOf(pods), pods)
			change.Args = append(change.Args, "--add-rich-rule="+rule)
		}
		changes = []Change{change}
	}
	if !has("runtime policy") {
		unresolved = errors.New("firewalld starts to use the policy " + forwardingPolicy + " only at a reload, " +
			"which drops each rule that is not permanent\n" +
			"check that your own rules are permanent, and run `sudo firewall-cmd --reload` on the host")
	}
	return changes, unresolved
}
