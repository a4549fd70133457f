package firewall

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
)

func summary(changes Changes, err error) string {
	if err != nil {
		cause, _, _ := strings.Cut(err.Error(), "\n")
		return cause
	}
	var all []string
	for _, c := range changes.List {
		text := strings.NewReplacer("firewalld's zone ", "", " in ufw", "", "/32", "", "192.0.2", "").
			Replace(c.Subject + " " + strings.Join(texts(c.Sources), " "))
		if c.Closes {
			text = "close " + text
		}
		all = append(all, text)
	}
	if changes.Unresolved != nil {
		all = append(all, "reload")
	}
	return strings.Join(all, "; ")
}

func TestEachRoleIsOpenedToItsClientsAlone(t *testing.T) {
	const noMetrics = "monitoring: {provider: none}\n"
	for _, test := range []struct{ roles, more, want string }{
		{"e c w e", lean + noMetrics, "2379/tcp .2; 2380/tcp .4; 8472/udp .2/31 .4; 10250/tcp .2"},
		{"c e w", lean + noMetrics, "6443/tcp 0.0.0.0/0; 8472/udp .2/31"},
		{"w ec w", "", "80/tcp 0.0.0.0/0; 443/tcp 0.0.0.0/0; 8472/udp .2/31; 10250/tcp .2/31"},
		{"ec w g", noMetrics, "6443/tcp 0.0.0.0/0; 8132/tcp 0.0.0.0/0; 8472/udp .2"},
		{"w ec", noIngress + "network: {plugin: calico}", "179/tcp .2; 10250/tcp .2"},
		{"w ec", noIngress + "network: {options: {flannel_backend_port: '4789'}}", "4789/udp .2; 10250/tcp .2"},
		{"w ec", "ingress: {network_mode: none}\nnetwork: {plugin: none}", "10250/tcp .2"},
	} {
		needs, peers := cluster(t, test.roles, test.more)
		got := summary(recorded(t, "ufw-closed").Changes(needs, peers[0], true))
		same(t, test.roles, got, test.want+"; ufw 10.42.0.0/16 10.43.0.0/16")
	}
	needs, peers := cluster(t, "g ecw", "")
	got := summary(recorded(t, "ufw-closed").Changes(needs, peers[0], true))
	same(t, "an edge node", got, "ufw 10.44.0.0/16 10.43.0.0/16")
}

