package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/services"
)

// A Copy is the state as some places have it.
type Copy struct {
	Places []string
	State  *state.State
}

// Newest chooses between the workstation's state, which may be nil, and the other copies.
// It refuses two that differ at the highest serial, since nothing says which is right.
func Newest(local *state.State, copies []Copy) (*state.State, error) {
	const here = "this workstation"
	if local != nil {
		copies = append([]Copy{{[]string{here}, local}}, copies...)
	}
	if len(copies) == 0 {
		return nil, nil
	}
	newest := slices.MaxFunc(copies, func(a, b Copy) int { return cmp.Compare(a.State.Serial, b.State.Serial) })
	for _, other := range copies {
		if id := copies[0].State.ClusterID; other.State.ClusterID != id {
			return nil, fmt.Errorf("the hosts hold the cluster %s, and not only %s\ncheck their addresses, and that the state file is this cluster's",
				other.State.ClusterID, id)
		}
	}
	for _, other := range copies {
		if other.State == newest.State || other.State.Serial < newest.State.Serial || other.State.Encode() == newest.State.Encode() {
			continue
		}
		fix := "delete the wrong one, which on a host is " + services.StatePath
		if newest.State == local {
			fix += "; or take the hosts' with `slipway util get-state-file`"
		}
		return nil, fmt.Errorf("the state on %s differs from the one on %s, and neither is newer, so one is damaged or two runs crossed\n%s",
			step.Few(newest.Places), step.Few(other.Places), fix)
	}
	return newest.State, nil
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
