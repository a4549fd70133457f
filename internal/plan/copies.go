package plan

import (
	"fmt"
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/step"
)

// Newest chooses between the workstation's state, which may be nil, and the hosts' copies.
// A copy wins a tie, since keys are used only after they have been copied.
func Newest(local *state.State, copies []*state.State) (*state.State, error) {
	newest := local
	for _, theirs := range copies {
		if newest != nil && theirs.ClusterID != newest.ClusterID {
			return nil, fmt.Errorf("the hosts hold the cluster %s, and not only %s\ncheck their addresses, and that the state file is this cluster's",
				theirs.ClusterID, newest.ClusterID)
		}
		if newest == nil || theirs.Serial > newest.Serial || theirs.Serial == newest.Serial && newest == local {
			newest = theirs
		}
	}
	return newest, nil
}

// CheckStaleFile refuses a file that lacks nodes which someone else has added: with a stale state, the file is likely stale too.
func CheckStaleFile(c *config.Config, local, newest *state.State) error {
	if newest == local {
		return nil
	}
	var unknown []string
	for _, n := range newest.Nodes {
		if _, seen := local.Node(n.Name); !seen && !n.Leaving && !slices.ContainsFunc(c.Nodes, func(own config.Node) bool { return own.Name == n.Name }) {
			unknown = append(unknown, n.Name)
		}
	}
	if unknown == nil {
		return nil
	}
	return fmt.Errorf("the cluster has nodes that neither this file nor this state knows, and that would be removed: %s\n"+
		"update the file (`slipway config fetch` prints the applied one); to remove them, run `slipway util get-state-file` first", step.Few(unknown))
}
