package adopt

import (
	"fmt"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/rke"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/templates"
)

// A Leftover is something that a cluster still has from RKE, and the command that replaces it.
type Leftover struct{ What, Next string }

// supportedMinors is how many minor versions the Kubernetes project supports at a time.
const supportedMinors = 3

// Leftovers lists what a finished adoption has left, in the best order to replace it.
// Add-ons come first, since a rotation waits for their pods to be restarted.
func Leftovers(s *state.State) []Leftover {
	if s.Adoption.Phase != state.Finished {
		return nil
	}
	var all []Leftover
	runs, err := config.ParseVersion(s.Version)
	for _, addOn := range templates.AddOns() {
		provider := s.Adoption.AddOns[addOn]
		if provider == "" || provider == config.None {
			continue
		}
		next := "slipway adopt --addon " + string(addOn)
		if (provider == config.Canal || provider == config.Calico) && runs.Minor == oldestMinor() {
			next = "after the upgrade to 1.31: " + next
		}
		all = append(all, Leftover{fmt.Sprintf("its %s add-on, %s", addOn, provider), next})
	}
	if rke.AcceptsCA(s) {
		all = append(all, Leftover{
			"its CA, whose key any node could read", "slipway cert rotate --rotate-ca" + finishFlag(s.Rotations.CA),
		})
	}
	if rke.AcceptsTokenKey(s) {
		all = append(all, Leftover{
			"its key that signs tokens, which any node could read",
			"slipway cert rotate --service-account" + finishFlag(s.Rotations.Tokens),
		})
	}
	if err == nil && runs.Minor <= config.DefaultVersion().Minor-supportedMinors {
		all = append(all, Leftover{
			fmt.Sprintf("Kubernetes 1.%d, which gets no more security fixes", runs.Minor),
			fmt.Sprintf("set kubernetes_version to \"1.%d\", and run slipway up", runs.Minor+1),
		})
	}
	return all
}

func finishFlag(r state.Rotation) string {
	if r.Phase == "" {
		return ""
	}
	return " --finish"
}
