package firewall

import (
	"context"
	_ "embed"
	"fmt"
	"net/netip"
	"strings"
)

//go:embed scripts/read-ruleset.sh
var readRulesetScript string

// A Kind is a program that manages a host's firewall.
type Kind string

// The firewalls that Slipway knows.
const (
	Firewalld Kind = "firewalld"
	UFW       Kind = "ufw"
)

// A Shell runs a fixed script on a host as root, and returns what the script printed.
type Shell func(ctx context.Context, script string, args ...string) (string, error)

// A Firewall is a firewall that is on, with its rules in the kernel.
type Firewall struct {
	Kind       Kind
	ipv4, ipv6 ruleset
	// inIptables is set if the rules share their chains with the cluster's own rules, which then come first.
	inIptables     bool
	legacy         bool                  // the host's iptables does not use nftables
	devices        map[netip.Addr]string // by the host's addresses
	defaultDevices []string
}

// Read returns the firewalls that are on. It uses no tool of firewalld or ufw, since those take a second to start.
func Read(ctx context.Context, run Shell) ([]Firewall, error) {
	out, err := run(ctx, readRulesetScript)
	if err != nil {
		return nil, fmt.Errorf("read the firewall's rules: %w", err)
	}
	return Parse(out), nil
}

// Parse is [Read] for what its script has printed.
func Parse(out string) []Firewall {
	parts := sections(out)
	devices := map[netip.Addr]string{}
	for line := range strings.Lines(parts["addresses"]) {
		text, device, _ := strings.Cut(strings.TrimSpace(line), " ")
		if address, err := netip.ParseAddr(text); err == nil {
			devices[address] = device
		}
	}
	var active []Firewall
	for _, kind := range []Kind{Firewalld, UFW} {
		f := Firewall{Kind: kind, devices: devices, defaultDevices: strings.Fields(parts["default devices"])}
		nftables, inNftables := parts[string(kind)+" nftables"]
		_, f.inIptables = parts[string(kind)+" iptables"]
		_, f.legacy = parts["legacy iptables"]
		switch {
		case inNftables:
			f.ipv4 = parseNftables(nftables)
			f.ipv6 = f.ipv4
		case f.inIptables:
			f.ipv4 = parseIptables(parts[string(kind)+" iptables"])
			f.ipv6 = parseIptables(parts[string(kind)+" ip6tables"])
		default:
			continue
		}
		active = append(active, f)
	}
	return active
}

// sections splits a script's output at each line that begins with @, and names each part by the rest of that line.
func sections(out string) map[string]string {
	parts := map[string]string{}
	for _, part := range strings.Split("\n"+out, "\n@")[1:] {
		name, text, _ := strings.Cut(part, "\n")
		parts[name] = text
	}
	return parts
}
