package prepare

import (
	_ "embed"
	"strings"

	"github.com/slipway-k8s/slipway/internal/selinux"
)

//go:embed scripts/load-policy.sh
var loadPolicyScript string

// planSELinux adds Slipway's module to a policy that would keep the node from running.
func planSELinux(h hostPlan) error {
	// A system such as Flatcar may not take modules, and in permissive mode its nodes run without.
	_, known := distributionOf(h.Facts)
	if h.SELinux.NeedsModule() && (known || h.SELinux.Enforcing) {
		lines := strings.Split(selinux.Module, "\n")
		h.add(settingStage, newStep("install", "the SELinux module slipway", "it lets containerd confine pods",
			"check that `semodule -l` works on the host", loadPolicyScript, lines...))
	}
	return nil
}
