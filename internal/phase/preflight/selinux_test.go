package preflight

import (
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/selinux"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

func TestWhoIsToldOfConfinement(t *testing.T) {
	in := phasetest.NewCluster(t, "ecw", "certificates: {key_type: ecdsa-p256}\n")
	in.Actual.State = in.State
	h := in.Host("h1")
	h.Facts.SELinux = selinux.Status{Enforcing: true, ContainerPolicy: true, CanConfine: true}
	expect := func(when, want string) {
		t.Helper()
		var b plan.Builder
		warnOfConfinement(&b, in)
		got := strings.Join(b.Warnings, "\n")
		if !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", when, got, want)
		}
	}
	expect("a new host", "")
	h.Containers[services.Kubelet] = docker.Container{Labels: map[string]string{services.ClusterLabel: "id"}}
	expect("a host of the cluster", "h1: SELinux will confine each pod")
	in.State.Nodes[0].SELinux = true
	expect("a host that confines pods already", "")
	in.Desired.Constraints.ConfineAsDocker = true
	expect("a host whose pods ran under Docker", "h1: SELinux is enforcing, but pods stay unconfined")
	in.Config.Services.Containerd.ConfigPatch = "[plugins.'io.containerd.grpc.v1.cri']\nenable_selinux = false"
	expect("the admin has chosen", "")
}
