package desired_test

import (
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

func TestWherePodsAreConfined(t *testing.T) {
	c := phasetest.Config(t, "ecw w w", "certificates: {key_type: ecdsa-p256}\n")
	seen := actual.Cluster{Hosts: map[string]*actual.Host{}}
	for _, n := range c.Nodes {
		seen.Hosts[n.Name] = phasetest.EmptyHost(n.Address)
	}
	expect := func(when string, asDocker bool, wantConfined string, wantFlannel bool) {
		t.Helper()
		limits := desired.Constraints{Config: c, RanUnderDocker: asDocker}
		d, err := desired.Build(c, seen, desired.Request{}, limits, time.Now())
		phasetest.WantError(t, err, "")
		seen.State = d.State
		var confined, manifests string
		for _, n := range c.Nodes {
			containerd, _ := d.Component(n.Name, services.Containerd)
			for _, f := range containerd.Files {
				if strings.Contains(f.Content, "enable_selinux = true") {
					confined += n.Name
				}
			}
		}
		for _, o := range d.AddOns {
			manifests += string(o.JSON)
		}
		if flannel := strings.Contains(manifests, `"spc_t"`); confined != wantConfined || flannel != wantFlannel {
			t.Errorf("%s: pods are confined on %q, and Flannel is exempt: %t", when, confined, flannel)
		}
	}
	expect("with no SELinux", false, "", false)
	seen.Hosts["h2"].Facts.SELinux.CanConfine, seen.Hosts["h3"].Facts.SELinux.CanConfine = true, true
	seen.Hosts["h3"].Info.SELinux = true
	expect("on two hosts", false, "h2h3", true)
	seen.State.Established, seen.State.ConfinesPods = true, false
	expect("in an older cluster", false, "", true)
	expect("after Docker ran the pods", true, "h3", true)
	seen.State.ConfinesPods = true
	delete(seen.Hosts, "h2")
	delete(seen.Hosts, "h3")
	expect("while those hosts are down", false, "h2h3", true)
}
