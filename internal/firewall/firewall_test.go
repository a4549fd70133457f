package firewall

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const saved = `*nat
:PREROUTING ACCEPT [0:0]
:DOCKER - [0:0]
:KUBE-SERVICES - [0:0]
:CNI-HOSTPORT-DNAT - [0:0]
:CNI-DN-ours - [0:0]
-A PREROUTING -m comment --comment "not -j KUBE-SERVICES at all" -j DOCKER
-A PREROUTING -m comment --comment "service portals" -j KUBE-SERVICES
-A PREROUTING -j CNI-HOSTPORT-DNAT
-A CNI-HOSTPORT-DNAT -m comment --comment "dnat name: \"slipway\" id: \"1\"" -j CNI-DN-ours
COMMIT
*filter
:INPUT DROP [0:0]
-A INPUT -j ACCEPT
COMMIT
`

func TestUndo(t *testing.T) {
	want := `*nat
-D PREROUTING -m comment --comment "service portals" -j KUBE-SERVICES
-D PREROUTING -j CNI-HOSTPORT-DNAT
-F KUBE-SERVICES
-F CNI-HOSTPORT-DNAT
-F CNI-DN-ours
-X KUBE-SERVICES
-X CNI-HOSTPORT-DNAT
-X CNI-DN-ours
COMMIT
`
	if diff := cmp.Diff(want, Undo(saved, false)); diff != "" {
		t.Error(diff)
	}
}

func TestHostPortsOfAnotherNetworkStay(t *testing.T) {
	got := Undo(
		strings.Replace(saved, "COMMIT",
			`-A CNI-HOSTPORT-DNAT -m comment --comment "dnat name: \"podman\"" -j CNI-DN-theirs`+"\nCOMMIT", 1),
		false,
	)
	if strings.Contains(got, "-X CNI-HOSTPORT-DNAT") || strings.Contains(got, "theirs") ||
		!strings.Contains(got, "-D CNI-HOSTPORT-DNAT") || !strings.Contains(got, "-X CNI-DN-ours") {
		t.Error(got)
	}
}

func TestUndoSandboxes(t *testing.T) {
	const ours, byID, podman = `CNI-HOSTPORT-DNAT -m comment --comment "dnat name: \"cbr0\" id: \"1\"" -j CNI-DN-one`,
		`POSTROUTING -m comment --comment "name: \"multus\" id: \"2\"" -j CNI-two`, `CNI-HOSTPORT-DNAT -m comment --comment "dnat name: \"podman\" id: \"3\"" -j CNI-DN-three`
	saved := "*nat\n-A " + strings.Join(
		[]string{ours, byID, podman, `CNI-two -m comment --comment "name: \"multus\" id: \"2\"" -j MASQUERADE`},
		"\n-A ",
	) + "\nCOMMIT\n"
	want := "*nat\n-D " + ours + "\n-D " + byID + "\n-F CNI-DN-one\n-F CNI-two\n-X CNI-DN-one\n-X CNI-two\nCOMMIT\n"
	if diff := cmp.Diff(want, UndoSandboxes(saved, "cbr0", []string{"2"})); diff != "" {
		t.Error(diff)
	}
}

func TestCalicosAndKubeRoutersRulesAreToldApart(t *testing.T) {
	const both = `*filter
:cali-FORWARD - [0:0]
:KUBE-ROUTER-FORWARD - [0:0]
-A FORWARD -j KUBE-ROUTER-FORWARD
-A FORWARD -m comment --comment "cali:a" -j cali-FORWARD
-A FORWARD -m comment --comment "cali:b" -m mark --mark 0x10000/0x10000 -j ACCEPT
-A KUBE-ROUTER-FORWARD -d 10.42.0.7/32 -m comment --comment "to web" -j KUBE-POD-FW-A
-A KUBE-ROUTER-FORWARD -s 10.42.0.8/32 -m comment --comment "from web" -j KUBE-POD-FW-B
-A KUBE-ROUTER-FORWARD -m comment --comment "rule to explicitly ACCEPT traffic that comply to network policies" -j ACCEPT
COMMIT
`
	want := `*filter
-D FORWARD -m comment --comment "cali:a" -j cali-FORWARD
-D FORWARD -m comment --comment "cali:b" -m mark --mark 0x10000/0x10000 -j ACCEPT
-F cali-FORWARD
-X cali-FORWARD
COMMIT
`
	if diff := cmp.Diff(want, UndoCalico(both)) + cmp.Diff([]string{"10.42.0.7"}, PolicedPods(both)); diff != "" {
		t.Error(diff)
	}
	if undo := UndoPolicies(both) + UndoServices(both); strings.Contains(undo, "cali") || strings.Contains(undo, "explicitly") {
		t.Error(undo)
	}
}
