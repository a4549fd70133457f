package preflight

import (
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/selinux"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

func TestWhoIsToldOfUnconfinedPods(t *testing.T) {
	in := phasetest.NewCluster(t, "ecw w", "certificates: {key_type: ecdsa-p256}\n")
	in.Host("h1").Facts.SELinux = selinux.Status{Enforcing: true, ContainerPolicy: true, CanConfine: true}
	expect := func(when string, want bool) {
		t.Helper()
		var b plan.Builder
		warnOfUnconfinedPods(&b, in)
		if got := strings.Join(b.Warnings, "\n"); strings.HasPrefix(got, "h1: SELinux is enforcing") != want {
			t.Errorf("%s: got %q", when, got)
		}
	}
	expect("a new cluster", false)
	in.State.ConfinesPods = false
	expect("an older cluster", true)
	const table = "[plugins.'io.containerd.grpc.v1.cri']\n"
	in.Config.Services.Containerd.ConfigPatch = table + "# enable_selinux = false"
	expect("the choice is a comment", true)
	in.Config.Services.Containerd.ConfigPatch = table + "enable_selinux = false"
	expect("the admin has chosen", false)
}
