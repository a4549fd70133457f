package hosts

import (
	"testing"
)

func TestTheHostsOwnAddress(t *testing.T) {
	const out = `address 127.0.0.1 lo
address 192.0.2.5 eth0
address fe80::1 eth0
address 198.51.100.5 eth1
address 2001:db8::5 eth1
default eth0
`
	for _, c := range []struct{ name, resolved, want string }{
		{"198.51.100.5", "", "198.51.100.5"},
		{"2001:db8::5", "", "2001:db8::5"},
		{"203.0.113.9", "", "192.0.2.5"}, // behind NAT
		{"node.example", "resolved 127.0.1.1\nresolved 198.51.100.5\n", "198.51.100.5"},
		{"node.example", "resolved 127.0.0.1\n", "192.0.2.5"},
	} {
		if f, err := parseFacts(out+c.resolved, c.name); err != nil || f.Address.String() != c.want {
			t.Errorf("%s: got %s, %v; want %s", c.name, f.Address, err, c.want)
		}
	}
}

func TestFactsOfPortsAndFiles(t *testing.T) {
	f, err := parseFacts("tcp 192B\nudp 2118\ncontent aGk= /a b\nsum abc /a b\nstat 600:0:0 /a b\nkept /a b\n", "")
	if err != nil || !f.Listening[Port{6443, false}] || !f.Listening[Port{8472, true}] || f.Listening[Port{8472, false}] ||
		f.Contents["/a b"] != "hi" || f.Files["/a b"] != "abc 600:0:0" || !f.Uncommitted["/a b"] {
		t.Errorf("got %+v, %v", f, err)
	}
}

func TestWhoMayEnterAFolder(t *testing.T) {
	for access, want := range map[string]bool{
		"755:0:0": true, "700:0:0": false, "700:52:0": true, "750:0:53": true, "750:0:0": false, "2711:0:0": true,
		"705:0:53": false,
	} {
		f, err := parseFacts("access "+access+" /a b\n", "")
		if a := f.Access["/a b"]; err != nil || a.Admits(52, 53) != want || !a.Admits(0, 0) {
			t.Errorf("%s: got %+v, %v", access, a, err)
		}
	}
}
