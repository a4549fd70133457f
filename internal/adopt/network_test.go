package adopt

import (
	"testing"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/templates"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

func withRKEsCanal(t *testing.T, options string) phase.Input {
	in := phasetest.NewCluster(t, "ecw", "network: {plugin: canal, options: {"+options+"}}")
	in.State.Adoption = state.Adoption{
		Phase: state.Finished, AddOns: map[templates.AddOn]string{templates.Network: config.Canal},
	}
	in.Actual.State = in.State
	return in
}

func TestOptionsThatRKEIgnoredStayWithoutEffect(t *testing.T) {
	in := withRKEsCanal(t, "canal_flannel_backend_port: 4789, canal_flannel_backend_vni: 4096")
	// The state has these options, as the first release wrote it.
	read, err := state.Decode([]byte(in.State.Encode()))
	wantError(t, "decode", err, "")
	in.Actual.State = read
	limits := Constrain(in.Config, in.Actual, desired.Request{AddOns: []templates.AddOn{templates.Network}})
	got := limits.Config.Network.Backend()
	if got.Port != 8472 || got.VNI != 1 || len(limits.Warnings) != 1 || state.NetworkOf(limits.Config) != read.Network {
		t.Errorf("got %+v, with the warnings %q and the state %+v", got, limits.Warnings, read.Network)
	}
	// Where that release has replaced Canal, the options have taken effect.
	in.State.Adoption.AddOns = nil
	read, err = state.Decode([]byte(in.State.Encode()))
	wantError(t, "decode", err, "")
	if got := WithDefaults(in.Config, read).Network.Backend(); got.Port != 4789 {
		t.Errorf("got %+v", got)
	}
}

func TestTheTunnelStaysOnTheInterfaceThatItUsed(t *testing.T) {
	replace := desired.Request{AddOns: []templates.AddOn{templates.Network}}
	for name, c := range map[string]struct {
		options, defaultDevice string
		want                   bool
	}{
		"one network":       {defaultDevice: "eth0"},
		"no default route":  {},
		"two networks":      {defaultDevice: "eth1", want: true},
		"a named interface": {options: "canal_iface: eth0", defaultDevice: "eth1"},
	} {
		in := withRKEsCanal(t, c.options)
		in.Host("h1").Facts.Device, in.Host("h1").Facts.DefaultDevice = "eth0", c.defaultDevice
		got := Constrain(in.Config, in.Actual, replace).TunnelOnDefaultRoute
		in.State.Adoption.AddOns, in.State.Adoption.TunnelOnDefaultRoute = nil, got
		if later := Constrain(in.Config, in.Actual, desired.Request{}).TunnelOnDefaultRoute; got != c.want || later != got {
			t.Errorf("%s: got %t, and in later runs %t", name, got, later)
		}
	}
}
