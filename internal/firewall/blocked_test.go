package firewall

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
)

func TestOnlyWhatIsCertainToBeBlockedIsReported(t *testing.T) {
	const (
		ports   = "6443/tcp h2 h3 h4; 2379/tcp h2; 2380/tcp h2; 10250/tcp h2 h3 h4; 8472/udp h2 h3 h4"
		forward = "traffic between pods"
		pods    = "6443/tcp from pods; 10250/tcp from pods"
		hostGW  = noIngress + "network: {options: {flannel_backend_type: host-gw}}"
	)
	for _, test := range []struct{ recording, more, want string }{
		{"firewalld-closed", lean, ports + "; " + forward + "; " + pods},
		{"firewalld-closed", noIngress, ports + "; " + forward + "; " + pods},
		{"firewalld-iptables", lean, ports + "; " + forward + "; " + pods},
		{"firewalld-zones", lean, ports + "; " + forward + "; " + pods},
		{"firewalld-prepared", lean, ""},
		{"firewalld-prepared", hostGW, "traffic from other hosts to pods"},
		{"firewalld-own", lean, ""},
		{"firewalld-ipset", lean, ""},
		{"firewalld-ports-only", lean, forward},
		{"ufw-closed", lean, ports + "; " + pods},
		{"ufw-prepared", lean, ""},
		{"ufw-own", lean, ""},
		{"ufw-hosts-only", lean, pods},
		{"ufw-hosts-only", lean + "monitoring: {provider: none}", "6443/tcp from pods"},
		{"ufw-hosts-only", noIngress, ""}, // kube-router accepts the pods' traffic first
		{"ufw-rejects-routed", lean, forward},
	} {
		needs, peers := cluster(t, fourNodes, test.more)
		var got []string
		for _, block := range recorded(t, test.recording).Blocked(needs, peers[0]) {
			got = append(got, strings.TrimSpace(block.Traffic+" "+strings.Join(block.From, " ")+block.Rule))
		}
		same(t, test.recording+" with "+test.more, strings.Join(got, "; "), test.want)
	}
}

func TestANewNodeIsBlockedByAPreparedHost(t *testing.T) {
	needs, peers := cluster(t, fourNodes+" w", lean)
	for _, name := range []string{"firewalld-prepared", "ufw-prepared"} {
		got := fmt.Sprint(recorded(t, name).Blocked(needs, peers[0]))
		same(t, name, got, "[{10250/tcp [h5] } {8472/udp [h5] }]")
	}
}

func TestAHostWithNoFirewallOrNoReadableRulesBlocksNothing(t *testing.T) {
	if found := Parse(""); found != nil {
		t.Errorf("found %v", found)
	}
	needs, peers := cluster(t, fourNodes, lean)
	withoutNft := Parse("@firewalld nftables\n@addresses\n192.0.2.1 eth0\n")
	same(t, "blocks", fmt.Sprint(withoutNft[0].Blocked(needs, peers[0])), "[]")
}

func TestRulesAreReadAsTheKernelReadsThem(t *testing.T) {
	p := packet{
		in: "eth0", port: Port{tcp, 2379},
		source: netip.MustParsePrefix("192.0.2.2/32"), destination: netip.MustParsePrefix("192.0.2.1/32"),
	}
	for rule, passes := range map[string]bool{
		"-s 192.0.2.0/24 -j ACCEPT":                                 true,
		"! -s 192.0.2.0/24 -j ACCEPT":                               false,
		"-i eth+ -p 6 -j ACCEPT":                                    true,
		"-i eth1 -j ACCEPT":                                         false,
		"-p tcp -m multiport --dports 22,2000:3000 -j ACCEPT":       true,
		"-p udp -m udp --dport 2379 -j ACCEPT":                      false,
		"-m set --match-set nodes src -j ACCEPT":                    true,
		"-m set --match-set nodes src -p udp -j ACCEPT":             false,
		`-m comment --comment "not -j ACCEPT" -j LOG`:               false,
		"-m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT":      false,
		"-m limit --limit 3/min -j DROP\n-A INPUT -j ACCEPT":        true,
		"-g empty\n-A INPUT -j ACCEPT":                              false,
		"-j sub\n-A sub -j RETURN\n-A sub -j ACCEPT":                false,
		"-j sub\n-A sub -m mark --mark 1 -j RETURN\n-A sub -j DROP": true,
	} {
		if blocked, _ := parseIptables("-P INPUT DROP\n-A INPUT " + rule).blocks(p); blocked == passes {
			t.Errorf("%q: blocked is %t", rule, blocked)
		}
	}
	for rule, passes := range map[string]bool{
		"tcp dport 2379 ct state { new, untracked } accept": true,
		"tcp dport { 22, 2000-3000 } accept":                true,
		"tcp dport != 2379 accept":                          false,
		"ip saddr != 192.0.2.0/24 accept":                   false,
		"ip saddr @nodes accept":                            true,
		"ip6 saddr @nodes accept":                           false,
		"meta nfproto ipv6 tcp dport 2379 accept":           false,
		`iifname "eth*" accept`:                             true,
		`log prefix "we accept it"`:                         false,
		`iifname vmap { "eth0" : goto filter_IN_trusted }`:  true,
		"icmp type echo-request limit rate 5/second accept": false,
	} {
		table := parseNftables("chain filter_INPUT {\n" + rule + "\nreject with icmpx admin-prohibited\n}\n")
		if blocked, _ := table.blocks(p); blocked == passes {
			t.Errorf("%q: blocked is %t", rule, blocked)
		}
	}
}

func TestKubeRouterDoesNotLetPodsPassLegacyRules(t *testing.T) {
	needs, peers := cluster(t, fourNodes, noIngress)
	legacy := recorded(t, "ufw-hosts-only", "@addresses", "@legacy iptables\n@addresses")
	same(t, "blocks", fmt.Sprint(legacy.Blocked(needs, peers[0])), "[{6443/tcp from pods [] } {10250/tcp from pods [] }]")
}
