package firewall

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"maps"
	"net/netip"
	"slices"
)

//go:embed scripts/read-settings.sh
var readSettingsScript string

// Settings are a firewall that is on, with the settings that its rules are made from.
type Settings struct {
	Firewall
	parts map[string]string
}

// ReadSettings is [Read] with the settings of each firewall.
func ReadSettings(ctx context.Context, run Shell) ([]Settings, error) {
	active, err := Read(ctx, run)
	if err != nil {
		return nil, err
	}
	var all []Settings
	for _, f := range active {
		out, err := run(ctx, readSettingsScript, string(f.Kind), forwardingPolicy)
		if err != nil {
			return nil, fmt.Errorf("read the settings of %s: %w", f.Kind, err)
		}
		all = append(all, Settings{f, sections(out)})
	}
	return all, nil
}

// A Change is one thing to do to a firewall, now and for each boot.
type Change struct {
	// Closes is set if the change removes rules. It must come after each change that adds rules.
	Closes  bool
	Subject string // such as "2379/tcp in ufw"
	// Sources are the ranges that the subject is opened or closed to.
	Sources []netip.Prefix
	Purpose string
	Script  string
	Args    []string
}

// Changes are what a firewall lacks, and what it has that the cluster no longer needs.
type Changes struct {
	List []Change
	// Unresolved is what the admin must still do after these changes.
	Unresolved error
}

// Changes works out how to open a node's firewall to the cluster. With mayClose, it also removes those of Slipway's
// own rules that the cluster does not need. It fails if the admin's own settings are in the way.
func (s Settings) Changes(needs Needs, node Peer, mayClose bool) (Changes, error) {
	blocks := s.Blocked(needs, node)
	for _, block := range blocks {
		if block.Rule != "" {
			return Changes{}, fmt.Errorf("a rule of %s that Slipway did not make blocks %s: %s\n"+
				"remove that rule, or put a rule before it that allows the cluster's traffic",
				s.Kind, block.Traffic, block.Rule)
		}
	}
	changesFor := parseFirewalld(s).changes
	if s.Kind == UFW {
		changesFor = parseUFW(s.parts).changes
	}
	changes, err := changesFor(needs, node, mayClose)
	if err != nil {
		return Changes{}, err
	}
	if len(blocks) > 0 && len(changes.List) == 0 && changes.Unresolved == nil {
		return Changes{}, fmt.Errorf("%s has the cluster's rules, and still blocks %s\n"+
			"look on the host for a rule or a policy that comes before these rules", s.Kind, blocks[0].Traffic)
	}
	return changes, nil
}

// An allowance is a rule that opens a port to a range.
type allowance struct {
	port Port
	from netip.Prefix
}

// allowances is a set of rules.
type allowances map[allowance]bool

// allow reports whether one rule of the set allows all that another rule does.
func (set allowances) allow(a allowance) bool {
	for bits := a.from.Bits(); bits >= 0; bits-- {
		if set[allowance{a.port, netip.PrefixFrom(a.from.Addr(), bits).Masked()}] {
			return true
		}
	}
	return false
}

// merged returns the fewest rules that allow exactly the same. Hosts with neighbouring addresses share a rule.
func (set allowances) merged() allowances {
	fewest := allowances{}
	for _, a := range slices.SortedFunc(maps.Keys(set), widestFirst) {
		if fewest.allow(a) {
			continue
		}
		for a.from.Bits() > 0 && fewest[a.otherHalf()] {
			delete(fewest, a.otherHalf())
			a.from = netip.PrefixFrom(a.from.Addr(), a.from.Bits()-1).Masked()
		}
		fewest[a] = true
	}
	return fewest
}

func widestFirst(a, b allowance) int { return cmp.Compare(a.from.Bits(), b.from.Bits()) }

// otherHalf is the rule for the range that makes a range twice as large with this rule's range.
func (a allowance) otherHalf() allowance {
	octets, last := a.from.Addr().AsSlice(), a.from.Bits()-1
	octets[last/8] ^= 0x80 >> (last % 8)
	address, _ := netip.AddrFromSlice(octets) // the length is that of an address
	return allowance{a.port, netip.PrefixFrom(address, a.from.Bits())}
}

// byPort yields the ports of the set in order, each with its ranges in order.
func (set allowances) byPort(yield func(Port, []netip.Prefix) bool) {
	ranges := map[Port][]netip.Prefix{}
	for a := range set {
		ranges[a.port] = append(ranges[a.port], a.from)
	}
	inOrder := func(a, b Port) int { return cmp.Or(a.Number-b.Number, cmp.Compare(a.Protocol, b.Protocol)) }
	for _, port := range slices.SortedFunc(maps.Keys(ranges), inOrder) {
		if !yield(port, slices.SortedFunc(slices.Values(ranges[port]), netip.Prefix.Compare)) {
			return
		}
	}
}

// difference compares the wanted rules with the rules that are in force, and with those that Slipway made.
// A rule that is still right stays as it is, even if it could now be merged with another.
func difference(wanted, inForce, ours allowances, mayClose bool) (add, remove allowances) {
	add, remove = allowances{}, allowances{}
	staying, needed := maps.Clone(inForce), wanted.merged()
	for a := range ours {
		if mayClose && !needed.allow(a) {
			remove[a] = true
			delete(staying, a)
		}
	}
	for a := range wanted {
		if !staying.allow(a) {
			add[a] = true
		}
	}
	return add.merged(), remove
}

// purposeOf says what a port is for.
func purposeOf(openings []opening, port Port) string {
	for _, o := range openings {
		if o.port == port {
			return "for " + o.purpose
		}
	}
	return ""
}

const (
	noLongerNeeded = "the cluster no longer needs it"
	forPods        = "for pods and Services"
)

// isForEveryone is false of a public port that the admin has a rule for: that rule says who else may connect.
func (o opening) isForEveryone(adminPorts []string) bool {
	return o.public && anyOf(adminPorts, portIn)(packet{port: o.port}) != yes
}

// sources lists the addresses of the other nodes that connect to a port.
func (o opening) sources(node Peer) []netip.Prefix {
	var all []netip.Prefix
	for _, peer := range o.from {
		if peer.Name == node.Name {
			continue
		}
		for _, address := range peer.Addresses {
			all = append(all, single(address))
		}
	}
	return all
}

func texts(ranges []netip.Prefix) []string {
	var all []string
	for _, r := range ranges {
		all = append(all, r.String())
	}
	return all
}
