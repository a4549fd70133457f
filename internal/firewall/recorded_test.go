package firewall

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/config"
)

const (
	fourNodes = "ecw ecw w w"
	noIngress = "ingress: {provider: none}\n"
	lean      = noIngress + "network: {policy: false}\n"
)

// cluster returns the needs of a cluster whose node hN is at 192.0.2.N, and has the roles in the Nth word.
// The letter g makes an edge node, and the word "-" leaves the node out.
func cluster(t *testing.T, roles, more string) (Needs, []Peer) {
	t.Helper()
	text := "nodes:\n"
	names := strings.NewReplacer("e", "etcd,", "c", "controlplane,", "w", "worker,", "g", "worker,")
	for i, letters := range strings.Fields(roles) {
		if letters != "-" {
			text += fmt.Sprintf("- {address: 192.0.2.%d, hostname_override: h%[1]d, user: u, role: [%s], edge: %t}\n",
				i+1, names.Replace(letters), letters == "g")
		}
	}
	c, err := config.Parse("cluster.yml", []byte(text+more))
	if err != nil {
		t.Fatal(err)
	}
	var peers []Peer
	for _, n := range c.Nodes {
		peers = append(peers, Peer{n.Name, n.Roles, n.Edge, []netip.Addr{netip.MustParseAddr(n.Address)}})
	}
	return NeedsOf(c, peers), peers
}

// recorded reads h1's firewall from testdata. Edits are pairs of a text and its replacement.
func recorded(t *testing.T, name string, edits ...string) Settings {
	t.Helper()
	all, err := ReadSettings(t.Context(), func(_ context.Context, script string, _ ...string) (string, error) {
		file := "testdata/" + name + ".rules"
		if script == readSettingsScript {
			file = "testdata/" + name + ".settings"
		}
		content, err := os.ReadFile(file)
		if os.IsNotExist(err) && script == readSettingsScript {
			return "", nil
		}
		return strings.NewReplacer(edits...).Replace(string(content)), err
	})
	if err != nil || len(all) != 1 {
		t.Fatalf("%s: %d firewalls, %v", name, len(all), err)
	}
	return all[0]
}

func same(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got: %s\nwant: %s", what, got, want)
	}
}
