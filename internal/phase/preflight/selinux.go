package preflight

import (
	"errors"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
)

// checkSELinuxPolicy refuses an enforcing host whose policy cannot confine pods.
func checkSELinuxPolicy(_ *plan.Builder, in phase.Input, n config.Node) error {
	selinux := in.Host(n.Name).Facts.SELinux
	switch {
	case selinux.Enforcing && selinux.NeedsModule():
		return errors.New("SELinux is enforcing, and its policy does not let containerd start confined pods\n" +
			"run `slipway prepare`, which adds a module to the policy")
	case selinux.Enforcing && !selinux.ContainerPolicy && !choosesSELinux(in.Config):
		return errors.New("SELinux is enforcing, and its policy has no type container_t to confine pods with\n" +
			"run `slipway prepare`, or install the package container-selinux on the host")
	}
	return nil
}

// warnOfConfinement names the enforcing hosts where pods have run unconfined, and says whether that ends.
func warnOfConfinement(b *plan.Builder, in phase.Input) {
	if choosesSELinux(in.Config) {
		return
	}
	var begins, stays []string
	for _, n := range in.Online {
		h := in.Host(n.Name)
		if h.Facts == nil || !h.Facts.SELinux.Enforcing || !h.Facts.SELinux.CanConfine {
			continue
		}
		before, _ := in.Actual.State.Node(n.Name)
		switch {
		case in.Desired.Constraints.LeavesUnconfined(h):
			stays = append(stays, n.Name)
		case h.ClusterID() != "" && !before.SELinux:
			begins = append(begins, n.Name)
		}
	}
	if begins != nil {
		b.Warn(plan.ShortList(begins) + ": SELinux will confine each pod that is created from now on. " +
			"A pod that uses a hostPath volume then needs seLinuxOptions; see \"SELinux\" in docs/hosts.md")
	}
	if stays != nil {
		b.Warn(plan.ShortList(stays) + ": SELinux is enforcing, but pods stay unconfined, as they were under Docker. " +
			"Set enable_selinux to true or false in services.containerd.config_patch; see \"SELinux\" in docs/hosts.md")
	}
}

// choosesSELinux reports whether cluster.yml says itself whether pods are confined.
func choosesSELinux(c *config.Config) bool {
	return strings.Contains(c.Services.Containerd.ConfigPatch, "enable_selinux")
}