func TestChangesFollowWhatTheFirewallHas(t *testing.T) {
	const (
		trusted = "trusted 10.42.0.0/16 10.43.0.0/16"
		ranges  = "ufw 10.42.0.0/16 10.43.0.0/16"
		policy  = "forwarding to pods in firewalld's new policy slipway-pods 0.0.0.0/0"
	)
	for name, test := range map[string]struct {
		recording, roles, more string
		edits                  []string
		keep                   bool
		want                   string
	}{
		"firewalld is closed": {recording: "firewalld-closed", want: "2379/tcp in public .2; 2380/tcp in public .2; " +
			"6443/tcp in public 0.0.0.0/0; 8472/udp in public .2/31 .4; 10250/tcp in public .2/31 .4; " + trusted},
		"firewalld is prepared": {recording: "firewalld-prepared"},
		"ufw is prepared":       {recording: "ufw-prepared"},
		"a node is added": {
			recording: "firewalld-prepared", roles: fourNodes + " w",
			want: "8472/udp in public .5; 10250/tcp in public .5",
		},
		"a node that shared a rule has left": {
			recording: "ufw-prepared", roles: "ecw ecw - w",
			want: "8472/udp .2; 10250/tcp .2; close 8472/udp .2/31; close 10250/tcp .2/31",
		},
		"a node has left": {
			recording: "firewalld-prepared", roles: "ecw ecw w",
			want: "close 8472/udp in public .4; close 10250/tcp in public .4",
		},
		"a node may not have left": {recording: "ufw-prepared", roles: "ecw ecw", keep: true},
		"the admin's rules in ufw stay": {
			recording: "ufw-prepared", roles: "ecw ecw", edits: []string{" comment=736c6970776179", ""},
		},
		"the admin's rich rules stay": {
			recording: "firewalld-prepared", roles: "ecw", edits: []string{`priority="6443" `, ""},
		},
		"the admin has chosen zones, and who reaches the API": {
			recording: "firewalld-zones", roles: "cw e - w",
			want: "6443/tcp in internal .2; 8472/udp in internal .2; 10250/tcp in internal .2; " +
				"6443/tcp in work .4; 8472/udp in work .4; 10250/tcp in work .4; " + trusted,
		},
		"ufw would replace the admin's rules with Slipway's": {
			recording: "ufw-own", roles: "ecw ecw", want: "6443/tcp .2; 8472/udp .2; 10250/tcp .2; " + ranges,
		},
		"Calico needs IP-in-IP": {
			recording: "firewalld-prepared", more: noIngress + "network: {plugin: calico}", keep: true,
			want: "IP-in-IP in public .2/31 .4; 179/tcp in public .2/31 .4",
		},
		"host-gw needs a policy": {
			recording: "firewalld-prepared", keep: true,
			more: noIngress + "network: {options: {flannel_backend_type: host-gw}}", want: policy + "; reload",
		},
		"strict forwarding needs a policy": {
			recording: "firewalld-prepared", want: policy + "; reload",
			edits: []string{"@strict forwarding", "@strict forwarding\nStrictForwardPorts=yes"},
		},
		"ufw has a rule that denies": {
			recording: "ufw-deny", want: "a rule of ufw that Slipway did not make blocks 10250/tcp: " +
				"-A ufw-user-input -p tcp -m tcp --dport 10250 -j DROP",
		},
		"firewalld has a rule that denies": {
			recording: "firewalld-deny",
			want:      "a rule of firewalld that Slipway did not make blocks 6443/tcp: ip saddr 192.0.2.3 drop",
		},
		"the kernel lacks a rule of the settings": {
			recording: "firewalld-prepared", edits: []string{"udp dport 8472", "udp dport 1"},
			want: "firewalld has the cluster's rules, and still blocks 8472/udp",
		},
		"the pod range is in another zone": {
			recording: "firewalld-zones", edits: []string{"sources: 192.0.2.4", "sources: 10.42.0.0/16"},
			want: "firewalld has the cluster's range 10.42.0.0/16 in the zone work",
		},
		"ufw has no IPv6": {
			recording: "ufw-closed", edits: []string{"IPV6=yes", ""},
			want: "the cluster uses IPv6, and ufw blocks all IPv6",
			more: "services: {kube-api: {service_cluster_ip_range: '10.43.0.0/16,fd43::/112'}, " +
				"kube-controller: {cluster_cidr: '10.42.0.0/16,fd42::/56'}}",
		},
	} {
		if test.roles == "" {
			test.roles = fourNodes
		}
		if test.more == "" {
			test.more = lean
		}
		needs, peers := cluster(t, test.roles, test.more)
		got := summary(recorded(t, test.recording, test.edits...).Changes(needs, peers[0], !test.keep))
		same(t, name, got, test.want)
	}
}

func TestARuleThatIsNotPermanentIsAddedAgain(t *testing.T) {
	needs, peers := cluster(t, fourNodes, lean)
	s := recorded(t, "firewalld-prepared")
	forget := strings.NewReplacer(`port="2380"`, `port="1"`, "10.43.0.0/16", "")
	s.parts["permanent"] = forget.Replace(s.parts["permanent"])
	changes, err := s.Changes(needs, peers[0], false)
	same(t, "the changes", summary(changes, err), "2380/tcp in public .2; trusted 10.43.0.0/16")
	same(t, "the arguments", strings.Join(changes.List[0].Args, "|"), `public|--add-rich-rule=rule priority="6443" `+
		`family="ipv4" source address="192.0.2.2/32" port port="2380" protocol="tcp" accept`)
}

func TestNeighboursShareARuleThatAllowsNobodyElse(t *testing.T) {
	port, wanted := Port{udp, 8472}, allowances{}
	address := netip.MustParseAddr("10.0.0.10")
	for range 1000 {
		wanted[allowance{port, single(address)}] = true
		address = address.Next()
	}
	merged := wanted.merged()
	same(t, "the number of rules", fmt.Sprint(len(merged)), "13")
	for address := netip.MustParseAddr("9.255.255.0"); address.String() != "10.0.5.0"; address = address.Next() {
		if a := (allowance{port, single(address)}); merged.allow(a) != wanted[a] {
			t.Fatalf("%s is allowed: %t", address, merged.allow(a))
		}
	}
}
