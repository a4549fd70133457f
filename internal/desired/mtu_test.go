package desired_test

import (
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

func TestCanalsPodsFitTheTunnelOnEveryHost(t *testing.T) {
	const manifest = `{apiVersion: v1, kind: ConfigMap, metadata: {name: canal-config}, data: {veth_mtu: "0"}}`
	for name, c := range map[string]struct {
		network  string
		mtus     [2]int
		adoption state.AdoptionPhase
		want     string
	}{
		"Ethernet":               {mtus: [2]int{1500, 1500}, want: "1450"},
		"one small host":         {mtus: [2]int{9000, 1400}, want: "1350"},
		"jumbo frames":           {mtus: [2]int{9000, 9000}, want: "8950"},
		"jumbo frames, adopted":  {mtus: [2]int{9000, 9000}, adoption: state.Finished, want: "1450"},
		"hosts that are unknown": {want: "1450"},
		"no tunnel":              {network: "options: {canal_flannel_backend_type: host-gw}", mtus: [2]int{1500, 1500}, want: "1500"},
		"another interface":      {network: "options: {canal_iface: wg0}", mtus: [2]int{1500, 1500}, want: "1370"},
		"the user's value":       {network: "mtu: 1200", mtus: [2]int{1500, 1500}, want: "1200"},
	} {
		file := phasetest.Config(t, "ecw w", "network: {plugin: canal, "+c.network+"}")
		seen := actual.Cluster{Hosts: map[string]*actual.Host{}}
		seen.Sources.Calico = []byte(manifest)
		for i, n := range file.Nodes {
			h := phasetest.EmptyHost(n.Address)
			h.Facts.Device, h.Facts.MTUs = "eth0", map[string]int{"eth0": c.mtus[i], "wg0": 1420}
			seen.Hosts[n.Name] = h
		}
		check := func(when string) *desired.Cluster {
			d, err := desired.Build(file, seen, desired.Request{}, desired.Constraints{Config: file, Adoption: c.adoption}, time.Now())
			phasetest.WantError(t, err, "")
			var got string
			for _, o := range d.AddOns {
				if o.Name == "canal-config" {
					got = string(o.JSON)
				}
			}
			if !strings.Contains(got, `"veth_mtu":"`+c.want+`"`) {
				t.Errorf("%s, %s: got %s", name, when, got)
			}
			return d
		}
		seen.State = check("with every host").State
		delete(seen.Hosts, "h2")
		check("with a host down")
	}
}
