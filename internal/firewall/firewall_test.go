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
	got := Undo(strings.Replace(saved, "COMMIT", `-A CNI-HOSTPORT-DNAT -m comment --comment "dnat name: \"podman\"" -j CNI-DN-theirs`+"\nCOMMIT", 1), false)
	if strings.Contains(got, "-X CNI-HOSTPORT-DNAT") || strings.Contains(got, "theirs") ||
		!strings.Contains(got, "-D CNI-HOSTPORT-DNAT") || !strings.Contains(got, "-X CNI-DN-ours") {
		t.Error(got)
	}
}
