package selinux

import "testing"

func TestParse(t *testing.T) {
	const on = "address 192.0.2.1 eth0\nselinux enabled\n"
	for out, want := range map[string]Status{
		"exists /selinux enabled\n":                            {},
		on + "selinux enforcing\n":                             {Enabled: true, Enforcing: true},
		on + "selinux container-policy\nselinux can-confine\n": {Enabled: true, ContainerPolicy: true, CanConfine: true},
	} {
		if got := Parse(out); got != want || got.NeedsModule() {
			t.Errorf("%q: got %+v", out, got)
		}
	}
	if !Parse(on + "selinux container-policy\n").NeedsModule() {
		t.Error("a policy that keeps containerd from confining pods needs the module")
	}
}
