package preflight

import (
	"errors"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
)

// checkSELinuxPolicy refuses an enforcing host whose policy cannot confine pods.
func checkSELinuxPolicy(_ *plan.Builder, in phase.Input, n config.Node) error {
	selinux := in.Host(n.Name).Facts.SELinux
	chosen := in.Config.For(n).Services.Containerd.PatchedSELinux()
	turnedOff := chosen != nil && !*chosen
	switch {
	case selinux.Enforcing && selinux.NeedsModule():
		return errors.New("SELinux is enforcing, and its policy does not let containerd start confined pods\n" +
			"run `slipway prepare`, which adds a module to the policy")
	case selinux.Enforcing && !selinux.ContainerPolicy && !turnedOff:
		return errors.New("SELinux is enforcing, and its policy has no type container_t to confine pods with\n" +
			"run `slipway prepare`, which installs container-selinux where the distribution has that package; " +
			"or leave pods unconfined, with enable_selinux = false in services.containerd.config_patch")
	}
	return nil
}

// warnOfUnconfinedPods names the enforcing hosts of a cluster whose pods have always run unconfined.
func warnOfUnconfinedPods(b *plan.Builder, in phase.Input) {
	var names []string
	for _, n := range in.Online {
		h := in.Host(n.Name)
		couldConfine := h.Facts != nil && h.Facts.SELinux.Enforcing && h.Facts.SELinux.CanConfine
		if !couldConfine || !in.Desired.LeavesUnconfined(h) {
			continue
		}
		if in.Config.For(n).Services.Containerd.PatchedSELinux() == nil {
			names = append(names, n.Name)
		}
	}
	if names != nil {
		b.Warn(plan.ShortList(names) + ": SELinux is enforcing, but this cluster's pods have always run unconfined, " +
			"and may depend on that; set enable_selinux to true or false in services.containerd.config_patch, " +
			"as docs/hosts.md describes")
	}
}
