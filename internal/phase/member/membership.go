package member

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
)

// RemoveDead removes the members that are down or have lost their data, so that others can join.
func RemoveDead(b *plan.Builder, in phase.Input) error {
	b.AddRolling("Remove dead etcd members", 1, in.Members.Dead...)
	return nil
}

// RemoveDeparting removes the healthy members whose nodes no longer have the etcd role.
func RemoveDeparting(b *plan.Builder, in phase.Input) error {
	b.AddRolling("Leave etcd", 1, in.Members.Departing...)
	return nil
}

// PlanDefragment defragments each member in turn, the leader last. The folder is where a member has its data.
func PlanDefragment(members etcd.Members, folder string) (plan.Plan, error) {
	if members == nil {
		return plan.Plan{}, errors.New("no member of etcd answers\nsee `slipway status`")
	}
	if dead := members.Dead(); dead != nil {
		return plan.Plan{}, fmt.Errorf("a member does not answer while it is defragmented, and %s is down already\n"+
			"repair or remove that member first", strings.Join(dead, ", "))
	}
	var followers, leaders []plan.Step
	for _, m := range members {
		step := Defragment{Host: m.Host, Folder: folder, Size: m.Size}
		switch {
		case m.Learner:
		case m.Leader:
			leaders = append(leaders, step)
		default:
			followers = append(followers, step)
		}
	}
	steps := slices.Concat(followers, leaders)
	var last string
	if len(steps) > 0 {
		last = steps[len(steps)-1].Describe().Host
	}
	var b plan.Builder
	b.AddRolling("Defragment", 1, steps...)
	b.Add("Clear alarms", ClearSpaceAlarm{Through: last})
	return b.Result()
}
